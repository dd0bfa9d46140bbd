"""One model, written in many ways, must give one child: size is counted once for every quantity."""

from pathlib import Path

import numpy as np
import pytest

from kinfold import InputError, parse_model, read_model
from kinfold.analyses.pbpk.population import people_of
from kinfold.analyses.pbpk.scaling.children import Choices, child_model
from kinfold.analyses.pbpk.values import values_at

# With every state at 1, the derivatives and the prediction tell two models apart.
SIZE = 19 / 70
ADULT = {"WT": 70.0, "AGE": 40.0, "BSA": 1.8, "HT": 175.0, "CRCL": 100.0, "SCR": 1.0, "SEX": 1.0}
UNITS = {"cl": "L/h", "q": "L/h", "v": "L", "vp": "L", "ka": "1/h", "k": "1/h", "vmax": "mg/h", "km": "mg/L"}
VALUES = {"cl": 4, "q": 6, "v": 40, "vp": 90, "ka": 1.5, "k": 0.1, "vmax": 12, "km": 3}
POWERS = {"cl": 0.75, "q": 0.75, "v": 1, "vp": 1, "k": -0.25, "vmax": 0.75}


def written(body, units, own=()):
    """`own` are the quantities that have weight terms. A name ending in 0 is the bare parameter."""
    lines = ["time [h]", "covariate WT [kg]", "s = WT / 70 [kg]", "random eta ~ normal(sd=0.3)"]
    for name, value in VALUES.items():
        lines += [f"param {name}0 = {value} [{UNITS[name]}]", f"{name} = {name}0 * exp(eta)"]
        lines[-1] += f" * s^{POWERS[name]}" if name in own else ""
    lines += ["state depot [mg]", "state a [mg]", *body.split(";")]
    lines += ["observe y [mg/L] = a / v ~ lognormal(sd=0.1)"] * ("observe" not in body)
    text = "\n".join(lines)
    for unit in () if units else (*UNITS.values(), "mg", "kg", "L/h/kg", "L/kg"):
        text = text.replace(f" [{unit}]", "")
    return text


def child_of(text, dosed="depot", youngest=5, size=(), mature=(), child=()):
    model = parse_model(text)
    adult = {need.name: ADULT[need.name] for need in model.covariates}
    scaled = child_model(
        model, "y", {dosed}, adult, 70, youngest, Choices(dict(size), dict(mature), dict(child))
    )
    columns = scaled.of_children(
        people_of([youngest], False), {name: np.array([x]) for name, x in adult.items()}
    )
    equations = scaled.model.equations
    return scaled, values_at(
        scaled.model, [*equations.derivatives, equations.endpoints[0].prediction], columns
    )[:, 0]


def expected(*, peripheral=False, saturable=False):
    cl, q, v, vp, vmax = (VALUES[name] * SIZE ** POWERS[name] for name in ("cl", "q", "v", "vp", "vmax"))
    exchange = (q / v - q / vp) * peripheral
    lost = vmax / (3 * v + 1) if saturable else cl / v
    return pytest.approx([-1.5, 1.5 - lost - exchange, *[exchange] * peripheral, 1 / v])


IN = "flow depot -> a : ka * depot;"
ONE = [
    IN + "flow a -> out : cl / v * a",
    IN + "flow a -> out : k * a",
    IN + "c = a / v; flow a -> out : cl * c",
    IN + "ke = cl / v; flow a -> out : a * ke",
    IN + "clearance = k * v; flow a -> out : clearance * a / v",
    IN + "half = 0.7 * v / cl; flow a -> out : 0.7 / half * a",
    IN + "flow a -> out : (0.25 * cl + 0.75 * cl0 * exp(eta)) * a / v",
    IN + "flow a -> out : 0.5 * k * a; flow a -> out : 0.5 * cl * a / v",
    "depot' = -ka * depot; a' = ka * depot - cl * a / v",
    "rate = ka * depot; depot' = -rate; a' = rate - k * a",
    IN + "flow a -> out : k * a; c = a / v; y = c; observe y [mg/L] ~ lognormal(sd=0.1)",
]
TWO = [
    "flow a -> out : cl / v * a; flow a -> b : q / v * a; flow b -> a : q / vp * b",
    "flow a -> out : cl * a / v; flow a -> b : q * (a / v - b / vp)",
    "k12 = q / v; k21 = q / vp; a' = -(k + k12) * a + k21 * b; b' = k12 * a - k21 * b",
    "vss = v + vp; flow a -> out : k * a; flow a -> b : q / v * a; flow b -> a : q / (vss - v) * b",
]
SATURABLE = [
    "c = a / v; flow a -> out : vmax * c / (km + c)",
    "flow a -> out : vmax * a / (km * v + a)",
    "c = a / v; clearance = vmax / (km + c); flow a -> out : clearance * c",
    "half = km * v; flow a -> out : vmax * a^1 / (half + a)",
]
OWN = [(), tuple(POWERS), ("cl", "q", "k", "vmax"), ("v", "vp"), ("cl", "vp"), ("v", "q")]


