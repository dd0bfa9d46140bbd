import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]


def test_the_readmes_example_runs_as_written(tmp_path):
    _, (_, model), (_, commands), *_ = re.findall(
        r"```(\w*)\n(.*?)```", (ROOT / "README.md").read_text(), re.S
    )
    (tmp_path / "oral.kin").write_text(model)
    copy, *runs = map(shlex.split, commands.splitlines())
    shutil.copy(ROOT / copy[1], tmp_path / copy[2])
    for command in runs:
        subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, check=True, capture_output=True)
    assert "<html" in (tmp_path / "run1/report.html").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "simulated.csv").REP.max() == 100
