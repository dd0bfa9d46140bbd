from dataclasses import replace

import pytest

from tests.data.tables import CENTRAL, ORAL, warning


def test_ids_are_kept_as_written_in_file_order(read):
    events = read("ID,TIME,AMT / 9,0,1 / 007,0,1 / 1e5,0,1 / A-12,0,1 / C1,0,1 / 2,0,1")
    assert events.schedule.subjects == ("9", "007", "1e5", "A-12", "C1", "2")
    assert tuple(events.frame["ID"]) == events.schedule.subjects
    assert events.schedule.starts.tolist() == [0, 1, 2, 3, 4, 5, 6]


def test_two_spellings_of_one_number_are_two_subjects_with_a_warning(read):
    events = read("ID,TIME,AMT / 7,0,1 / 7.0,1,0")
    assert events.schedule.subjects == ("7", "7.0")
    assert warning(events, "spelt another way")


def test_a_returning_id_with_its_own_clock_and_dose_is_a_new_subject(read):
    block = "1,0,100 / 1,5,0"
    events = read(f"ID,TIME,AMT / {block} / 2,0,100 / {block} / 1#3,0,100 / {block}")
    assert events.schedule.subjects == ("1", "2", "1#2", "1#3", "1#4")
    assert "2 rows" in warning(events, "1#2")


@pytest.mark.parametrize("returning", ["1,0,0", "1,24,100", "1,12,100"])
def test_any_other_returning_id_is_refused(refusal, returning):
    message = refusal(f"ID,TIME,AMT / 1,0,100 / 1,20,0 / 2,0,100 / {returning}")
    assert "row 5 (ID 1): ID is 1, which returns" in message


def test_a_row_needs_an_id(refusal):
    assert "row 3: ID is missing" in refusal("ID,TIME,AMT / 1,0,100 / ,1,0")


def test_a_subject_without_observations_keeps_its_rows(read):
    events = read("ID,TIME,AMT,DV / 1,0,100,. / 1,1,0,2 / 2,0,100,.", scored=True)
    assert events.schedule.subjects == ("1", "2")
    assert "1 subject" in warning(events, "no scored observation")


def test_only_a_fit_needs_observations(read, refusal):
    assert "no observation to fit" in refusal("ID,TIME,AMT,DV / 1,0,100,. / 1,1,0,.", scored=True)
    assert "--column DV=" in refusal("ID,TIME,AMT / 1,0,100", scored=True)
    assert read("ID,TIME,AMT,DV / 1,0,100,. / 1,1,0,.").warnings == ()


def test_a_table_without_doses_is_suspect_only_if_nothing_can_happen(read):
    table = "ID,TIME,DOSE,DV / 1,0,100,1"
    assert "AMT=DOSE" in warning(read(table), "No subject has a dose")
    assert read(table, replace(ORAL, states=(replace(CENTRAL, starts_at_zero=False),))).warnings == ()
    assert read("ID,TIME,AMT / 1,0,0 / 2,0,100").warnings == ()
