import base64
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

from kinfold import catalog
from kinfold.diagnostics import diagnose
from kinfold.report import fit_report
from kinfold.report.ticks import linear_ticks, log_ticks
from kinfold.report.trends import smooth
from kinfold.report.wording import figures
from tests.diagnostics.studies import BOLUS, OCCASIONS, TWO_ENDPOINTS, censored, design, diagnosed, simulated


class Page(HTMLParser):
    """What a reader gets: the text, and the text of each image, which must be valid SVG."""

    def __init__(self, diagnostics, warnings=(), provenance=None):
        super().__init__()
        self.text, self.tags, self.links, self.images = "", set(), [], []
        self.html = fit_report(diagnostics, warnings=warnings, provenance=provenance or {})
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "img":
            drawing = ElementTree.fromstring(base64.b64decode(self.links[-1].partition(",")[2]))
            self.images.append(" | ".join(each.text for each in drawing.findall(".//{*}text")))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def small():
    return diagnosed(BOLUS, simulated(BOLUS, design(3)))


def test_the_mavoglurant_report_is_whole_and_self_contained():
    text = catalog.model_path("mavoglurant").read_text()
    fit = diagnosed(text, catalog.data_path("mavoglurant"), optimise=True)
    page = Page(fit, ["Mind the gap."], {"seed": 7, "inputs": {"data": "abc123"}})
    for expected in (
        "The fit converged, with 2 warnings.",
        "Mind the gap.",
        f"{fit.estimation.ofv:.3f}",
        figures(fit.parameters.estimate[0], 4),
        "flow central -> out",
        "Prediction-corrected VPC",
        "12 of the 120 subjects",
        "period 2",
        "Covariate effects in the model",
        "Convergence",
        "abc123",
    ):
        assert expected in page.text
    assert page.text.index("Mind the gap.") < page.text.index("cl_pop")
    for label in ("Observed conc (ng/mL)", "Time (h)", "NPDE", "|IWRES|", "WT (kg)", "AGE"):
        assert any(label in image for image in page.images)
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert len(page.html) < 3e6


def two_endpoints():
    table = design(4, times=(1, 1, 4, 4)).assign(DVID=np.tile([1, 1, 2, 1, 2], 4))
    return TWO_ENDPOINTS, simulated(TWO_ENDPOINTS, table)


def wholly_censored_endpoint():
    text, table = two_endpoints()
    return text, table.assign(CENS=-1 * (table.DVID == 2))


def made_up(text, **layout):
    return lambda: (text, simulated(text, design(**{"subjects": 3} | layout)))


NO_STATES = "param a = 1\nparam s = 1 > 0\nobserve y = a ~ normal(sd=s)"
AWKWARD = {
    "no random effects": made_up(BOLUS.replace("random", "param").replace("~ normal(sd=", "= 0 fixed #")),
    "an SD fixed at 0": made_up(BOLUS.replace("sd=0.2)", "sd=0) fixed")),
    "no states": lambda: (NO_STATES, pd.DataFrame({"ID": [1, 1, 2], "TIME": 0, "DV": [1, -2, 0]})),
    "constant DV": lambda: (NO_STATES, pd.DataFrame({"ID": range(14), "TIME": 0, "DV": 1})),
    "one subject": made_up(BOLUS, subjects=1),
    "one sample": made_up(BOLUS, subjects=1, times=(1,)),
    "occasions": made_up(OCCASIONS, periods=6, subjects=2),
    "per dose": made_up(OCCASIONS.replace("per OCC", "per dose"), periods=2),
    "log DV": made_up(BOLUS.replace("conc [mg/L] = central / v ~ log", "y = log(central / v / 1 [mg/L]) ~ ")),
    "two endpoints": two_endpoints,
    "a wholly censored endpoint": wholly_censored_endpoint,
    "censored": lambda: (BOLUS, censored(simulated(BOLUS, design(4)), 2.0)),
    "a subject without samples": lambda: (BOLUS, simulated(BOLUS, design(4)).query("ID != 2 or EVID > 0")),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_fit_still_gets_its_report(name):
    diagnostics = diagnosed(*AWKWARD[name]())
    page = Page(diagnostics)
    assert "Nothing was estimated" in page.text
    assert "nan" not in (page.text + " ".join(page.images)).lower().replace("provenance", "")
    assert len(diagnostics.individuals) == len(diagnostics.events.schedule.subjects)
    assert len(diagnostics.vpc)


def test_a_failed_simulation_is_explained_in_place_of_its_plots():
    text = BOLUS + "dose central : bioavailability=1 + 3 * eta_v\n"
    diagnostics = diagnosed(text, simulated(BOLUS, design(3)))
    page = Page(diagnostics)
    assert "There is no check. The simulation failed." in page.text
    assert "bioavailability is negative" in page.text
    assert diagnostics.vpc.empty
    assert diagnostics.rows.NPDE.isna().all()
    assert diagnostics.rows.CWRES.notna().any()


def test_a_fit_that_did_not_converge_says_so_first(small, monkeypatch):
    # Nor does any report wait for scipy.stats to load.
    monkeypatch.delattr("kinfold.diagnostics.npde_tests.classical_tests")
    page = Page(diagnose(replace(small.estimation, converged=False), small.events))
    assert page.text.index("did not converge") < page.text.index("cl_pop")


def test_users_text_stays_text():
    odd = "<b>$\\x$ & 药"
    table = simulated(BOLUS, design(4))
    table = table.assign(
        **{odd: table.WT % 2, "SITE": table.ID.map(["", "$a$", "$a$", "<i>", "b\x07"].__getitem__)}
    )
    table["ID"] = "<u>" + table.ID.astype(str)
    page = Page(diagnosed(f"# <script>\n{BOLUS}", table), ["<em>"], {"<s>": "<q>"})
    assert not page.tags & {"script", "u", "em", "s", "q"}
    assert all(text in page.text for text in ("# <script>", "ID <u>1", "<em>", "<q>", odd))
    assert any(odd in image for image in page.images)
    assert any("$a$" in image for image in page.images)


def test_the_page_does_not_depend_on_the_users_matplotlib(small):
    first = Page(small).html
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9}):
        assert Page(small).html == first
        assert matplotlib.rcParams["text.usetex"]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (25.367, "25.4"),
        (9.996, "10.0"),
        (12345.6, "12346"),
        (0.0042, "0.00420"),
        (2e-9, "2.00e\u221209"),
        (0, "0"),
    ],
)
def test_numbers_keep_their_significant_digits(value, text):
    assert figures(value) == text


def test_tick_labels_are_their_places():
    for ticks in (linear_ticks(-753.902, -753.889, 5), linear_ticks(-0.31, 0.31, 7), log_ticks(0.02, 700, 5)):
        assert all(len(label) < 9 for label in ticks.values())
        assert [float(label.replace("\u2212", "-")) for label in ticks.values()] == pytest.approx(list(ticks))


def test_a_smooth_reproduces_a_line_and_stays_out_of_gaps():
    x = np.append(np.linspace(0, 1, 50), np.linspace(9, 10, 50))
    across, up = smooth(x, 2 * x)
    assert up == pytest.approx(2 * across, abs=0.1)
    assert np.isin(across, x).all()