@pytest.mark.parametrize("units", [True, False], ids=["units", "none"])
@pytest.mark.parametrize("own", OWN, ids="+".join)
class TestEveryWriting:
    @pytest.mark.parametrize("body", ONE)
    def test_one_compartment(self, body, own, units):
        assert child_of(written(body, units, own))[1] == expected()

    @pytest.mark.parametrize("body", TWO)
    def test_two_compartments(self, body, own, units):
        assert child_of(written(f"state b [mg];{IN}{body}", units, own))[1] == expected(peripheral=True)

    @pytest.mark.parametrize("body", SATURABLE)
    def test_saturable(self, body, own, units):
        assert child_of(written(IN + body, units, own))[1] == expected(saturable=True)


@pytest.mark.parametrize("units", [True, False], ids=["units", "none"])
@pytest.mark.parametrize(
    "body",
    [
        "flow a -> out : cl0 * s^0.75 / v * a",
        "flow a -> out : cl0 / (v0 * s) * a",
        "flow a -> out : cl0 / v0 * s^-0.25 * a",
        "flow a -> out : cl0 * s^0.75 / (v0 * WT / 70 [kg]) * a",
        "lost = cl0 * a / v; flow a -> out : lost * s^0.75",
        "c = a / v; flow a -> out : s^0.75 * (0.5 * cl0 * c + 0.5 * cl0 * c)",
        "param p = 0.75; own = cl0 * (WT / 70 [kg])^p; flow a -> out : own / v * a",
        "param l = 1.38629436; own = exp(l + 0.75 * log(s) + eta) * 1 [L/h]; flow a -> out : own / v * a",
        "param l = 1.38629436; bare = exp(l + eta) * 1 [L/h]; flow a -> out : bare / v * a",
        "body = 0.571428571 [L/kg] * WT; flow a -> out : cl / body * a; observe y [mg/L] = a / body ~ "
        "lognormal(sd=1)",
        "flow a -> out : 0.1 [1/h] * a; observe y [mg/L] = a / 40 [L] ~ lognormal(sd=1)",
    ],
)
def test_weight_terms_and_numbers_wherever_they_stand(body, units):
    assert child_of(written(IN + body, units))[1] == expected()


@pytest.mark.parametrize("units", [True, False], ids=["units", "none"])
@pytest.mark.parametrize(
    ("formula", "clearance"),
    [
        ("cl0 * s", 4 * SIZE),
        ("cl0 * WT / 70 [kg]", 4 * SIZE),
        ("0.05 [L/h/kg] * WT", 0.05 * 19),
        ("cl0 * s^0.2", 4 * SIZE**0.2),
        ("cl0 + 0.05 [L/h/kg] * (WT - 70 [kg])", 4 - 0.05 * 51),
        ("cl0 * (1 + 0.8 * (s - 1))", 0.8 + 3.2 * SIZE),
        ("cl0 + 0.3 [L/h/kg] * WT", 4 + 0.3 * 19),
    ],
)
def test_a_relation_that_the_model_has_is_kept(formula, clearance, units):
    found = child_of(written(f"{IN}own = {formula}; flow a -> out : own / v * a", units))[1]
    assert found[1] == pytest.approx(1.5 - clearance / (40 * SIZE))


