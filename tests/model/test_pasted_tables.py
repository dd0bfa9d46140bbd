"""Tables as they come from a spreadsheet."""

import pytest

from kinfold import InputError, parse_model

LOOP = "end\nfor rows\nparam k_{organ} = {k}\nend\nobserve y = k_gut ~ normal(sd=1)"


@pytest.mark.parametrize(
    "table", ["organ\tk\tv\t\r\ngut\t1.5\t2\t\r\n", "organ,k,v\ngut,1.5,2\n", "organ k v\ngut\t\t1.5, 2\n"]
)
def test_any_separator_gives_the_same_cells(table):
    assert parse_model(f"table rows\n{table}{LOOP}").parameters[0].value == 1.5


@pytest.mark.parametrize(
    "table",
    ["organ\tk\tv\ngut\t1,5\t\n", "organ\tk\tv\ngut\t\t1 500\n", "organ,k,v\ngut,,1 500\n"],
)
def test_an_empty_cell_does_not_make_up_for_a_split_one(table):
    with pytest.raises(InputError, match="line 3"):
        parse_model(f"table rows\n{table}{LOOP}")
