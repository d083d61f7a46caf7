"""Summaries that merge with `+`, and tests as pure functions of them. No I/O."""
