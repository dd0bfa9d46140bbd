import hashlib
import subprocess
import sys
from datetime import date, datetime, time

import numpy as np
import openpyxl
import pandas as pd
import pytest

from kinfold.data import data_options, files, read_events, sources
from kinfold.errors import InputError
from kinfold.text import guessed_encoding
from tests.data.tables import ORAL, frame_of, lines, warning, with_covariate

PLAIN = "ID,TIME,AMT,DV / 007,0,100,. / 007,1.5,0,2.25 / Zoë,0,50,. / Zoë,2,0,3e-12"


def assert_plain(events):
    assert events.schedule.subjects == ("007", "Zoë")
    assert events.schedule.time.tolist() == [0, 1.5, 0, 2]
    assert events.schedule.doses.amount.tolist() == [100, 50]
    assert events.schedule.observations.value.tolist() == [2.25, 3e-12]


@pytest.mark.parametrize("delimiter", [",", ", ", ";", "\t", " ", "    ", "|"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_delimiters_encodings_and_line_ends(read, delimiter, encoding, ending):
    assert_plain(read(lines(PLAIN).replace(",", delimiter).replace("\n", ending).encode(encoding)))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("ID,TIME,AMT,DV [µg/L]\n1,0,100,.\n1,2,0,3\n", "cp1252"),
        ("ID;TIME;AMT;DV;SCR [µmol/L]\n" + "1;0;100;.;88\n" * 300, "cp1252"),
        ("ID,Größe,DV [µg/L]\nMüller,1,2\n", "mac-roman"),
        ("ID,性别,体重,DV\n1,男,70,2\n2,女,60,3\n", "gbk"),
        ("ID,TIME,ARM\n1,0,A+AOQ-B\n", "ascii"),
    ],
)
def test_a_few_special_signs_are_read_as_written(text, encoding):
    content = text.encode(encoding)
    assert content.decode(guessed_encoding(content)) == text


def test_a_guessed_encoding_is_named_and_can_be_set(read, refusal):
    content = lines(PLAIN).encode("cp1252")
    assert warning(read(content), "--encoding")
    assert_plain(read(content, encoding="cp1252"))
    assert "--encoding" in refusal(content, encoding="utf-8")
    assert "--encoding" in refusal(content, encoding="no-such")


@pytest.mark.parametrize(
    "table",
    [
        f"Study 12, final data /  / {PLAIN} / ,,, /  ",
        f"#{PLAIN}",
        "# A remark of many words on how the table was made / " * 300 + PLAIN,
        f"# ID,TIME,OLD / @ note / {PLAIN} / # the end",
        PLAIN.replace(" / ", ", / ") + ",",
        PLAIN.replace("DV", "DV,"),
        PLAIN.replace("007", '"007"'),
        "C," + PLAIN.replace(" / ", " / .,") + " / C,9,x,x,x / C a remark",
        "# ID TIME AMT [mg] DV" + PLAIN.replace(",", " ")[14:],
        PLAIN.replace(",", ";").replace("1.5", "1,5").replace("2.25", "2,25"),
        PLAIN.replace("3e-12", "3D-12").replace("100", "+1.E2"),
    ],
    ids=lambda table: table[:30],
)
def test_titles_comments_and_spellings_of_numbers(read, table):
    assert_plain(read(table))


def test_what_is_skipped_is_counted(read):
    events = read("ID,TIME,AMT, / 1,0,9,x / #1,1,9, / @1,2,9,")
    assert "2 rows" in warning(events, "comments")
    assert "1 column" in warning(events, "without a name")


