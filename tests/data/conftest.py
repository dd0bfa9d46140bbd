from pathlib import Path

import pytest

from kinfold.data import data_options, read_events
from kinfold.errors import InputError
from tests.data.tables import ORAL, lines


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Read a table from the file pk.csv, with options as on the command line."""
    monkeypatch.chdir(tmp_path)

    def read(table, needs=ORAL, *, scored=False, **options):
        Path("pk.csv").write_bytes(table if isinstance(table, bytes) else lines(table).encode())
        return read_events("pk.csv", needs, data_options(**options), scored=scored)

    return read


@pytest.fixture
def refusal(read):
    """The message with which a table is refused."""

    def refusal(*arguments, **options):
        with pytest.raises(InputError) as caught:
            read(*arguments, **options)
        return str(caught.value)

    return refusal
