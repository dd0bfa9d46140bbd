"""`release` and `ivivc`."""