def test_quoted_text_may_span_lines_but_not_swallow_rows(read, refusal):
    assert read('ID,TIME,AMT,NOTE / 1,0,9,"fed, / late" / 1,1,9,.').dose_rows == 2
    assert "row 3: a quote" in refusal('ID,TIME,AMT,NOTE / 1,0,9,fed / 1,1,9," / 1,2,9," / 1,3,0,.')


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (b"", "is empty"),
        (bytes(range(256)) * 4, "pk.csv"),
        ("ID,TIME,AMT / 1,0,1\0" + " / 1,0,1" * 50, "not plain text"),
        ("ID,TIME,AMT", "no data rows"),
        ("1,0,100 / 1,1,0", "--names"),
        ("ID,TIME,AMT / 1,0,100 / 1,1 / 1,2,0", "row 3 (ID 1): has 2 cells under 3 names"),
        ("ID,TIME,AMT,DV / 1,0,100, / 1,1,5,0, / 1,2,0,1", "row 3 (ID 1): has 5 cells"),
        ("ID,TIME,AMT / 1,0,100 / ID,TIME,AMT / 2,0,100", "row 3 (ID ID): the header is repeated"),
        ("ID,TIME,WT,wt / 1,0,1,2", "WT and wt"),
        ('ID,TIME,AMT / 1,0,9 / 1,"1,0 / 1,2,0', "row 3"),
        ("ID,TIME,AMT / 1,0,inf", "AMT is inf"),
        ("ID,TIME,AMT / 1,0,1e308", "AMT is 1e308"),
        ("ID,TIME,AMT / 1,0,2-1", "AMT is 2-1"),
        ("ID,TIME,AMT / 1,0,1_000", "AMT is 1_000"),
        ('ID,TIME,AMT / 1,0,"1,5"', "decimals or thousands"),
        ("ID;TIME;AMT / 1;0;1,000 / 1;1;2,500", "decimals or thousands"),
        ("ID;TIME;AMT / 1;0;1,5 / 1;1.5;0", "decimals or thousands"),
    ],
)
def test_a_malformed_file_is_refused(refusal, table, words):
    assert words in refusal(table)


def test_a_file_that_cannot_be_opened_is_named(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="cannot be read"):
            read_events(path, ORAL, scored=False)


def test_sizes_past_the_limits_are_refused(refusal, monkeypatch):
    monkeypatch.setattr(sources, "MAX_ROWS", 3)
    assert "limit of 3" in refusal(PLAIN)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    assert "larger than the limit" in refusal(PLAIN)


def test_the_frame_has_numbers_where_nothing_is_lost(read):
    events = read("ID,TIME,DV,SITE,N,NOTE / 1,0,1.5,007,3,ok / 1,1,.,012,4,.")
    frame = events.frame
    assert frame["ID"].tolist() == ["1", "1"]
    assert frame["SITE"].tolist() == ["007", "012"]
    assert [frame[name].dtype.kind for name in ("TIME", "DV", "N")] == ["i", "f", "i"]
    assert frame.isna().sum().tolist() == [0, 0, 1, 0, 0, 1]
    with open("pk.csv", "rb") as file:
        assert events.digest == hashlib.sha256(file.read()).hexdigest()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_keeps_text_digits_and_row_numbers(tmp_path):
    rows = [[], ["Title"], ["ID", "TIME", "AMT", "DV"], ["007", 0, 100], [7, 1 / 3, None, 3e-12]]
    events = read_events(workbook(tmp_path / "pk.xlsx", notes=[["none"]], data=rows), ORAL, scored=False)
    assert events.schedule.subjects == ("007", "7")
    assert events.schedule.time.tolist() == [0, 1 / 3]
    assert events.schedule.observations.value.tolist() == [3e-12]
    assert events.locate(1).endswith("pk.xlsx, sheet data, row 5 (ID 7)")


def test_a_workbook_may_hold_dates_and_times(tmp_path):
    path = workbook(
        tmp_path / "pk.xlsx",
        apart=[["ID", "DAT1", "TIME"], [1, date(2021, 3, 4), time(23, 40)], [1, date(2021, 3, 5), time(0)]],
        joined=[["ID", "TIME"], [1, datetime(2021, 3, 4, 23, 40)], [1, datetime(2021, 3, 5)]],
    )
    for sheet in ("apart", 2):
        assert read_events(path, ORAL, data_options(sheet=sheet), scored=False).schedule.time.tolist() == [
            0,
            1 / 3,
        ]
    with pytest.raises(InputError, match="Choose with --sheet"):
        read_events(path, ORAL, scored=False)
    with pytest.raises(InputError, match="apart, joined"):
        read_events(path, ORAL, data_options(sheet="other"), scored=False)


