"""Results as self-contained HTML pages."""

from kinfold.report.fit import fit_report

__all__ = ["fit_report"]
