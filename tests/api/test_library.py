import json

import pandas as pd
import pytest

import kinfold
from kinfold.api.caveats import require_known
from kinfold.api.inputs import gather
from kinfold.api.models import find_model, started_from
from kinfold.api.published import library
from kinfold.catalog import data_path, model_path
from kinfold.errors import InputError

GOTI = "vancomycin_goti_2018"
WARD = pd.DataFrame({"ID": 1, "TIME": [0, 11], "AMT": [1000, 0], "DV": [None, 14.0]}).assign(
    AGE=60, WT=70, SEX="Male", SCR=1.0, DIAL="NO"
)


def inputs(model, settings=None, options=None, **reading):
    return gather(model, None, settings, options, 1, None, **reading)


def read(table, model=GOTI, **keywords):
    return inputs(model, **keywords).read(table, scored=False)


def test_the_listing_says_which_models_can_dose():
    document = json.loads(library().to_json())
    models = {entry["name"]: entry for entry in document["models"]}
    assert [name.split("_")[1] for name in models if models[name]["dosable"]] == [
        "aubourg", "passot", "xu", "buelga", "goti", "thomson",
    ]  # fmt: skip
    assert "--set cl_pop=VALUE --set v1_pop=VALUE" in models["vancomycin_colin_2019"]["reason"]
    assert "v2 in a copy" in models["isavuconazole"]["reason"]
    creatinine = {"name": "SCR", "unit": "mg/dL", "levels": None, "range": [0.2, 15], "range_by": "kinfold"}
    assert creatinine in models[GOTI]["covariates"]
    assert "theophylline" in document["examples"]
    assert all(name in repr(library()) for name in models)


def test_a_printed_or_saved_model_is_its_file_and_the_users_own(tmp_path):
    result, copy = library(GOTI, out=tmp_path / "my.kin"), tmp_path / "my.kin"
    assert f"{result!r}\n" == result.text == copy.read_text() == model_path(GOTI).read_text()
    assert read(WARD, copy).dose_rows == 1
    with pytest.raises(InputError, match="--force"):
        library(GOTI, out=copy)
    with pytest.raises(InputError, match="saves one model"):
        library(out=tmp_path / "all.kin")


def test_a_wrong_name_gets_the_nearest_and_a_drug_all_its_models():
    with pytest.raises(InputError, match=f"Did you mean '{GOTI}'"):
        library("vancomicin_goti")
    with pytest.raises(InputError, match=r"'Vancomycin'\. Choose from vancomycin_buelga_2005, "):
        library("Vancomycin")


@pytest.mark.parametrize(
    ("table", "units", "lacking"),
    [
        (WARD, None, "TIME, AMT, DV, AGE, WT, SCR"),
        (WARD.rename(columns={"WT": "WT [lb]"}), ["SCR=umol/L", "DV:conc=ug/mL"], "TIME, AMT, AGE"),
        (WARD.assign(TIME=["2026-03-01 08:00", "2026-03-01 19:00"], DV=None), None, "AMT, AGE, WT, SCR"),
        (WARD.assign(DV=[".", "<5"], AMT=0), "TIME=h", "DV, AGE, WT, SCR"),
        (WARD.assign(DV=None, BLQ=[0, 1], LLOQ=5, AMT=0), "TIME=h", "DV, AGE, WT, SCR"),
    ],
)
def test_every_column_without_a_unit_is_asked_for_at_once(table, units, lacking):
    with pytest.raises(InputError, match=f"no unit for {lacking}, and .*AGE in year.*--model-units"):
        read(table, units=units, model_units=False)
    read(table, units=units, model_units=True)


def test_stated_units_need_no_flag_and_moles_convert():
    units = ["TIME=min", "AMT=g", "DV=umol/L", "AGE=year", "WT=kg", "SCR=umol/L"]
    events = read(WARD.assign(SCR=88.4), units=units)
    assert events.covariate_columns["SCR"][0] == pytest.approx(1, rel=1e-4)
    assert events.dv_factors == pytest.approx([1.4493])
    with pytest.raises(InputError, match="molar mass"):
        read(WARD, units="AMT=mmol", model_units=True)


def test_model_units_in_the_options_file(tmp_path):
    path = tmp_path / "ward.toml"
    path.write_text("model_units = true")
    read(WARD, options=path, model_units=False)
    for value, message in (("false", "--model-units"), ('"false"', "without quotes")):
        path.write_text(f"model_units = {value}")
        with pytest.raises(InputError, match=message):
            read(WARD, options=path)


def test_the_examples_still_read_their_declared_units():
    assert read(data_path("theo_sd"), "theophylline").dose_rows == 12


def test_codes_are_not_guessed():
    with pytest.raises(InputError, match=r"only female, male\. Say which it means with --level SEX:"):
        read(WARD.assign(SEX=1), model_units=True)


def test_assumptions_are_warned_of_until_they_are_set():
    (warning,) = inputs("infliximab_ternant_2017").warnings
    assert "v_male is assumed" in warning
    assert inputs("infliximab_ternant_2017", "v_male=0.14").warnings == ()
    assert "cl_female, cl_male are assumed" in kinfold.check("isavuconazole").warnings[0]


def test_a_placeholder_is_refused_wherever_it_would_be_used():
    model = find_model("infliximab_dotan_2014").model
    require_known(model, "typical", ["cl", "eta_cl"])
    require_known(model, "estimation")
    require_known(model.with_values({caveat.name: 0.2 for caveat in model.caveats}))
    with pytest.raises(InputError, match=r"Give --set eta_cl=SD .* --set sd_prop=VALUE\.\n"):
        require_known(model)
    with pytest.raises(InputError, match=r"Give --set sd_add=VALUE\.\n"):
        require_known(model, "typical", ["sd_add"])
    with pytest.raises(InputError, match=r"Give --set eta_q=SD\.\n"):
        require_known(model.with_fixed("eta_q"), "estimation")
    for name, way_out in (("q_pop", "--set q_pop"), ("size", "size in a copy")):
        with pytest.raises(InputError, match=way_out):
            require_known(kinfold.parse_model(f'{model.to_text()}unknown {name} "lost"'), "typical")


def test_start_from_takes_no_placeholder():
    own, earlier = (find_model(f"infliximab_{name}").model for name in ("xu_2012", "dotan_2014"))
    started, warnings = started_from(own, earlier)
    assert started.effects == own.effects
    assert {p.name: p.value for p in started.parameters}.items() >= {("cl_pop", 0.381), ("sd_prop", 0.419)}
    assert len(warnings) == 5
