"""Run folders: their tables, how they are published, history and SQL."""
