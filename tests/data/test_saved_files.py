"""Slips of typing and habits of spreadsheets that would otherwise change a result without a word."""

import unicodedata

import openpyxl
import pytest

from kinfold.data import DataOptions, read_options
from kinfold.data.companions import open_table
from kinfold.data.dissolution import read_dissolution
from kinfold.data.ward import Ward
from kinfold.errors import InputError
from tests.data.tables import ORAL, frame_of, lines, warning, with_covariate


@pytest.mark.parametrize(
    "table",
    ["ID;TIME;AMT;DV / 1;0;1.000;. / 1;2;0;21", "ID\tTIME\tAMT\tNOTE / 1\t0\t1.125\t7,5 / 1\t2\t0\t7,5"],
)
def test_a_point_that_may_mark_thousands_is_refused(refusal, table):
    assert "thousands or decimals" in refusal(table)


@pytest.mark.parametrize("table", ["ID;TIME;AMT / 1;0.000;1.000", "ID,TIME,AMT / 1,0,1.000"])
def test_a_point_that_must_mark_decimals_is_read(read, table):
    assert read(table).schedule.doses.amount.tolist() == [1]


def test_a_row_of_totals_is_no_subject(refusal):
    assert "one more subject" in refusal("ID,TIME,AMT / 1,0,100 / 2,0,100 / Total,0,200")


@pytest.mark.parametrize("twin", ["zoë", unicodedata.normalize("NFD", "Zoë"), "Zoë\u200b"])
def test_a_patient_is_not_split_by_a_slip_in_the_id(read, twin):
    table = f"ID,TIME,AMT,DV / Zoë,0,100,. / {twin},12,100,. / B,0,100,."
    assert "2 rows" in warning(read(table), "differ only in case")
    ward = Ward("pk.csv", ORAL, DataOptions())
    assert ward.chart("B", None).now == 0
    for key in ("Zoë", twin):
        with pytest.raises(InputError, match="may be one patient"):
            ward.chart(key, None)


def test_a_ward_warns_of_an_id_number_spelt_two_ways(read):
    read("ID,TIME,AMT / 7,0,100 / 07,12,100")
    assert "spelt another way" in Ward("pk.csv", ORAL, DataOptions()).warnings[0]


def test_a_level_is_found_however_its_accents_are_stored(read):
    table = unicodedata.normalize("NFD", "ID,TIME,AMT,FORM / 1,0,100,gélule")
    assert (
        read(table, with_covariate("FORM", levels=("sirop", "gélule"))).schedule.contexts.covariates[0] == 1
    )


def test_where_does_not_pass_over_another_case(read, refusal):
    table = "ID,TIME,AMT,SEX / 1,0,100,male / 2,0,100,Male / 3,0,100,female"
    assert "also holds 'Male'" in refusal(table, where='SEX == "male"')
    assert read(table, where='SEX == "male" or SEX == "Male"').schedule.subjects == ("1", "2")
    assert "U+201C" in refusal(table, where="SEX == \u201cmale\u201d")


def test_a_file_is_read_by_its_content(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["ID", "TIME"])
    book.active.append([1, 2.5])
    book.save(tmp_path / "book.csv")
    (tmp_path / "text.xls").write_text(lines("ID\tTIME / 1\t2.5") + "\x1a")
    for name in ("book.csv", "text.xls"):
        assert open_table(tmp_path / name, DataOptions(), "ID").columns["TIME"].floats.tolist() == [2.5]


