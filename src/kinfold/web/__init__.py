"""The dosing page and its JSON API: a front end to `kinfold.dose`, with no pharmacology of its own."""

from kinfold.web.serving import Served, serve

__all__ = ["Served", "serve"]
