"""Run folders: their tables, how they are published, history, SQL and gates."""
