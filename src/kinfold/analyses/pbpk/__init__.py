"""Reducing a model, finding what its data can identify, and scaling it to children."""
