"""Files and frames to checked rows under our column names."""
