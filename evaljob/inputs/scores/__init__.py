"""Tables of scores that were computed elsewhere."""
