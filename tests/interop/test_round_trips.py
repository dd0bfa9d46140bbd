"""Export followed by import keeps the likelihood."""

import numpy as np
import pandas as pd
import pytest

import kinfold
from kinfold import catalog
from kinfold.api.inputs import gather
from kinfold.engine import Engine, predict
from tests.interop.generated import study

TARGETS = ["nlmixr2", "nonmem"]


def exported(model, table, target, folder):
    """The files of the model and the table."""
    path, data = kinfold.export(model, table, to=target, out=folder, force=True).files
    if target == "nonmem":
        pytest.importorskip("pharmpy")
    return path, data


def likelihood_parts(model, table):
    """All that the objective is made of, at no effects and at random ones."""
    inputs = gather(model, None, None, None, 1, 1)
    model, schedule = inputs.model, inputs.read(table, scored=True).schedule
    engine, samples = Engine(model.equations, schedule, inputs.machine), schedule.observations
    names, subjects = [effect.name for effect in model.effects], len(schedule.subjects)
    # An import from NONMEM puts ETA_ before a name that a variable has too.
    order = np.argsort([name.removeprefix("ETA_") for name in names])
    drawn = np.random.default_rng(0).normal(0, 0.3, (subjects, len(names), 9))
    effects = drawn[:, order.argsort()[engine.layout.effect], engine.layout.occasion]
    endpoints = model.equations.endpoints
    logged = np.array([each.distribution == "lognormal" for each in endpoints])[samples.endpoint]

    def with_noise_added(values):
        return np.where(logged, np.log(np.where(logged, values, 1)), values)

    parts = [model.effect_covariance()[np.ix_(order, order)], with_noise_added(samples.value)]
    parts += [samples.censoring, schedule.subject_of(samples.step)]
    nodes = [node for each in endpoints for node in (each.prediction, each.scale)]
    for share in (0, 1):
        values = predict(engine, nodes, model.parameter_values(), share * effects).values
        prediction, sd = (values[2 * samples.endpoint + k, samples.step] for k in (0, 1))
        parts += [with_noise_added(prediction), sd]
    return parts


def assert_kept(model, table, folder):
    ours = likelihood_parts(model, table)
    for target in TARGETS:
        for theirs, expected in zip(
            likelihood_parts(*exported(model, table, target, folder)), ours, strict=True
        ):
            # The same equations, in another order, through a solver.
            np.testing.assert_allclose(theirs, expected, rtol=1e-4, err_msg=target)


@pytest.mark.parametrize("seed", range(2))
def test_generated_models(seed, tmp_path):
    assert_kept(*study(seed), tmp_path)


def test_censored_samples_of_a_bundled_model(tmp_path, interpreted):
    table = pd.read_csv(catalog.data_path("theo_sd"))
    low = (table["EVID"] == 0) & (table["DV"] < 2)
    assert_kept("theophylline", table.assign(CENS=low.astype(int), DV=table["DV"].mask(low, 2)), tmp_path)


def test_a_published_model_with_units_and_text_levels(tmp_path, interpreted):
    rows = {"ID": 1, "TIME": [0, 3, 11], "AMT": [1000, 0, 0], "DUR": [1, 0, 0], "DV": [None, 20, 9]}
    table = pd.DataFrame(rows | {"AGE": 60, "WT": 80, "SCR": [1.1, 1.1, 1.4], "HAEM": "yes"})
    model = kinfold.read_model(catalog.model_path("vancomycin_colin_2019"))
    assert_kept(model, table, tmp_path)
    ofv = kinfold.fit(model, table, estimate=False).ofv
    for target in TARGETS:
        theirs = kinfold.fit(*exported(model, table, target, tmp_path), estimate=False)
        assert theirs.ofv == pytest.approx(ofv, abs=1e-3), target
