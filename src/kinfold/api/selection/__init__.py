"""`covariates`, `bootstrap`, `profile` and `sir`."""
