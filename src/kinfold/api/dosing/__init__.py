"""`individual` and `dose`."""
