"""Baklouti's two designs, against values from a separate implementation, with the tolerances stated there."""

import functools

import numpy as np
import pytest

import kinfold
from examples.deshrinking import run
from kinfold.analyses.dosing.deshrinking import RIDGES

DOG, MAN = NAMES = tuple(run.DESIGNS)
study = functools.cache(run.study)


def patient(name, level, **options):
    return kinfold.individual(run.MODELS[name], run.ward(name, [level]), **options).subjects["0"]


@pytest.mark.parametrize(
    ("name", "clearance", "level", "combes"),
    [(DOG, 25 * 0.000956003, 129.381, [0.1669, 0.9646, 0.9850]), (MAN, 2.73, 3.02927, [0.5527, 0.7965])],
)
def test_the_typical_patient(name, clearance, level, combes):
    typical = kinfold.simulate(run.MODELS[name], run.ward(name, [1.0]), typical=True, output="cl").table
    assert (typical.cl.iloc[-1], typical.PRED.iloc[-1]) == pytest.approx((clearance, level), rel=1e-5)
    found = patient(name, level, estimates="map").shrinkages["variance_scale"]["at_zero"]
    assert list(found.values()) == pytest.approx(combes, abs=0.001)


@pytest.mark.parametrize(
    ("name", "level", "mode", "mean", "sd", "interval", "combes"),
    [
        (DOG, 80, 0.4383, 0.4224, 0.0674, (0.285, 0.546), 0.091),
        (DOG, 125, 0.0402, -0.0008, 0.0951, (-0.226, 0.149), 0.150),
        (DOG, 170, -0.2800, -0.3093, 0.0990, (-0.532, -0.145), 0.281),
        (MAN, 2, 0.4345, 0.2833, 0.3800, (-0.572, 0.895), 0.421),
        (MAN, 4, -0.2189, -0.3008, 0.3102, (-0.986, 0.217), 0.592),
        (MAN, 7, -0.7325, -0.7933, 0.2690, (-1.382, -0.334), 0.645),
    ],
)
def test_single_patients(name, level, mode, mean, sd, interval, combes):
    found = patient(name, level)
    assert found.map["eta_cl"] == pytest.approx(mode, abs=0.001)
    assert (found.mean["eta_cl"], found.sd["eta_cl"]) == pytest.approx((mean, sd), abs=0.005)
    assert (found.interval["eta_cl"].lower, found.interval["eta_cl"].upper) == pytest.approx(
        interval, abs=0.02
    )
    assert found.shrinkages["variance_scale"]["at_map"]["eta_cl"] == pytest.approx(combes, abs=0.003)
    assert found.deshrunk["eta_cl"] == pytest.approx(mean, abs=0.02 if name == DOG else 0.13)


def rmse(p, estimate):
    return np.sqrt(((p[estimate] - p.truth) ** 2).mean())


def on_target(p, estimate):
    return np.exp(estimate - p.truth).between(0.8, 1.25).mean()


# Each is a function of the patients, or a key of `run.measures`; then a value and a tolerance for each drug.
EXPECTED = [
    (lambda p: rmse(p, "MAP"), (0.0996, 0.003), (0.371, 0.012)),
    (lambda p: rmse(p, "de-shrunk"), (0.0922, 0.003), (0.349, 0.010)),
    (lambda p: rmse(p, "posterior mean"), (0.0922, 0.003), (0.349, 0.010)),
    (lambda p: (p.MAP - p.truth).mean(), (0.037, 0.003), (0.119, 0.010)),
    (lambda p: (p["de-shrunk"] - p.truth).mean(), (0, 0.005), (0, 0.022)),
    ("gain of the de-shrunk estimate", (0.142, 0.02), (0.115, 0.02)),
    ("gain of the posterior mean", (0.144, 0.02), (0.117, 0.02)),
    (lambda p: np.sqrt(((p["de-shrunk"] - p["posterior mean"]) ** 2).mean()), (0, 0.010), (0, 0.035)),
    (lambda p: np.polyfit(p.MAP, p.truth, 1)[0], (0.996, 0.01), (0.877, 0.035)),
    (lambda p: np.polyfit(p["de-shrunk"], p.truth, 1)[0], (1, 0.03), (1, 0.07)),
    ("shrinkage of the MAP", (0.20, 0.04), (0.45, 0.03)),
    ("shrinkage of the de-shrunk estimate", (0.20, 0.06), (0.57, 0.06)),
    ("coverage of the 95% interval", (0.947, 0.015), (0.946, 0.015)),
    (lambda p: on_target(p, 0), (0.720, 0.015), (0.372, 0.015)),
    (lambda p: on_target(p, p.MAP), (0.961, 0.006), (0.496, 0.015)),
    (lambda p: on_target(p, p["de-shrunk"]), (0.977, 0.006), (0.478, 0.015)),
]


@pytest.mark.parametrize("name", NAMES)
def test_twenty_thousand_new_patients(name):
    patients = study(name)
    measures = run.measures(name, patients)
    for row, (measure, *expected) in enumerate(EXPECTED):
        value, tolerance = expected[NAMES.index(name)]
        found = measure(patients) if callable(measure) else measures[measure]
        assert found == pytest.approx(value, abs=tolerance), row
    assert rmse(patients, "de-shrunk") < rmse(patients, "MAP")


@pytest.mark.parametrize(("name", "most"), [(DOG, 1.01), (MAN, 1.05)])
def test_with_one_level_the_ridge_hardly_matters(name, most):
    patients = study(name)
    levels = patients.level.to_numpy()[:, None]
    for ridge in RIDGES[1:]:
        other = patients.assign(other=run.deshrinker(name, [ridge])(levels).values[:, 0])
        assert 0.99 <= (rmse(other, "other") / rmse(patients, "de-shrunk")) ** 2 <= most, ridge


def test_the_figures_are_drawn(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(run, "study", study)
    run.main(tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 3
    assert "Combes" in capsys.readouterr().out
