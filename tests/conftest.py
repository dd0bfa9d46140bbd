import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("kinfold", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("kinfold")

ROOT = Path(__file__).parents[1]
os.environ.setdefault("KINFOLD_CACHE", str(ROOT / ".kernel_cache"))
# As on the command line. Idle BLAS threads would spin on the cores of the other test processes.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("the reference data in ../shared are absent")
    return folder