@pytest.mark.parametrize("units", [True, False], ids=["units", "none"])
@pytest.mark.parametrize(
    ("formula", "clearance"),
    [
        ("cl0 + 0.03 [L/h/kg] * (WT - 70 [kg])", 4 - 0.03 * 51),
        ("cl0 * (1 + 0.5 * (s - 1))", 2 + 2 * SIZE),
        ("cl0 + 0.03 [L/h/kg] * WT", 4 + 0.03 * 19),
        ("cl0 * max(s, 0.5)^0.75", 4 * 0.5**0.75),
        ("cl0 * (if s < 0.7 then 0.7 else 1)", 2.8),
    ],
)
def test_a_relation_that_levels_off_in_children_is_kept_only_on_request(formula, clearance, units):
    text = written(f"{IN}own = {formula}; flow a -> out : own / v * a", units)
    with pytest.raises(InputError, match=r"levels off.*--size own=0"):
        child_of(text)
    assert child_of(text, size={"own": 0})[1][1] == pytest.approx(1.5 - clearance / (40 * SIZE))


@pytest.mark.parametrize(
    ("flow", "message"),
    [
        ("cl0 * max(s, 0.5)^0.75 / v0", "levels off"),
        ("cl0 * (1 + 1.4 * (s - 1)) / v0", "not clear"),
        ("cl0 * (1 + 1.4 * (s - 1)) / (v0 * s)", "negative|not clear"),
    ],
)
def test_a_relation_is_judged_within_a_flow_too(flow, message):
    with pytest.raises(InputError, match=message):
        child_of(written(f"{IN}flow a -> out : {flow} * a", True))


ORAL = "depot' = -ka * depot; a' = ka * depot"
ROUTES = [
    (IN + "flow a -> out : (cl + q) / v * a", "cl q"),
    (IN + "total = (cl + q) * exp(eta); flow a -> out : total * y", "cl q"),
    (IN + "flow a -> out : (cl + vmax / (km + y)) * y", "cl vmax"),
    (ORAL + " - cl * y - k * a", "cl k"),
    ("depot' = -ka * depot; a' = -vmax * y / (km + y) + ka * depot - k * a", "vmax k"),
    (ORAL + " - (cl + q) / v * a + q / vp * p; state p [mg]; p' = q * (y - p / vp)", "cl"),
    (ORAL + " - total * a + q / vp * p; total = k + q / v; state p [mg]; p' = q * (y - p / vp)", "k"),
    (IN + "flow a -> out : cl * y; state m [mg]; flow a -> m : q * y; flow m -> out : k * m", "cl q"),
]


@pytest.mark.parametrize("units", [True, False], ids=["units", "none"])
@pytest.mark.parametrize(("body", "routes"), ROUTES)
def test_under_two_years_each_route_needs_its_maturation(body, routes, units):
    text, all_ = written(body, units), dict.fromkeys(routes.split(), "gfr")
    child_of(text, youngest=0, mature=all_)
    for name in all_:
        others = {x: "gfr" for x in all_ if x != name} | {"ka": "gfr"}
        with pytest.raises(InputError, match=rf"no maturation for a -> \w+ \([^)]*\b{name}\b"):
            child_of(text, youngest=0, mature=others)


def test_a_route_may_be_declared_mature():
    found = clearance_with("own = cl + q", youngest=0, mature={"cl": "gfr", "q": "none"})[1]
    assert found == pytest.approx((4 * 0.3547 + 6) * 0.05**0.75, rel=1e-3)


def test_a_decline_with_age_does_not_hide_maturation():
    lines = "covariate AGE; own = cl * AGE / (AGE + 0.5) / (1 + (AGE / 60)^2)"
    found = clearance_with(lines, youngest=1, child={"AGE": "age"})[1]
    assert found == pytest.approx(4 * (10 / 70) ** 0.75 / 1.5 / (1 + 1 / 3600))


def clearance_with(lines, **options):
    scaled, found = child_of(written(f"{IN}{lines}; flow a -> out : own / v * a", True), **options)
    return scaled, (1.5 - found[1]) / found[2]


