from dataclasses import replace

import pytest

from kinfold.data.needs import CovariateNeed
from tests.data.tables import CENTRAL, ORAL

WARD = "Patient,Time,Dose (mg),Infusion (min),Level,Body weight (kg) / A,0,100,30,,70 / A,2,,,4,"


def test_one_message_offers_every_likely_column(read, refusal):
    needs = replace(ORAL, covariates=(CovariateNeed("WT", "kg"),))
    rest = '--column DV=Level --column AMT=Dose --column DUR=Infusion --column "WT=Body weight"'
    assert refusal(WARD, needs).endswith(f"mean: --column ID=Patient {rest}")
    assert refusal(WARD, needs, columns=["ID=Patient"]).endswith(f"mean: {rest}")


def test_two_likely_columns_give_no_guess(refusal):
    assert "DV=" not in refusal("Patient,Time,Peak level,Trough level / A,0,1,2")


@pytest.mark.parametrize(
    "header", ["Infusion (min)", "Infusion time (min)", "given over (min)", "Duration [min]"]
)
def test_an_infusion_is_not_taken_for_a_bolus(read, refusal, header):
    table = f"ID,TIME,AMT,{header},DV / 1,0,100,30,. / 1,2,.,.,4"
    assert "may hold the infusions' lengths" in refusal(table)
    assert read(table, columns=[f"DUR={header}"]).schedule.doses.duration[0] == 0.5
    assert read(table, columns=["DUR="]).schedule.doses.duration[0] == 0


def test_the_duration_of_a_disease_is_no_infusion(read):
    assert read("ID,TIME,AMT,DURATION,DV / 1,0,100,12,. / 1,2,.,12,4").warnings == ()


def test_an_effect_is_not_fitted_as_the_only_endpoint(read, refusal):
    name = ORAL.endpoints[0].name
    table = f"ID,TIME,AMT,DV,DVID / 1,0,100,.,{name} / 1,0,.,98,pca / 1,2,.,4,{name}"
    assert """--where 'DVID != "pca"'""" in refusal(table, scored=True)
    assert len(read(table, scored=True, where='DVID != "pca"').schedule.observations.value) == 1


@pytest.mark.parametrize("empty", [True, False])
def test_doses_are_not_passed_over_whatever_the_states_start_at(read, refusal, empty):
    table = "ID,TIME,Dose given,DV / 1,0,100,. / 1,2,.,4"
    needs = replace(ORAL, states=(replace(CENTRAL, starts_at_zero=empty),))
    assert "give --column 'AMT=Dose given'." in refusal(table, needs)
    assert read(table, needs, columns="AMT=Dose given").schedule.doses.amount.tolist() == [100]
    assert read(table, needs, columns="AMT=").dose_rows == 0


def test_a_dose_on_all_of_a_subjects_samples_is_a_covariate(read, refusal):
    assert read("ID,TIME,DOSE,DV / 1,0,100,3 / 1,1,100,2 / 2,0,0,1").dose_rows == 0
    assert "may hold the doses" in refusal("ID,TIME,DOSE / 1,0,100 / 1,12,100")
