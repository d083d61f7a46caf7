"""From the merged measurements to the tables of a run, each in the file of its name. No I/O."""
