"""Analyses that build on simulation and estimation. None imports another."""
