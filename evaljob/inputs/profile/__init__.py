"""What only a whole input shows, found before any shard runs."""
