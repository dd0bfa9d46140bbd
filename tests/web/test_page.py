import re
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

TYPED = {
    "covariates.AGE": "64",
    "covariates.WT": "82",
    "covariates.SCR": "97",
    "doses.0.time": "2026-03-02T08:00",
    "doses.0.amount": "1000",
    "doses.0.infusion": "1,5",
    "doses.0.count": "4",
    "doses.0.interval": "12",
    "levels.0.time": "2026-03-03T19:30",
    "levels.0.value": "11,4",
    "at": "2026-03-04T00:00",
}
# The first use of a model compiles it.
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def server(start, tmp_path_factory):
    path = tmp_path_factory.mktemp("web") / "patients.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(Path(__file__).with_name("version_1.sql").read_text("utf-8"))
    return start(path)


@pytest.fixture(scope="module")
def tab(browser, server):
    """One for all tests, since a browser's new window costs more than most of them."""
    context = browser.new_context(timezone_id="Europe/Paris")
    context.set_default_timeout(120_000)
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda asked: asked.url.startswith((server.url, "data:")) or faults.append(asked.url))
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type != "alert" else faults.append(dialog))
    yield page, faults
    context.close()


@pytest.fixture
def page(tab, server):
    """Loaded anew. No test may raise an error in it, break its policy, or make it ask another address."""
    page, faults = tab
    faults.clear()
    # Every frame is painted without a graphics card, so a low window saves time.
    page.set_viewport_size({"width": 1280, "height": 400})
    page.goto(server.url)
    expect(field(page, "name")).to_be_focused()
    yield page
    page.unroute_all()
    for other in page.context.pages[1:]:
        other.close()
    assert faults == []


def field(page, name):
    return page.locator(f'#form [name="{name}"]')


def press(page, name):
    page.get_by_role("button", name=name).click()


def enter(page, name, changes=()):
    field(page, "name").fill(name)
    field(page, "model").select_option("vancomycin_thomson_2009")
    for key in (
        "covariates.AGE",
        "covariates.WT",
        "covariates.SEX",
        "covariates.SCR",
        "units.SCR",
        "amounts",
    ):
        assert field(page, key).input_value() == ""
    field(page, "covariates.SEX").select_option("male")
    field(page, "units.SCR").select_option("umol/L")
    for key, text in (TYPED | dict(changes)).items():
        field(page, key).fill(text)
    press(page, "Fill in an example")


def calculate(page):
    field(page, "at").press("Enter")
    expect(page.locator("#curve > svg")).to_be_visible()
    return page.locator(".verdict")


def clock(hours):
    moment = datetime(2026, 3, 2, 8) + timedelta(hours=hours)
    return f"{moment:%a} {moment.day} {moment:%b, %H:%M}"


def test_the_pharmacists_path(page, server, expected):
    name, best = "<img src=x onerror=alert(1)> Müller", expected.best
    headline = f"{best.amount:g} mg every {best.interval:g} h"
    expect(page.locator("header")).to_contain_text("not a certified medical device")
    enter(page, name)
    expect(page.locator("#doses")).to_contain_text("the last on Tue 3 Mar 2026, 20:00")
    expect(calculate(page)).to_contain_text(re.compile(f"{headline}.*{best.probability:.0%} chance"))
    expect(page.locator("#result h2")).to_contain_text(name)
    expect(page.locator("#next-dose")).to_contain_text(clock(expected.next_dose.time))
    expect(page.locator("#next-sample")).to_contain_text(clock(expected.next_sample.time))
    for each in expected.regimens:
        row = page.locator("tbody tr", has_text=f"{each.amount:g} mg every {each.interval:g} h")
        cells = row.locator("td").all_inner_texts()
        assert cells[1] == (f"{each.probability:.0%}" if each.probability >= 0.005 else "<1%")
        assert cells[6].split()[0] == f"{each.exposure['trough'].median:.3g}"
    expect(page.locator("#curve > svg .given")).to_have_count(4)
    expect(page.locator("#curve > svg .level")).to_have_count(1)
    page.get_by_role("button", name="1000 mg every 8 h").press("Enter")
    expect(page.locator("figcaption")).to_have_text("With 1000 mg every 8 h: for comparison, not recommended")
    for width in (1440, 1280, 1024, 768):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.locator("html, .scroll").evaluate_all(
            "all => all.every(e => e.scrollWidth <= e.clientWidth)"
        )

    press(page, "Print report")
    expect(page.frame_locator("iframe").locator("h1")).to_contain_text(name)
    sheet = page.context.new_page()
    sheet.goto(page.frames[1].url)
    expect(sheet.locator(".patient")).to_contain_text(
        re.compile(f"{headline}.*not a certified medical", re.S)
    )
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type\s*/Page\b", sheet.pdf(format=paper))) == 1

    field(page, "levels.0.value").fill("114")
    expect(page.locator("#result")).to_have_text("The inputs have changed. Calculate again.")
    expect(calculate(page)).to_contain_text("No recommendation")
    expect(page.locator(".verdict")).to_contain_text("The present regimen is probably too high")
    expect(page.locator("#result .guards").first).to_contain_text("114 mg/L (level row 1) is too high")
    expect(page.locator("#next-dose")).to_have_count(0)

    press(page, "New patient")
    expect(page.locator(".verdict")).to_have_count(0)
    press(page, "Open…")
    page.locator("#patients").get_by_role("button", name=name).click()
    expect(field(page, "levels.0.value")).to_have_value("114")
    page.locator("#history").get_by_role("button", name=headline).click()
    expect(page.locator("#result")).to_contain_text(re.compile(f"Not current.*{headline}"))
    expect(field(page, "levels.0.value")).to_have_value("11.4")
    expect(field(page, "levels.0.value")).to_be_disabled()
    press(page, "Back to the present inputs")
    expect(field(page, "levels.0.value")).to_have_value("114")


