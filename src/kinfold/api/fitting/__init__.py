"""`fit`, `demo` and `compare`."""