GFR = 121.2 * SIZE**0.75 / (1 + (47.7 / (40 + 5 * 365.25 / 7)) ** 3.4)
SURFACE = (19 * 109 / 3600) ** 0.5
RENAL = "covariate CRCL [mL/min]; own = cl * CRCL / 100 [mL/min]"
COCKCROFT = (
    "covariate AGE [year]; covariate SCR [mg/dL]; own = 0.8 * creatinine_clearance;"
    "use cockcroft_gault(age=AGE, weight=WT, creatinine=SCR, female=0)"
)


@pytest.mark.parametrize(
    ("lines", "child", "clearance"),
    [
        ("covariate BSA [m^2]; own = cl * BSA / 1.8 [m^2]", {}, 4 * SURFACE / 1.8),
        (
            "covariate HT [cm]; bsa = sqrt(s * HT / 175 [cm]); own = cl * bsa",
            {},
            4 * (SIZE * 109 / 175) ** 0.5,
        ),
        (RENAL, {"CRCL": "gfr"}, 4 * GFR / 100),
        (RENAL, {"CRCL": "adult"}, 4 * SIZE**0.75),
        ("covariate CRCL [mL/min]; own = cl + 0.5 * CRCL", {"CRCL": "gfr"}, 4 * SIZE**0.75 + 0.03 * GFR),
        (
            "covariate AGE; covariate SCR; crcl = (140 - AGE) * s / SCR * 1 [mL/min]; own = cl * crcl / "
            "100 [mL/min]",
            {"AGE": "age", "SCR": "0.5"},
            4 * 2.7 * SIZE,
        ),
    ],
)
def test_size_through_other_covariates(lines, child, clearance):
    assert clearance_with(lines, child=child)[1] == pytest.approx(clearance)


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (RENAL, {}, "--child CRCL=adult"),
        ("covariate AGE; own = cl * (AGE / 40)^-0.3", {}, "AGE changes the model among adults"),
        ("covariate AGE; own = cl * (AGE / 40)^-0.05", {}, "speeds it up in infants"),
        (COCKCROFT, {"child": {"SCR": "0.4"}}, "AGE changes the model among adults"),
        (COCKCROFT, {"child": {"SCR": "adult", "AGE": "age"}, "youngest": 0}, "no maturation"),
        (RENAL, {"child": {"CRCL": "40"}}, "grows with the child"),
        ("own = cl * s^0.75", {"child": {"WT": "19"}}, "grows with the child"),
        ("own = cl + 0.1 [L/h/kg] * (WT - 70 [kg])", {}, "makes own -"),
        ("own = cl", {"youngest": 1}, "no maturation for a -> out"),
        ("covariate AGE; own = cl * (if AGE > 65 then 0.8 else 1)", {"youngest": 1}, "no maturation"),
        ("covariate AGE; own = cl * 40 / AGE", {"youngest": 1, "child": {"AGE": "age"}}, "no maturation"),
        ("own = cl", {"youngest": 0, "mature": {"cl": "cyp3a4"}}, "0 at birth"),
        ("own = cl * (if WT > 90 [kg] then 1.2 else 1)", {}, "--size own=0.75"),
        ("own = cl", {"mature": {"v": "gfr"}}, "this is a volume"),
        ("own = cl", {"mature": {"cl": "kidney"}}, "not a maturation function"),
        ("own = cl", {"size": {"vp": 1}}, "not a parameter or constant definition"),
        ("covariate AGE; own = cl * AGE / (AGE + 0.5)", {"mature": {"cl": "gfr"}}, "twice"),
        ("covariate AGE; own = cl * AGE / (AGE + 0.5)", {"mature": {"own": "gfr"}}, "twice"),
    ],
)
def test_refusals(lines, options, message):
    with pytest.raises(InputError, match=message):
        clearance_with(lines, **options)


def test_what_cannot_be_decided_is_refused_until_the_user_decides():
    text = written(IN + "flow a -> out : cl0 * s^0.25 / v0 * a", True)
    with pytest.raises(InputError, match="not clear which factors"):
        child_of(text)
    found = child_of(text, size={"v0": 1})[1]
    assert found[1] == pytest.approx(1.5 - 0.1 * SIZE**-0.75)
    with pytest.raises(InputError, match="amount over a volume"):
        child_of(written(IN + "flow a -> out : k * a; observe y = a ~ lognormal(sd=1)", False))


