import html
import pickle
import re
import sys
import traceback
from contextlib import closing
from types import SimpleNamespace

import pytest

import kinfold
from kinfold import catalog
from kinfold.api.progress import ProgressLine

DATA = catalog.data_path("theo_sd")


@pytest.fixture(scope="module")
def fit():
    return kinfold.fit("theophylline", DATA)


def test_a_model_may_be_its_text(fit):
    assert kinfold.fit(catalog.model_path("theophylline").read_text("utf-8"), DATA).ofv == fit.ofv


def test_a_mapping_names_the_compared_fits(fit):
    held = kinfold.fit("theophylline", DATA, set={"cl_pop": 1}, fix="cl_pop")
    assert kinfold.compare({"held": held, "free": fit}).ranking == ["free", "held"]


def test_a_report_stays_inside_its_frame():
    shown = kinfold.check("theophylline").show()._repr_html_()
    assert shown.count("<") == 2 and "<h3>theophylline" in html.unescape(shown)


def test_an_error_shows_the_users_line_and_the_message():
    with pytest.raises(kinfold.InputError) as caught:
        kinfold.check("absent.kin")
    line, message = caught.value._render_traceback_()
    assert line.endswith('kinfold.check("absent.kin")') and message == f"InputError: {caught.value}"


def test_an_error_gives_the_keywords_of_the_options_that_it_names():
    with pytest.raises(kinfold.InputError) as caught:
        kinfold.simulate("theophylline", DATA, typical=True, replicates=2)
    note = "In Python, --typical is typical=True, --uncertainty is uncertainty=True"
    assert caught.value._render_traceback_()[-1] == note and "Python" not in str(caught.value)
    assert traceback.format_exception(caught.value)[-1] == f"{note}\n"


def test_so_does_a_warning_where_it_is_shown_but_not_where_it_is_stored():
    found = kinfold.fit("theophylline", DATA, use_priors=True)
    note = "In Python, --use-priors is use_priors=True"
    assert repr(found) == f"{found.to_text()}\n{note}" and note in found._repr_html_()
    assert "Python" not in found.to_text() + found.to_json()


@pytest.mark.parametrize(
    ("place", "options", "out", "err"),
    [
        ("notebook", {}, True, False),
        ("notebook", {"task_progress": None}, False, False),
        ("prompt", {}, False, True),
        ("script", {}, False, False),
    ],
)
def test_progress_is_shown_to_someone_who_waits(monkeypatch, capsys, place, options, out, err):
    shell = SimpleNamespace(kernel=object()) if place == "notebook" else None
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("kinfold.api.progress.PATIENCE_SECONDS", 0)
    if place == "prompt":
        monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    kinfold.bootstrap("theophylline", DATA, replicates=2, threads=1, **options)
    for text, shown in zip(capsys.readouterr(), (out, err), strict=True):
        assert ("0 of 2" in text and text.endswith(" \r")) if shown else text == ""


def test_a_fit_shows_its_steps(monkeypatch, capsys):
    monkeypatch.setattr("kinfold.api.progress.PATIENCE_SECONDS", 0)
    with closing(ProgressLine(sys.stdout)) as line:
        kinfold.fit("theophylline", DATA, **line.keywords_for(kinfold.fit))
    assert re.match(r"\rStep \d+, objective 1\d\d\.", capsys.readouterr().out)


def test_a_command_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(kinfold.fit)) is kinfold.fit


def test_a_drugs_name_lists_its_models():
    found = kinfold.library("vancomycin")
    assert found.text is None and {each.drug for each in found.models} == {"vancomycin"}
