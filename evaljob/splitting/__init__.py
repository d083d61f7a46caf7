"""From a shard's events to its train and truth, and the account of what went where."""
