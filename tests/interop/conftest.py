import pytest

from kinfold import jit
from kinfold.api import inputs


@pytest.fixture
def interpreted(monkeypatch):
    """Commands compile nothing. For one small evaluation of a new model, that is quicker."""
    monkeypatch.setattr(inputs, "machine_of", lambda threads: jit.Machine(1, backend="numpy"))
