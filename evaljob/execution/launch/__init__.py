"""Batch scripts and timer entries."""
