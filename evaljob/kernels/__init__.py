"""The few steps that NumPy does at least twice as fast as a Polars query, and the only bit tricks.

Each takes and returns frames, and is tested against the plain query that it replaces.
"""
