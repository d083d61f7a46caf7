"""Which files a path stands for, and which model each belongs to."""