def test_a_record_of_version_1_is_still_shown(page):
    press(page, "Open…")
    press(page, "Bed 4")
    page.locator("#history button").click()
    expect(page.locator(".verdict")).to_contain_text("1000 mg every 12 h")
    expect(page.locator("#curve > svg .level")).to_have_count(1)


def test_an_answer_to_earlier_inputs_is_not_shown(page):
    enter(page, "Slow")
    held = []
    page.route("**/api/recommendations?*", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/recommendations?*"):
        press(page, "Calculate the dose")
    field(page, "covariates.WT").fill("60")
    held[0].continue_()
    expect(page.locator("#history li")).to_have_count(1)
    expect(page.locator(".verdict")).to_have_count(0)
    calculate(page)
    expect(page.locator("#result")).to_contain_text("WT 60 kg")


def test_problems_stand_beside_their_fields(page):
    enter(page, "Slips", {"doses.0.amount": "1,000", "covariates.WT": ""})
    field(page, "intervals").fill("8,12")
    press(page, "Calculate the dose")
    expect(field(page, "covariates.WT")).to_be_focused()
    expect(page.locator("#doses .problem")).to_contain_text("can be read in two ways")
    expect(field(page, "intervals")).to_have_attribute("aria-invalid", "true")
    autumn = {
        "doses.0.time": "2025-10-25T08:00",
        "levels.0.time": "2025-10-26T02:30",
        "at": "2025-10-26T21:00",
    }
    for key, text in (TYPED | autumn | {"intervals": "8, 12"}).items():
        field(page, key).fill(text)
    press(page, "Calculate the dose")
    expect(page.locator(".problem")).to_contain_text("02:30 came twice")
    press(page, "After the change")
    expect(page.locator("#result")).to_contain_text("The clocks changed")


def test_refused_models_and_extrapolation(page):
    field(page, "model").select_option("isavuconazole")
    expect(page.locator("#about")).to_contain_text(re.compile("will not dose.*assumed"))
    expect(page.locator("#inputs")).to_be_hidden()
    enter(page, "Young", {"covariates.AGE": "17"})
    expect(calculate(page)).to_contain_text("No recommendation")
    field(page, "extrapolate").check()
    expect(calculate(page)).to_contain_text("Recommended by extrapolation")
    field(page, "covariates.AGE").fill("1")
    expect(field(page, "extrapolate")).not_to_be_checked()


def test_someone_elses_change_withdraws_the_advice(page, server):
    enter(page, "Shared")
    calculate(page)
    (listed,) = server.http.get("api/patients?search=shared").json()
    found = server.http.get(f"api/patients/{listed['id']}").json()
    patient = {key: found[key] for key in ("id", "revision")}
    server.http.post("api/patients", json={"case": found["case"] | {"levels": []}, "patient": patient})
    page.locator("body").dispatch_event("focus")
    expect(page.locator("#result")).to_contain_text("Someone else has changed this patient")
    press(page, "Calculate the dose")
    expect(page.locator("#problems")).to_contain_text("nothing was saved")


def test_advice_for_now_lapses(page):
    # Playwright's own clock could not be taken out of the shared tab again.
    page.add_init_script(
        "const every = setInterval; setInterval = (task, ms) => every(window.tick = task, ms)"
    )
    page.reload()
    expect(field(page, "name")).to_be_focused()
    enter(page, "Now", {"at": ""})
    calculate(page)
    page.evaluate("() => { const later = Date.now() + 31 * 60e3; Date.now = () => later; tick(); }")
    expect(page.locator("#result")).to_contain_text("over 30 minutes old")


def test_an_uploaded_table_fills_the_form(page, expected):
    rows = [
        "ID;TIME;AMT;DUR;II;ADDL;DV;AGE;WT;SEX;SCR [umol/L]",
        "U1;2026-03-02 08:00;1000;1,5;12;3;;64;82;male;97",
        "U1;2026-03-03 19:30;0;0;0;0;11,4;64;82;male;97",
        "U2;2026-03-02 08:00;500;1;0;0;;50;60;female;80",
    ]
    field(page, "model").select_option("vancomycin_thomson_2009")
    press(page, "Upload a table…")
    file = {"name": "ward.csv", "mimeType": "text/csv", "buffer": "\n".join(rows).encode()}
    page.locator("#table [type=file]").set_input_files(file)
    press(page, "Fill the form")
    expect(page.locator("#table-problems")).to_contain_text("states no unit for AMT")
    page.locator("#table [name=model_units]").check()
    press(page, "Fill the form")
    press(page, "U1")
    expect(field(page, "doses.0.count")).to_have_value("4")
    field(page, "at").fill(TYPED["at"])
    press(page, "Fill in an example")
    expect(calculate(page)).to_contain_text(f"{expected.best.probability:.0%} chance")


def test_the_name_cannot_be_typed_over_while_it_is_saved(page):
    enter(page, "Held", {"levels.0.time": "2026-03-05T08:00"})
    held = []
    page.route("**/api/recommendations?*", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/recommendations?*"):
        press(page, "Calculate the dose")
    expect(field(page, "name")).not_to_be_editable()
    held[0].continue_()
    expect(page.locator(".problem")).to_contain_text("later than the time of the advice")
    expect(field(page, "name")).to_be_editable()


def test_a_slow_answer_stays_with_its_own_patient(page, server):
    enter(page, "First")
    held = []
    page.route("**/api/recommendations?*", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/recommendations?*"):
        press(page, "Calculate the dose")
    press(page, "New patient")
    enter(page, "Second", {"covariates.WT": "60"})
    press(page, "Calculate the dose")
    held[0].continue_()
    expect(page.locator("#result")).to_contain_text(re.compile("^Not for now.*Second.*WT 60 kg"))
    expect(page.locator("#history li")).to_have_count(1)
    (first,) = server.http.get("api/patients?search=first").json()
    assert server.http.get(f"api/patients/{first['id']}").json()["case"]["covariates"]["WT"] == 82


def test_rows_of_another_id_are_not_taken_unasked(page):
    enter(page, "Bed 9")
    page.evaluate("() => { window.confirm = (text) => void (document.title = text); }")
    press(page, "Upload a table…")
    rows = b"ID,TIME,AMT,DUR,DV,AGE,WT,SEX,SCR\nBed 7,2026-03-02 08:00,500,1,,50,60,female,1"
    page.locator("#table [type=file]").set_input_files({"name": "a.csv", "mimeType": "", "buffer": rows})
    page.locator("#table [name=model_units]").check()
    press(page, "Fill the form")
    expect(page).to_have_title("These rows are those of ID Bed 7. Is that Bed 9?")
    expect(field(page, "covariates.WT")).to_have_value("82")


def test_a_cohort_is_evaluated(page, cohort):
    place, form = page.locator("#evaluated"), page.locator("#cohort")
    page.get_by_role("link", name="Evaluation").click()
    press(page, "Evaluate")
    expect(form.locator(".problem")).to_contain_text("Choose a file of up to 5 MB")
    table = cohort.replace(b"WT [kg]", b"WT").replace(b"DV [", b"CONC [").replace(b",male,", b",M,")
    form.locator("[type=file]").set_input_files({"name": "<i>a.csv", "mimeType": "", "buffer": table})
    press(page, "Evaluate")
    expect(form.locator(".problem")).to_contain_text("Tick at least one model")
    for name in ("passot_2016", "aubourg_2015", "dotan_2014", "goti_2018"):
        form.get_by_role("checkbox", name=name).check()
    form.locator("[name=columns]").fill("DV=CONC")
    form.locator("[name=levels]").fill("--level SEX:M=male")
    press(page, "Evaluate")
    expect(place.locator(".bad")).to_contain_text("no unit for WT")
    form.locator("[name=units]").fill("WT=kg")
    press(page, "Evaluate")
    press(page, "Stop")
    press(page, "Evaluate")
    page.get_by_role("link", name="Dosing").click()
    enter(page, "Meanwhile")
    expect(calculate(page)).to_contain_text("1000 mg every 12 h")

    page.get_by_role("link", name="Evaluation").click()
    expect(place.locator("tbody tr")).to_contain_text(["passot_2016", "aubourg_2015"])
    expect(place).to_contain_text(
        re.compile("<i>a.csv.*Not evaluable.*no column SCR.*Not ranked.*dotan", re.S)
    )
    conclusion = place.locator(".verdict").inner_text()
    for width in (1440, 1280, 768):
        page.set_viewport_size({"width": width, "height": 900})
        for each in (page.locator("html"), place.locator(".scroll")):
            assert each.evaluate("e => e.scrollWidth <= e.clientWidth")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Open the full report").click()
    expect(opened.value.locator("header")).to_contain_text(conclusion)
    with page.expect_download() as saved:
        page.get_by_role("link", name="Save it").click()
    assert "Which model fits" in saved.value.path().read_text("utf-8")
    form.locator("[name=units]").fill("WT=g")
    expect(place).to_have_text("The inputs have changed. Evaluate again.")