@pytest.mark.parametrize(
    ("curve", "maturity"),
    [("gfr", 0.3547), ("tm50:40week,hill:2", 0.5), ("cyp2c9", 0.21 / (0.821 * 30 / 30.01 + 0.21))],
)
@pytest.mark.parametrize("name", ["cl", "cl0", "own"])
def test_maturation_at_birth(name, curve, maturity):
    found = clearance_with("own = cl", youngest=0, mature={name: curve})[1]
    assert found == pytest.approx(4 * 0.05**0.75 * maturity, rel=1e-3)


def test_the_unit_of_an_age_is_not_taken_for_a_time_to_scale():
    lines = "covariate AGE [year]; own = cl0 * s * AGE / (AGE + 0.5 [year])"
    scaled, found = clearance_with(lines)
    assert found == pytest.approx(4 * SIZE / 1.1)
    assert {each.name for each in scaled.decisions} == {"own", "v", "ka"}


def test_a_models_own_maturation_is_enough():
    found = clearance_with("covariate AGE; own = cl * AGE / (AGE + 0.5)", youngest=1)[1]
    assert found == pytest.approx(4 * (10 / 70) ** 0.75 / 1.5)


@pytest.mark.parametrize("units", [True, False], ids=["units", "none"])
def test_each_decision_is_shown_and_can_be_overridden(units):
    text = written(ONE[0], units, ["cl"])
    rules = {each.name: (each.rule, round(each.exponent, 9)) for each in child_of(text)[0].decisions}
    assert rules == {"cl": ("model", 0.75), "v": ("allometry", 1), "ka": ("adult", 0)}
    scaled, found = child_of(text, size={"v": 0.8, "ka": -0.25})
    ka, v = 1.5 * SIZE**-0.25, 40 * SIZE**0.8
    assert found == pytest.approx([-ka, ka - 4 * SIZE**0.75 / v, 1 / v])
    assert {each.name for each in scaled.decisions if each.rule == "option"} == {"v", "ka"}
    assert child_of(written(ONE[0], units), size={"cl0": 0})[1][1] == pytest.approx(1.5 - 0.1 / SIZE)


@pytest.mark.parametrize("own", OWN[:4], ids="+".join)
def test_states_that_are_concentrations(own):
    oral = "depot' = -ka * depot; a' = {}; observe y = a ~ lognormal(sd=1)"
    for slope in ("ka * depot / v - k * a", "(ka * depot - cl * a) / v", "ka * depot / v - cl / v * a"):
        found = child_of(written(oral.format(slope), False, own))[1]
        assert found[1] == pytest.approx(1.5 / (40 * SIZE) - 0.1 * SIZE**-0.25)


def test_transit_and_the_way_back_from_the_bile_leave_absorption_alone():
    body = (
        "state next [mg]; state bile [mg]; flow depot -> next : ka * depot; flow next -> a : ka * next;"
        "flow a -> bile : k * a; flow bile -> depot : 2 * k * bile"
    )
    k = 0.1 * SIZE**-0.25
    assert child_of(written(body, True))[1][:4] == pytest.approx([2 * k - 1.5, 1.5 - k, 0, -k])


@pytest.mark.parametrize("units", [True, False], ids=["units", "none"])
def test_a_parent_that_is_not_observed_is_no_depot(units):
    body = "state m [mg];" + IN + "flow a -> m : cl / v * a; flow m -> out : q / vp * m;"
    found = child_of(written(body + "observe y [mg/L] = m / vp ~ lognormal(sd=1)", units))[1]
    assert found[1:3] == pytest.approx([1.5 - 0.1 * SIZE**-0.25, (0.1 - 6 / 90) * SIZE**-0.25])


def test_a_whole_body_model_written_by_hand_gets_only_its_clearance_scaled():
    model = read_model(Path(__file__).parents[3] / "benchmarks" / "models" / "sim-pbpk.kin")
    adult = {need.name: 70.0 for need in model.covariates}
    choices = Choices({}, {}, {name: "adult" for name in adult if name != "WT"})
    decisions = child_model(model, "conc", {model.states[0].name}, adult, 70, 5, choices).decisions
    (added,) = (each for each in decisions if each.rule == "allometry")
    assert ("clint" in added.name.lower(), added.exponent) == (True, 0.75)
