"""One patient's estimates and doses."""
