"""What to evaluate, and in which shards."""
