"""The command line. It loads nothing heavy until a command runs."""

import os

from kinfold.cli.commands import app

__all__ = ["main"]


def main() -> None:
    # The matrices here are tiny, and idle BLAS threads would spin on the cores that the kernels use.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"
    app(prog_name="kinfold")
