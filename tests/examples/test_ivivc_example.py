"""The manual's commands on the simulated study, against the truth that it was drawn from."""

import json

from pytest import approx
from typer.testing import CliRunner

from examples.ivivc import study
from kinfold.cli.commands import app
from tests.manual import commands


def test_the_manuals_commands_find_the_true_relation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study.write(tmp_path)
    found = [json.loads(CliRunner().invoke(app, [*each, "--json"]).stdout) for each in commands("ivivc")]
    assert [each["passed"] for each in found] == [True] * 3
    for relation in (each["relation"] for each in found):
        # Twelve subjects whose clearance has an SD of 15% differ from the model's typical one by 4%.
        assert [relation["slope"], relation["time_scale"]] == approx(
            [study.SLOPE, study.TIME_SCALE], rel=0.08
        )
