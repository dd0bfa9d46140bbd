import pytest

from kinfold.errors import InputError
from kinfold.model import Caveat, extend_model, parse_model
from kinfold.model.lines import carried_caveats, lines_of

TEXT = """model doubtful
drug "x"
population "Adults"
covariate WT range 40 .. 120 by "me" between previous
param a = 2 > 0
assumed a "a \\"guess\\""  # and a remark
param b = 3 fixed
random eta ~ normal(sd=0.3)
cl = a * b * WT * exp(eta) range 1 .. 900 by "you"
observe y = cl ~ normal(sd=1)
unverified b "two sources"
unverified cl "its form"
unknown eta "not given\""""


def names(model):
    assert parse_model(model.to_text()) == model
    assert parse_model("\n".join(line.text for line in lines_of(model))).caveats == model.caveats
    return [caveat.name for caveat in model.caveats]


def test_marks_and_descriptions_are_read():
    model = parse_model(TEXT)
    assert names(model) == ["a", "b", "cl", "eta"]
    assert model.caveats[0] == Caveat("assumed", "a", 'a "guess"')
    assert (model.drug, model.population) == ("x", "Adults")
    assert model.range_authors == {"WT": "me", "cl": "you"}


def test_a_given_number_loses_its_mark_even_if_it_is_the_same():
    model = parse_model(TEXT)
    assert names(model.with_values({"a": 2})) == ["b", "cl", "eta"]
    assert names(model.with_values({"eta": 0}).with_values({"b": 1})) == ["a", "cl"]
    assert names(model.with_fixed(["a", "eta"])) == names(model)


def test_a_fit_lifts_only_the_marks_of_what_it_moved():
    fitted = parse_model(TEXT).with_estimates({"a": 2 + 1e-15, "b": 3}, {"eta": 0.2}, {})
    assert names(fitted) == ["a", "b", "cl"]


def test_added_lines_keep_and_bring_marks(tmp_path):
    (tmp_path / "more.kin").write_text('param c = 1\nassumed c "mine"')
    assert names(extend_model(parse_model(TEXT).with_values({"b": 3}), tmp_path / "more.kin")) == [
        "a", "cl", "eta", "c",
    ]  # fmt: skip


def test_the_mark_of_a_dropped_name_passes_to_the_endpoint():
    lines = carried_caveats(parse_model(TEXT), {"a", "cl", "eta"})
    assert lines[1:3] == ['unverified y "It rests on b of doubtful. two sources"', 'unverified cl "its form"']


def test_the_new_words_are_still_names():
    words = ["drug", "population", "assumed", "unknown", "unverified", "by", "molar_mass"]
    text = "".join(f"{word} = p\n" for word in words) + f"observe y = {' + '.join(words)} ~ normal(sd=1)"
    assert parse_model(f'param p = 1\n{text}\nassumed by "why"').caveats[0].name == "by"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('assumed etta "x"', "Did you mean 'eta'"),
        ('assumed WT "x"', "not a param, a random effect or a definition"),
        ("assumed a", "text in double quotes"),
        ('assumed a "x" fixed', "no meaning"),
        ('for n in a, b\nassumed {n} "x"\nend', "cannot stand in a loop"),
        ("covariate C [mg/L] molar_mass 113 [g]", "such as \\[g/mol\\]"),
        ("covariate C [mg/L] molar_mass 0 [g/mol]", "above 0"),
    ],
)
def test_refusals(line, message):
    with pytest.raises(InputError, match=message):
        parse_model(f"{TEXT}\n{line}")
