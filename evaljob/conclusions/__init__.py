"""From the merged findings to the tables of a run. No I/O."""
