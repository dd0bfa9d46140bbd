"""`study`, and its file."""
