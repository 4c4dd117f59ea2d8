"""From what a user passes as data to a `Source`. It starts at `sources.py`."""