def test_a_damaged_workbook_is_refused(tmp_path):
    path = workbook(tmp_path / "pk.xlsx", data=[["ID", "TIME"], [1, 0]])
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="as a workbook"):
        read_events(path, ORAL, scored=False)


@pytest.mark.parametrize(
    "retype",
    [
        lambda frame: frame,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype("category"),
        lambda frame: frame.set_axis([9, 9, 2, 1]).assign(LIST=[[1], [2], [3], [4]]),
        lambda frame: frame.reindex([-1, 0, 1, 2, 3]),
        lambda frame: pd.concat([frame, frame[:1]]).assign(C=[*"....C"])[["C", *frame.columns]],
    ],
)
def test_a_frame_is_read_whatever_its_types(retype):
    frame = frame_of(PLAIN).assign(DV=[np.nan, 2.25, np.nan, 3e-12])
    assert_plain(read_events(retype(frame), ORAL, scored=True))


def test_a_frame_is_checked_like_a_file():
    frame = frame_of("ID,TIME,WT / 7.0,0,70 / 7.0,1,inf")
    with pytest.raises(InputError, match=r"data frame, row 3 = iloc\[1\] \(ID 7\): WT is inf"):
        read_events(frame, with_covariate("WT"), scored=False)
    for source in (frame[:0], pd.DataFrame(), frame[["WT"]], [1, 2]):
        with pytest.raises(InputError):
            read_events(source, ORAL, scored=False)


def test_editing_a_frame_afterwards_changes_nothing():
    frame = frame_of("ID,TIME,AMT / 1,0.0,5.0")
    first, second = (read_events(frame, ORAL, scored=False) for _ in range(2))
    digest = first.digest
    frame.loc[0, "TIME"] = 9.0
    assert (second.schedule.time[0], second.frame["TIME"][0], second.digest) == (0, 0, digest)
    assert read_events(frame, ORAL, scored=False).digest != digest


def test_the_frame_handed_back_can_be_edited_freely():
    frame = pd.DataFrame(np.array([[1.0, 0, 5], [1, 2, 0]]), [7, 7], ["ID", "TIME", "AMT"], copy=False)
    events = read_events(frame, ORAL, scored=False)
    assert events.schedule.time.flags.c_contiguous
    events.frame.loc[1, "TIME"] = 9
    assert events.frame["TIME"].tolist() == [0, 9]
    assert events.schedule.time.tolist() == frame["TIME"].tolist() == [0, 2]


def test_importing_the_package_loads_no_reader():
    heavy = {"pandas", "clevercsv", "python_calamine"}
    check = f"import sys, kinfold.data.reading; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize("column", ["TIME", "ID", "AMT", "RATE"])
def test_a_failed_formula_is_neither_missing_nor_a_comment(tmp_path, column):
    dose = {"TIME": 0, "ID": 1, "AMT": 100, "RATE": 10, "DV": 0}
    rows = [list(dose), list((dose | {column: "#DIV/0!"}).values()), [1, 1, 0, 0, 2]]
    with pytest.raises(InputError, match=rf"row 2 .*: {column} is #DIV/0!"):
        read_events(workbook(tmp_path / "pk.xlsx", data=rows), ORAL, scored=False)


def test_a_failed_formula_can_be_declared_missing(tmp_path):
    rows = [["ID", "TIME", "DV", "NOTE"], [1, 0, "#N/A", "#REF!"], [1, 1, 2, "#REF!"]]
    path = workbook(tmp_path / "pk.xlsx", data=rows)
    events = read_events(path, ORAL, data_options(missing="#N/A"), scored=True)
    assert events.schedule.observations.value.tolist() == [2]


def test_tabs_count_as_blanks_in_a_table_aligned_with_spaces(read):
    table = "ID TIME\tAMT DV / 007 0\t100 . / 007 1.5 \t0 2.25 / Zoë\t0 50 .\t / Zoë 2 0\t\t3e-12"
    assert_plain(read(table, delimiter="space"))
