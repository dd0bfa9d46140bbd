import html

import pytest


def advise(client, case):
    record = client.post("/api/recommendations?drawn=true", json={"case": case}).json()
    report = html.unescape(client.get(f"/api/recommendations/{record['id']}/report").text)
    view = record["view"]
    assert all(report.count(each) == 1 for each in view["objections"] + view["cautions"])
    return view, report


def test_the_report_keeps_to_the_wall_clock(client, case):
    """In Paris the clocks went forward in the night of 29 March 2026."""
    case["doses"][0]["time"], case["levels"][0]["time"] = "2026-03-27T08:00", "2026-03-28T19:30"
    view, report = advise(client, case | {"at": "2026-03-28T23:00"})
    assert "1000 mg at 2026-03-29 09:00+02:00" in report and "The clocks change:" in view["cautions"][0]
    _, report = advise(client, case | {"at": "2026-03-29T07:00", "name": "Later"})
    assert "11.4 mg/L at 2026-03-28 19:30+01:00" in report


@pytest.mark.parametrize("extrapolate", [False, True])
@pytest.mark.parametrize(("value", "unit", "other"), [(1.1, "umol/L", "mg/dL"), (97, "mg/dL", "umol/L")])
def test_a_slip_of_unit_is_named_first(client, case, value, unit, other, extrapolate):
    case["covariates"]["SCR"], case["units"]["SCR"] = value, unit
    view, _ = advise(client, case | {"extrapolate": extrapolate})
    first = view["cautions" if extrapolate else "objections"][0]
    assert first.startswith(f"Serum creatinine was entered as {value} {unit}. Is it {value} {other}?")


def test_the_report_heads_with_an_excess(client, case):
    case["levels"][0]["value"] = 114
    assert "No recommendation. The present regimen is probably too high." in advise(client, case)[1]


def test_a_bolus_of_vancomycin_is_questioned(client, case):
    case["doses"][0]["infusion"] = 0
    given, coming = advise(client, case | {"infusion": None})[0]["cautions"]
    assert "dose row 1, but vancomycin is given by infusion" in given and "figures are for a bolus" in coming


def test_impossible_values_are_refused_at_their_field(client, case):
    for change, field, words in (
        ({"covariates": case["covariates"] | {"SCR": 0}}, "covariates.SCR", "above 0"),
        ({"doses": [case["doses"][0] | {"infusion": 60}]}, "doses.0.infusion", "hours, not minutes"),
    ):
        (problem,) = client.post("/api/recommendations", json={"case": case | change}).json()["problems"]
        assert problem["field"] == field and words in problem["message"]
