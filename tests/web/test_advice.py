import pandas as pd
import pytest

import kinfold
from kinfold.web.offers import offers_of


def advise(client, case, status=201):
    answer = client.post("/api/recommendations", json={"case": case})
    assert answer.status_code == status, answer.text
    return answer.json()


def advice_of(record):
    (advice,) = record["result"]["subjects"].values()
    return advice


def test_gives_the_numbers_of_dose(client, case, expected):
    record = advise(client, case)
    advice = advice_of(record)
    assert advice["recommended"] and record["view"]["cautions"] == []
    for ours, theirs in zip(advice["regimens"], expected.regimens, strict=True):
        assert ours["probability"] == pytest.approx(theirs.probability, abs=1e-6)
        assert ours["exposure"]["trough"] == pytest.approx(dict(theirs.exposure["trough"]), rel=1e-6)
    assert advice["next_dose"]["time"] == expected.next_dose.time == 48
    assert advice["next_sample"]["time"] == expected.next_sample.time
    again = kinfold.dose(
        kinfold.parse_model(record["model_text"]), pd.DataFrame(record["table"]), **record["options"]
    )
    assert again.to_dict()["subjects"] == record["result"]["subjects"]


def test_curves_follow_the_chosen_regimen(client, case):
    path = f"/api/recommendations/{advise(client, case)['id']}/course"
    usual, other = client.get(path).json(), client.get(path, params={"regimen": 2}).json()
    assert usual["levels"] == [11.4] and usual["dose_times"][:5] == [0, 12, 24, 36, 48]
    assert other["dose_amounts"][-1] == 500 and other["dose_times"][-1] - other["dose_times"][-2] == 24
    assert client.get(path, params={"regimen": 9}).status_code == 404


@pytest.mark.parametrize("name", ["#12", "007", "=1+1", "a (ID b), row 3", "<img src=x onerror=alert(1)>"])
def test_a_name_is_only_a_name(client, case, name):
    record = advise(client, case | {"name": name})
    assert list(record["result"]["subjects"]) == [name] and advice_of(record)["levels"] == 1


def test_the_report_is_escaped_and_in_the_forms_terms(client, case):
    case |= {"name": "<script>alert(1)</script>", "levels": [{"time": "2026-03-03T19:30", "value": 114}]}
    record = advise(client, case)
    assert record["view"]["headline"] == "No recommendation" and advice_of(record)["next_dose"] is None
    report = client.get(f"/api/recommendations/{record['id']}/report")
    assert "<script" not in report.text and "&lt;script&gt;" in report.text
    assert "script-src" not in report.headers["content-security-policy"]
    assert "not a certified medical device" in report.text
    assert "(level row 1)" in report.text and "iloc" not in report.text and "MDV" not in report.text


def test_extrapolation_is_asked_for_and_recorded(client, case):
    case["covariates"]["AGE"] = 17
    case["amounts"] = [750, 1000, 1250, 1500]
    assert "tick 'Extrapolate'" in advise(client, case)["view"]["objections"][0]
    record = advise(client, case | {"name": "Bed 5", "extrapolate": True})
    assert advice_of(record)["extrapolated"] and record["case"]["extrapolate"]
    assert "allowed and used" in client.get(f"/api/recommendations/{record['id']}/report").text


def test_a_level_at_the_minute_of_a_bolus_is_its_trough(client, case):
    case["doses"][0]["infusion"] = 0
    case["levels"][0]["time"] = "2026-03-03T20:00"
    record = advise(client, case)
    assert record["view"]["fields"][3:5] == ["levels.0", "doses.0"]
    assert "counts as drawn before it" in record["view"]["cautions"][-1]


def test_a_later_value_does_not_reach_back(client, case):
    """After the only level, a new creatinine cannot change the estimate of the level before it."""

    def at_level(record):
        course = client.get(f"/api/recommendations/{record['id']}/course").json()
        return course["patient"]["median"][course["time"].index(35.5)]

    change = {"time": "2026-03-03T19:45", "name": "SCR", "value": 200}
    plain, changed = advise(client, case), advise(client, case | {"name": "Bed 5", "changes": [change]})
    assert at_level(changed) == pytest.approx(at_level(plain), rel=0.01)
    assert advice_of(changed)["covariates"]["SCR"]["age"] == 4.25
    assert advice_of(changed)["covariates"]["SCR"]["value"] == pytest.approx(200 * 0.011312)


def test_repeats_keep_their_time_of_day_when_the_clocks_change(client, case):
    case["doses"][0]["time"] = "2026-03-28T08:00"
    case["levels"][0]["time"] = "2026-03-29T19:30"
    record = advise(client, case | {"at": "2026-03-30T00:00"})
    course = client.get(f"/api/recommendations/{record['id']}/course").json()
    assert course["dose_times"][:4] == [0, 12, 23, 35] and course["level_times"] == [34.5]


