"""`simulate`, `predictive` and `virtual_population`."""
