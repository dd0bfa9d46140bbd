import pandas as pd
import pytest

import kinfold
from kinfold import catalog


@pytest.fixture
def study():
    return pd.read_csv(catalog.data_path("theo_sd"))


@pytest.fixture(scope="session")
def fitted():
    return kinfold.fit("theophylline", catalog.data_path("theo_sd"))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
