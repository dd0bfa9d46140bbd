"""The manual's links, and that its examples fit the commands. test_docs_run.py runs them."""

import ast
import functools
import inspect
import re
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

import kinfold
from kinfold.cli.commands import app
from kinfold.data import read_options
from kinfold.model import parse_model
from kinfold.model.parser import parse_statements
from tests.manual import PAGES, ROOT, THEOPHYLLINE, blocks, commands, prose

COMMANDS = get_command(app).commands

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


@functools.cache
def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@every_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


@every_page
def test_commands_take_their_arguments(page):
    for name, *arguments in commands(page):
        if not {name, *arguments} & {"--help", "--version"}:
            COMMANDS[name].make_context(name, arguments)


@every_page
def test_options_in_the_text_exist(page):
    parameters = [each for command in COMMANDS.values() for each in command.params]
    known = {
        "--help",
        "--version",
        *(flag for each in parameters for flag in each.opts + each.secondary_opts),
    }
    spans = re.findall(r"`((?:--|kinfold )[^`]*)`", prose(page))
    assert set(re.findall(r"--[a-z][a-z-]*", " ".join(spans))) - known == set()


@every_page
def test_python_calls_take_their_arguments(page):
    for node in ast.walk(ast.parse("".join(blocks(page, "python")))):
        if isinstance(node, ast.Call) and re.fullmatch(r"kinfold(\.\w+)+", name := ast.unparse(node.func)):
            function = functools.reduce(getattr, name.split(".")[1:], kinfold)
            inspect.signature(function).bind(*node.args, **{each.arg: each for each in node.keywords})


@every_page
def test_models_and_settings_parse(page):
    for text in blocks(page, "kin"):
        (
            parse_model
            if re.search(r"^time \[.*^observe ", text, re.DOTALL | re.MULTILINE)
            else parse_statements
        )(text)
    for text in blocks(page, "toml"):
        if tomllib.loads(text).keys() & {"columns", "levels", "units", "where"}:
            Path("options.toml").write_text(text, "utf-8")
            read_options("options.toml")


def test_the_effect_model_extends_a_kinetic_one():
    joint = parse_model(THEOPHYLLINE.replace("observe conc", "observe cp") + blocks("fitting", "kin")[0])
    assert [each.name for each in joint.needs.endpoints] == ["cp", "pca"]
