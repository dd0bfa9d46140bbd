import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kinfold.data import EndpointNeed, data_options, read_events
from kinfold.errors import InputError
from tests.data.tables import CENTRAL, DEPOT, ORAL, PKPD, warning, with_covariate

THREE = replace(ORAL, endpoints=tuple(map(EndpointNeed, ("plasma", "cells", "urine"))))

# File: what the model needs, the options that read it, and the refusal without them (None if it is read).
FORMATS = {
    "comment_rows.csv": (ORAL, {}, None),
    "empty_first_column.csv": (PKPD, {"columns": "DVID=CMT", "levels": "DVID:3=effect"}, "DVID=CMT"),
    "hash_header_spaces.csv": (ORAL, {}, None),
    "nonmem_table.tab": (ORAL, {}, None),
    "reused_ids.csv": (ORAL, {"names": "ID,TIME,AMT,WGT,APGR,DV,EVID,MDV"}, "8 cells under 6 names"),
    "dates_year_first.csv": (PKPD, {"columns": "DAT2=dat2drop"}, "dat2drop may be its date"),
    "dates_day_first.csv": (
        THREE,
        {"columns": "DVID=CMT", "levels": {"CMT": {-4: 4}, "DVID": {2: "plasma", 3: "cells", 4: "urine"}}},
        "CMT is -4, which switches a compartment off",
    ),
    "dates_two_digit_year.dta": (ORAL, {"columns": ["ID=CID", "DAT2=DATE", "DUR="]}, "--column ID="),
    "monolix_semicolons.csv": (ORAL, {"columns": ["AMT=DOSE", "DV=CONC"]}, "--column DV="),
    "monolix_two_endpoints.csv": (PKPD, {}, None),
    "monolix_tabs.txt": (ORAL, {"columns": "DV=CONC"}, "--column DV="),
    "pmetrics.csv": (
        ORAL,
        {"columns": ["AMT=DOSE", "DV=OUT", "SS=ADDL", "ADDL="], "levels": "SS:-1=1"},
        "AMT=DOSE",
    ),
}


@pytest.fixture
def folder(shared):
    return shared / "reference" / "dataset_formats"


def summary(events):
    schedule = events.schedule
    return {
        "data_rows": len(events.frame),
        "subjects": len(schedule.subjects),
        "dose_rows": events.dose_rows,
        "sum_of_amounts": schedule.doses.amount[schedule.doses.repeat == 0].sum(),
        "observations": len(schedule.observations.step),
        "sum_of_observations": schedule.observations.value.sum(),
        "censored_observations": np.count_nonzero(schedule.observations.censoring),
        "hours_since_first_row": schedule.time[schedule.row >= 0].tolist(),
    }


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


@pytest.mark.parametrize("name", FORMATS)
def test_files_as_users_bring_them(folder, name):
    needs, options, refusal = FORMATS[name]
    if refusal:
        with pytest.raises(InputError, match=refusal):
            read_events(folder / name, needs, scored=True)
    found = summary(read_events(folder / name, needs, data_options(**options), scored=True))
    for key, value in expected(folder, name).items():
        assert found[key] == pytest.approx(value, abs=1e-4), key


def test_two_digit_years_are_settled_by_rising_time_with_a_warning(folder):
    name = "dates_two_digit_year.dta"
    events = read_events(folder / name, ORAL, data_options(columns=["ID=CID", "DUR="]), scored=True)
    assert warning(events, "order of day, month and year")
    assert events.schedule.time == pytest.approx(expected(folder, name)["hours_since_first_row"], abs=1e-4)


def test_a_file_ordered_by_endpoint_is_never_sorted(folder):
    path = folder / "monolix_censored.csv"
    options = data_options(columns="DV=OBS")
    with pytest.raises(InputError, match=r"row 19 \(ID 1\): TIME goes back from 120 to 1"):
        read_events(path, ORAL, options, scored=True)
    frame = pd.read_csv(path).sort_values(["ID", "TIME"], kind="stable")
    options = data_options(options, columns="DVID=OBSID", levels={"DVID": {"1_Cp": 1, "2_Cm": 2}})
    found = summary(read_events(frame, PKPD, options, scored=True))
    for key, value in expected(folder, path.name).items():
        assert found[key] == pytest.approx(value, abs=1e-4), key


def test_a_file_without_a_header_whose_dose_rows_are_also_samples(folder):
    path, right = folder / "no_header.txt", expected(folder, "no_header.txt")
    with pytest.raises(InputError, match="--names"):
        read_events(path, ORAL, scored=True)
    # A row is a dose or a sample. To score all of them, the dose must enter the model as a covariate.
    dosed = read_events(path, ORAL, data_options(names="ID AMT TIME DV WT"), scored=True)
    sampled = read_events(path, with_covariate("DOSE"), data_options(names="ID DOSE TIME DV WT"), scored=True)
    assert "DV is ignored" in dosed.warnings[0]
    for key, value in right.items():
        assert summary(sampled if "observations" in key else dosed)[key] == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("theo_sd", (12, 12, 132)),
        ("pheno_sd", (59, 589, 155)),
        ("warfarin", (32, 32, 483)),
        ("mavoglurant", (120, 198, 2427)),
        ("nimoData", (12, 120, 321)),
        ("Oral_1CPTMM", (120, 960, 6959)),
    ],
)
def test_public_studies_read_alike_from_file_and_frame(shared, name, counts):
    path = shared / "data" / f"{name}.csv"
    frame = pd.read_csv(path)
    from_file, from_frame = (read_events(source, ORAL, scored=True) for source in (path, frame))
    assert tuple(summary(from_file)[key] for key in ("subjects", "dose_rows", "observations")) == counts
    assert summary(from_file) == summary(from_frame)
    assert from_file.seen == from_frame.seen
    pd.testing.assert_frame_equal(from_frame.frame, frame)


def test_every_reference_data_set_is_accepted(shared):
    needs = replace(ORAL, states=(DEPOT, replace(CENTRAL, has_duration=True)))
    patterns = ("fit_*/data.csv", "dosing_events/[dlt]*.csv", "data_[nq]*/data.csv")
    for path in (path for pattern in patterns for path in (shared / "reference").glob(pattern)):
        assert len(read_events(path, needs, scored=False).frame) == len(pd.read_csv(path))
