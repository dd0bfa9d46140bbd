"""Population pharmacokinetics, from model to dose.

>>> result = kinfold.fit("model.kin", "study.csv")
>>> kinfold.simulate(result, "regimens.csv", replicates=100).table
"""

import re
from importlib import import_module
from pathlib import Path

from kinfold.version import VERSION as __version__

_STUB = Path(__file__).with_suffix(".pyi").read_text("utf-8")
_HOMES = {name: home for home, name in re.findall(r"from (\S+) import (\w+)", _STUB)}

__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> object:
    """Loads on first use, so `kinfold --help` does not wait for NumPy, nor one command for the others."""
    if name not in _HOMES:
        raise AttributeError(f"module 'kinfold' has no attribute '{name}'")
    from kinfold.api.progress import with_progress

    found = getattr(import_module(_HOMES[name]), name)
    return globals().setdefault(name, found if isinstance(found, type) else with_progress(found))


def __dir__() -> list[str]:
    return __all__
