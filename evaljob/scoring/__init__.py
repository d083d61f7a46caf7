"""From one shard's rows to per-user values: builds the tables that metrics read."""