def test_a_spread_is_not_averaged_with_the_vessels():
    rows = " / ".join(f"A,{time},{vessel}" for time in (1, 2, 3) for vessel in ("1,50", "2,54", "%RSD,5.4"))
    table = open_table(frame_of(f"FORM,TIME,VESSEL,DISSOLVED / {rows}"), DataOptions(), "DISSOLVED")
    with pytest.raises(InputError, match="VESSEL is %RSD"):
        read_dissolution(table, DataOptions(), "h", None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_options_are_read_as_windows_saves_them(tmp_path, encoding):
    (path := tmp_path / "options.toml").write_bytes('[units]\r\nSCR = "µmol/L"\r\n'.encode(encoding))
    assert read_options(path).units == {"SCR": "µmol/L"}


def test_a_header_that_was_guarded_against_spreadsheets_keeps_its_name(read):
    assert "+/-" in read("ID,TIME,'+/- / 1,0,a").frame


@pytest.mark.parametrize(
    "table",
    [
        "ID,DATE,TIME / 1,2024-03-01,8.30 / 1,2024-03-01,14.45",
        "ID,DATE,TIME / 1,2024-03-01,0.354167 / 1,2024-03-01,0.614583",
        "ID,TIME / 1,0830 / 1,1445",
        "ID,DATE,TIME / 1,2024-03-01,8.00 / 1,2024-03-01,8.50 / 1,2024-03-01,14.25",
        "ID,DATE,TIME / 1,2024-03-01,8 / 1,2024-03-01,8.3",
        "ID,DATE,TIME / 1,1,8.00 / 1,2,8.50",
        "ID,DATE,TIME / 1,2024-03-01,8:00 / 1,2024-03-01,8.5",
        "ID,TIME / 1,8:00 / 1,8.30",
    ],
)
def test_a_time_of_day_is_not_taken_for_decimal_hours(read, refusal, table):
    assert "08:30" in refusal(table)
    assert read(table, units="TIME=h")


@pytest.mark.parametrize(
    ("header", "first", "second", "minutes"),
    [
        ("TIME [h]", "8.00", "8.50", 30),
        ("TIME (hh.mm)", "8.00", "8.50", 50),
        ("TIME (hh.mm)", "8.3", "14", 330),
        ("TIME (HHMM)", "5", "0830", 505),
        ("TIME", "8.5", "8.75", 15),
        ("TIME", "8.00", "9", 60),
    ],
)
def test_a_number_beside_a_date_is_read_where_nothing_is_in_doubt(read, header, first, second, minutes):
    events = read(f"ID,DATE,{header} / 1,2024-03-01,{first} / 1,2024-03-01,{second}")
    assert events.schedule.time * 60 == pytest.approx([0, minutes])


def test_hours_and_minutes_have_no_75th_minute(refusal):
    assert "TIME is 8.75 (read as 8:75)" in refusal("ID,TIME / 1,8.75", units="TIME=hh.mm")


EVENTS = "A,0,1,. / A,30,0,2000"


@pytest.mark.parametrize(
    "table",
    [
        f",min,g,ng/mL / ID,TIME,AMT,DV / {EVENTS}",
        f"Study 12,(min),[g],ng/mL /  / A remark / ID,TIME,AMT,DV / {EVENTS}",
        f"Subject,Time (min),Dose (g),Level (ng/mL) / ID,TIME,AMT,DV / {EVENTS}",
        f"ID,TIME,AMT,DV / Units,min,g,ng/mL / {EVENTS}",
        f"ID,TIME,AMT [g],DV / #,min,g,ng/mL / {EVENTS}",
        f"# - min g ng/mL / ID TIME AMT DV / {EVENTS.replace(',', ' ')}",
        f"Subject,Time in minutes,Dose in g,Level (ng/mL) / ID,TIME [min],AMT,DV / {EVENTS}",
        f",min,G,NG/ML / ID,TIME,AMT,DV / {EVENTS}",
        f"Time unit,min,, / ID,TIME,AMT [g],DV [ng/mL] / {EVENTS}",
    ],
)
def test_a_row_of_units_is_applied(read, table):
    events = read(table)
    schedule = events.schedule
    assert (schedule.time[1], schedule.doses.amount[0], schedule.observations.value[0]) == (0.5, 1000, 2)
    assert warning(events, "TIME [min]")


@pytest.mark.parametrize(
    "title",
    [
        *("Age,years,,", "Weight,70,kg,", "Levels (ng/mL),,,", "# In: h, mg", "Weight,,kg,", ",Y,Y,N"),
        *("Patient,Interval (days),Load (g), / Smith,7,2,", "Smith,Age (years),Weight (kg),", "Unit,D,,"),
        *("Name:,Smith,Sex:,M", "Drug,Vancomycin,Units,mg/L", "# TIME (h), AMT (mg), DV (mg/L), WT (kg)"),
        *("Vancomycin,12 h,1000 mg,", "Cohort A,,Tablet (100 mg),", ",,5mg/kg,", "Duration,days,,"),
    ],
)
def test_a_remark_is_no_row_of_units(read, title):
    assert list(read(f"{title} / ID,TIME,AMT,DV / {EVENTS}").frame) == ["ID", "TIME", "AMT", "DV"]


def test_units_that_cannot_be_applied_are_not_passed_over(read, refusal):
    assert "Row 2 was read as units" in refusal(f"ID,TIME,AMT,DV / Id,Minutes post dose,Dose (g), / {EVENTS}")
    assert "no 'nanogram'" in refusal(f",h,,nanogram/mL / ID,TIME,AMT,DV / {EVENTS}")
    assert "row 1: has g for the column AMT [mg]" in refusal(f",,g, / ID,TIME,AMT [mg],DV / {EVENTS}")
    assert "not one for each" in refusal("min g / ID TIME AMT / 1 0 1 / 1 2 1")
    assert read("ID,TIME [min],X / 1,30,1", names="ID,TIME,AMT").schedule.time.tolist() == [0.5]
    assert "is MCG, but AMT is read in mg" in refusal("ID,TIME,AMT,AMT_UNIT / 1,0,1,MCG")
    assert "is mg/kg, but AMT is read in mg" in refusal("ID,TIME,AMT,AMT_UNIT / 1,0,1,mg/kg")


def test_a_row_of_units_may_begin_with_a_label(read):
    assert read("Elapsed (min),g / TIME,AMT / 30,1", columns="ID==1").schedule.time.tolist() == [0.5]


def test_a_replaced_header_is_no_row_of_units(read):
    assert not read(f"ID,TIME,DOSE,Y / {EVENTS}", names="ID,TIME,AMT,DV").conversions


def test_units_in_capitals_are_read_where_they_have_one_reading(read, refusal):
    schedule = read(f"ID,TIME [MIN],AMT [G],DV [NG/ML] / {EVENTS}").schedule
    assert (schedule.time[1], schedule.doses.amount[0], schedule.observations.value[0]) == (0.5, 1000, 2)
    for written, own, value in [
        ("M", "cm", 200), ("MM", "cm", 0.2), ("MM", "uM", 2000), ("Kg", "g", 2000),
        ("\u039cG/L", "mg/L", 0.002), ("ML/MIN/1.73M2", "L/h/1.73m^2", 0.12), ("MIU", "kIU", 2000),
    ]:  # fmt: skip
        events = read(f"ID,TIME,X [{written}] / 1,0,2", with_covariate("X", unit=own))
        assert events.covariate_columns["X"][0] == pytest.approx(value)
    for doubtful, cause in {"MU/L": "known unit", "MIU/ML": "known unit", "MIU/L": "in capitals"}.items():
        assert cause in refusal(f"ID,TIME,X [{doubtful}] / 1,0,2", with_covariate("X", unit="IU/L"))


def test_a_misread_unit_names_the_encoding(read, refusal):
    table, needs = "ID,TIME,DV [µg/L],BSA [m²]\n1,0,5,2\n".encode("cp1252"), with_covariate("BSA", unit="m^2")
    assert "Windows-1250; if that is wrong, set --encoding, as in --encoding cp1252" in refusal(table, needs)
    assert read(table, needs, encoding="cp1252").covariate_columns["BSA"][0] == 2


def test_hours_and_minutes_before_the_dose(read):
    assert read("ID,TIME / 1,-30 / 1,130", units="TIME=hhmm").schedule.time.tolist() == [0, 2]


@pytest.mark.parametrize("time", ["8.30", "0.354"])
def test_a_header_of_hours_and_minutes_does_not_make_a_number_hours(refusal, time):
    assert "which could be" in refusal(f"ID,DATE,TIME [hh:mm] / 1,2024-03-01,{time}")


def test_the_time_after_a_dose_is_no_dose(read):
    assert not read("ID,TIME,Time after dose,DV / 1,0,0,1 / 1,3,3,4").dose_rows


def test_what_cannot_be_seen_changes_nothing(read):
    events = read("ID,TIME,AMT\u200b / 1,8:00\u202fAM,100 / 1,2:30\u00a0PM,0")
    assert events.schedule.time.tolist() == [0, 6.5] and events.schedule.doses.amount.tolist() == [100]


@pytest.mark.parametrize("header", ["UNIT", "AMT_UNIT", "Dose units", "AMTU", "Unit of dose"])
def test_a_column_of_units_must_agree(read, refusal, header):
    table = f"ID,TIME,AMT,{header} / 1,0,1,g / 1,2,0,."
    assert "is g, but AMT is read in mg" in refusal(table)
    assert read(table, units="AMT=g").schedule.doses.amount.tolist() == [1000]


def test_the_units_of_other_columns_do_not_count(read, refusal):
    assert read("ID,TIME,AMT,DOSE,DOSE_UNIT,WT,UNIT,WARD UNIT / 1,0,70,1,mg/kg,70,kg,ICU")
    assert "DV is read in mg/L" in refusal("ID,TIME,DV,DV UNIT / 1,0,3,nmol/L")


def test_a_duration_with_its_unit_in_its_name_is_no_bolus(refusal):
    assert "DUR_min may hold" in refusal("ID,TIME,AMT,DUR_min / 1,0,100,60")


def test_a_rate_with_words_after_its_unit_is_no_bolus(refusal):
    assert "may hold the infusions' rates" in refusal("ID,TIME,AMT,RATE (mg/h) given / 1,0,100,60")


@pytest.mark.parametrize("header", ["DUR_min", "INFUSION MIN", "Length (min) given"])
def test_a_unit_inside_a_mapped_columns_name_is_not_passed_over(read, refusal, header):
    table, mapped = f"ID,TIME,AMT,{header} / 1,0,100,30", {"DUR": header}
    assert "--unit DUR=min" in refusal(table, columns=mapped)
    assert read(table, columns=mapped, units="DUR=min").schedule.doses.duration == pytest.approx([0.5])
    assert read(table.replace(header, "DUR_h"), columns="DUR=DUR_h").schedule.doses.duration == [30]
