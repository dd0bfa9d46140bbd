"""The models and data sets that ship with kinfold. The data have a licence of their own: see their NOTICE."""

from pathlib import Path

from kinfold.errors import InputError
from kinfold.model.faults import suggestion

__all__ = ["data_path", "example_names", "model_path", "published_names"]

_FOLDER = Path(__file__).parent


def model_path(name: str) -> Path:
    """The file of a bundled model, such as `theophylline`."""
    return _find(name, "models/**/*.kin", "model")


def published_names() -> list[str]:
    """The library: models with published values, which take no column's unit for granted."""
    return list(_paths("models/published/*.kin"))


def example_names() -> list[str]:
    """The other bundled models, which come with data to fit them to."""
    return list(_paths("models/*.kin"))


def data_path(name: str) -> Path:
    """The file of a bundled event table, such as `theo_sd`."""
    return _find(name, "nlmixr2data/*.csv", "data set")


def _paths(pattern: str) -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in _FOLDER.glob(pattern)))


def _find(name: str, pattern: str, kind: str) -> Path:
    paths = _paths(pattern)
    if name not in paths:
        # Part of a name, such as the drug, may fit several models: none of them is the nearest.
        alike = [known for known in paths if name.lower() in known]
        hint = "" if alike else suggestion(name, paths)
        raise InputError(
            f"There is no bundled {kind} named '{name}'.{hint} Choose from {', '.join(alike or paths)}."
        )
    return paths[name]
