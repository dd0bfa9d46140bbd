"""`lump`, `sensitivity` and `scale`."""
