"""From the merged measurements to the tables of a run. No I/O."""
