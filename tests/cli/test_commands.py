import inspect
import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import kinfold
from kinfold import catalog
from kinfold.cli import commands
from kinfold.keywords import keyword_of

DATA = str(catalog.data_path("theo_sd"))


def invoke(*arguments):
    return CliRunner().invoke(commands.app, arguments, catch_exceptions=False)


def launch(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], text=True, stderr=subprocess.PIPE, **options)


@pytest.mark.parametrize("registered", commands.app.registered_commands, ids=lambda c: c.callback.__name__)
def test_a_command_has_the_options_of_its_function(registered):
    function = getattr(kinfold, registered.callback.__name__)
    options, keywords = (set(inspect.signature(each).parameters) for each in (registered.callback, function))
    assert options - {"json"} == keywords - {"progress", "task_progress"}


@pytest.mark.parametrize("name", [each.name for each in commands.app.registered_commands])
def test_help_lists_a_command_in_whole_words_and_its_options_under_headings(name):
    assert re.search(rf"^  {name} +[A-Z].*[^.]\.$", invoke("--help").stdout, re.MULTILINE)
    shown = invoke(name, "--help").stdout
    assert re.match(rf"Usage: \S+ {name} [][A-Z_. ]*\[OPTIONS]\n", shown)
    assert "--json" in shown.partition("Output and running:")[2]


def test_each_option_is_translated_to_its_keyword():
    for name, command in get_command(commands.app).commands.items():
        # The one flag with two meanings.
        for option in (each for each in command.params if (name, each.name) != ("import", "estimates")):
            if option.opts[0].startswith("--") and option.name != "json":
                assert keyword_of(option.opts[0]) == f"{option.name}={option.is_flag or '...'}"
                assert all(keyword_of(each) == f"{option.name}=False" for each in option.secondary_opts)


def test_help_loads_no_numerical_library():
    done = launch("-X", "importtime", "-m", "kinfold", "--help", stdout=subprocess.PIPE)
    assert "simulate" in done.stdout
    assert "numpy" not in done.stderr


def test_every_public_name_loads():
    assert all(hasattr(kinfold, name) for name in kinfold.__all__)


def test_version():
    assert invoke("--version").stdout == f"kinfold {kinfold.__version__}\n"


def test_json_is_all_that_is_printed_and_is_the_same_for_any_threads():
    one, two = (invoke("fit", "theophylline", DATA, "--json", "--threads", count) for count in "12")
    assert (one.exit_code, one.stderr, one.stdout) == (0, "", two.stdout)
    assert json.loads(one.stdout, parse_constant=pytest.fail)["converged"] is True


def test_a_summary_is_printed_without_json():
    done = invoke("fit", "theophylline", DATA, "--no-estimate", "--set", "cl_pop=3.25", "--where", "ID < 4")
    assert done.exit_code == 0
    assert "3.25" in done.stdout
    assert "3 subjects" in done.stdout


def test_a_fit_that_did_not_converge_is_printed_and_exits_with_1(monkeypatch):
    unfinished = replace(kinfold.fit("theophylline", DATA), converged=False)
    monkeypatch.setattr("kinfold.fit", lambda **options: unfinished)
    done = invoke("fit", "theophylline", DATA, "--json")
    assert (done.exit_code, json.loads(done.stdout)["converged"]) == (1, False)


def test_bad_input_is_one_harmless_line_and_exits_with_2():
    done = invoke("check", "theophylline", "absent\x1b[2J.csv", "--json")
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "absent\\x1b[2J.csv" in done.stderr


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (kinfold.AnalysisError("No."), 1),
        (MemoryError(), 1),
        (OSError(5, "Failed"), 1),
        (KeyboardInterrupt(), 130),
    ],
)
def test_a_failure_is_one_line(monkeypatch, error, status):
    def fail(**options):
        raise error

    monkeypatch.setattr("kinfold.check", fail)
    done = invoke("check", "theophylline")
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (status, "", 1)


def test_a_closed_pipe_ends_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    done = launch("-m", "kinfold", "check", "theophylline", stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, "")


def test_the_demo_replaces_its_own_files_and_no_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = Path("kinfold-demo", "report.html")
    report.parent.mkdir()
    report.write_text("mine")
    assert invoke("demo").exit_code == 2
    report.with_name("result.json").write_text('{"format": 1, "files": ["report.html", "result.json"]}')
    result = json.loads(invoke("demo", "--json").stdout)
    assert (result["converged"], result["counts"]["subjects"], result["report"]) == (True, 120, str(report))
    assert "mavoglurant" in report.read_text(encoding="utf-8")