def test_a_repeated_hour_must_be_settled(client, case):
    case["doses"][0]["time"] = "2025-10-25T08:00"
    case["levels"][0]["time"] = "2025-10-26T02:30"
    case["at"] = "2025-10-26T21:00"
    (problem,) = advise(client, case, 422)["problems"]
    assert list(problem["choices"].values()) == ["2025-10-26T02:30+02:00", "2025-10-26T02:30+01:00"]
    case["levels"][0]["time"] = problem["choices"]["After the change"]
    path = f"/api/recommendations/{advise(client, case)['id']}/course"
    assert client.get(path).json()["level_times"] == [19.5]


def test_a_model_in_days_takes_hours_and_amounts_per_kg(client, case):
    case |= {
        "model": "infliximab_aubourg_2015",
        "covariates": {"AGE": 40, "WT": 70, "SEX": "male"},
        "doses": [{"time": "2026-01-05T10:00", "amount": 350, "infusion": 2, "count": 2, "interval": 336}],
        "levels": [{"time": "2026-02-16T09:00", "value": 8, "below_limit": True}],
        "targets": [{"measure": "trough", "lower": 3}],
        "amounts": [5, 7.5],
        "per_kg": True,
        "round": 50,
        "intervals": [672],
        "infusion": 2,
        "at": "2026-02-16T10:00",
    }
    advice = advice_of(advise(client, case))
    assert [(each["amount"], each["interval"]) for each in advice["regimens"]] == [(350, 28), (550, 28)]
    assert (advice["at"], advice["infusion"], advice["current"]["infusion"]) == pytest.approx(
        (42, 1 / 12, 1 / 12)
    )


def test_a_first_dose_needs_no_history(client, case):
    advice = advice_of(advise(client, case | {"doses": [], "levels": [], "at": None}))
    assert advice["levels"] == 0 and advice["current"] is None and len(advice["regimens"]) == 9


def test_a_users_own_model_is_offered(connect, case, tmp_path):
    path = tmp_path / "ours.kin"
    path.write_text(kinfold.library(case["model"]).text.replace(f"model {case['model']}", "model ours"))
    client = connect(offers_of([path]))
    assert advise(client, case | {"model": "ours"})["result"]["name"] == "ours"
    assert advise(client, case | {"model": str(path)}, 422)["problems"][0]["field"] == "model"


@pytest.mark.parametrize(
    ("path", "value", "field", "words"),
    [
        ("model", "isavuconazole", None, "assumed"),
        ("zone", "../zone", None, "not a known time zone"),
        ("name", "NA", None, "missing value"),
        ("name", " ", None, "at least 1"),
        ("covariates", {"AGE": 64, "WT": 82, "SEX": "male"}, "covariates.SCR", "needs SCR"),
        ("covariates.SEX", "M", None, "female, male"),
        ("covariates.WT", "82", None, "number"),
        ("units", {"DV": "mg/L", "AGE": "year", "WT": "kg"}, "units.SCR", "unit of SCR"),
        ("units.SCR", "kg", None, "kg"),
        ("doses", [], None, "needs the doses"),
        ("doses.0.amount", -1, None, "greater than 0"),
        ("doses.0.amount", True, None, "number"),
        ("doses.0.infusion", 60, None, "24"),
        ("doses.0.infusion", 13, None, "longer than the interval"),
        ("doses.0.count", 5, None, "later than"),
        ("doses.0.count", 1, None, "number of doses"),
        ("doses.0.interval", None, None, "time between"),
        ("doses.0.time", "2025-03-30T02:30", None, "went forward"),
        ("doses.0.time", "2025-03-29T14:30", "doses.0.count", "clocks change"),
        ("doses.0.time", "2026-03-02T08:00+05:00", None, "offset"),
        ("doses.0.time", "0026-03-02T08:00", None, "year"),
        ("levels.0.time", "2026-02-30T08:00", None, "not a date"),
        ("levels.0.time", "2026-03-01T08:00", None, "first dose"),
        ("levels.0.time", "2026-04-03T19:30", None, "later than"),
        ("levels.0.value", 0, None, "below limit"),
        ("levels", [{"time": "2026-03-03T19:30", "value": 9}] * 2, "levels.1.time", "twice"),
        ("levels", [{"time": "2026-03-03T19:30", "value": 9}] * 301, None, "300"),
        (
            "doses",
            [{"time": "2026-03-02T08:00", "amount": 9, "infusion": 1}] * 2,
            "doses.1.time",
            "their sum",
        ),
        ("targets", [], None, "a target"),
        ("targets.0.upper", 300, None, "upwards"),
        ("amounts", list(range(1, 100)), None, "200"),
        ("infusion", 9, None, "shortest interval"),
        ("out", "/tmp/x", None, "not permitted"),
    ],
)
def test_a_problem_names_its_field_and_nothing_is_kept(shared_client, case, path, value, field, words):
    *parents, last = (int(part) if part.isdigit() else part for part in path.split("."))
    holder = case
    for part in parents:
        holder = holder[part]
    holder[last] = value
    problem = advise(shared_client, case, 422)["problems"][0]
    assert problem["field"] == (field or path) and words in problem["message"]
    assert shared_client.get("/api/patients").json() == []
