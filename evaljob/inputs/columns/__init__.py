"""Which of a file's columns are read, and the checks on their values."""
