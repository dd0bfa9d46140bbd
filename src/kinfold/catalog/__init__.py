"""The models and data sets that ship with kinfold. The data have a licence of their own: see their NOTICE."""

from pathlib import Path

from kinfold.errors import InputError

__all__ = ["data_path", "model_path"]

_FOLDER = Path(__file__).parent


def model_path(name: str) -> Path:
    """The file of a bundled model, such as `theophylline`."""
    return _find(name, "models/*.kin", "model")


def data_path(name: str) -> Path:
    """The file of a bundled event table, such as `theo_sd`."""
    return _find(name, "nlmixr2data/*.csv", "data set")


def _find(name: str, pattern: str, kind: str) -> Path:
    paths = {path.stem: path for path in sorted(_FOLDER.glob(pattern))}
    if name not in paths:
        raise InputError(f"There is no bundled {kind} named '{name}'. Choose from {', '.join(paths)}.")
    return paths[name]
