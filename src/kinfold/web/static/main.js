// What is on the screen: which patient, and whether the advice beside the form still belongs to it.
import { $, $$, box, bullets, button, html, note, replace, small, strong } from "./dom.js";
import { setUpEvaluation } from "./evaluation.js";
import { addRow, chosenModel, field, fill, fillCandidates, fillHistory, form, isEmpty, read, refreshLabels } from "./form.js";
import { call, clearProblemOf, clearProblems, showProblems } from "./requests.js";
import { adviceTime, showAdvice } from "./result.js";
import { setUpUpload } from "./upload.js";
import { dated, setValue } from "./values.js";

const START = "The advice appears here once you have entered a patient and calculated.";
const CHANGED = "The inputs have changed. Calculate again.";
// Advice for "now" names a time for the next dose, which soon passes.
const CURRENT_MINUTES = 30;
const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const [result, problems] = [$("#result"), $("#problems")];

let models = [];
// The id and revision that the next save is checked against. Each opening has an object of its own.
let open = { patient: null };
let unsaved = false;
// The request that is under way, and the epoch that it was for.
let pending = null;
// Counts changes, so that an answer to earlier inputs is never shown.
let epoch = 0;
// Of advice that is shown as current: when it lapses.
let lapses = null;

const mayLeave = () => !unsaved || confirm("This patient has changes that are not saved. Discard them?");
const reporting = (action) => async (...given) => {
  try {
    await action(...given);
  } catch (error) {
    showProblems(form, problems, error);
  }
};

function withdraw(message) {
  epoch += 1;
  lapses = null;
  $("#saved").textContent = "";
  replace(result, html("p", { class: "empty", role: "status" }, message));
}

function changed() {
  unsaved = true;
  withdraw($(".empty", result)?.textContent === START ? START : CHANGED);
}

function show(patient, entry, given, { editable = true } = {}) {
  open = { patient };
  unsaved = false;
  withdraw(START);
  clearProblems(form, problems);
  fill(entry, given);
  field("name").readOnly = Boolean(patient);
  for (const part of $$(".editable")) part.disabled = !editable;
  if (!patient) $("#history").hidden = true;
}

async function openPatient(id) {
  withdraw(START);
  const asked = epoch;
  const found = await call(`patients/${id}`);
  if (asked !== epoch) return;
  const entry = models.find((each) => each.name === found.case.model);
  // The time of the advice and the consent to extrapolate were for that occasion only.
  show({ id, revision: found.revision }, entry ?? null, { ...found.case, at: null, extrapolate: false }, { editable: Boolean(entry) });
  if (!entry) problems.append(box("bad", `This patient's model, ${found.case.model}, is not offered. Start kinfold serve with --model.`));
  showHistory(found);
}

function showHistory({ id, case: { zone }, recommendations }) {
  const reopen = (number) => reporting(async () => {
    if (!mayLeave()) return;
    withdraw(START);
    const asked = epoch;
    const record = await call(`recommendations/${number}`);
    if (asked !== epoch) return;
    show(open.patient, record.view.model, record.case, { editable: false });
    const back = button(reporting(() => openPatient(id)), "Back to the present inputs");
    const when = dated(Date.parse(record.created), record.case.zone);
    showAdvice(result, record, box("caution heading", html("span", {}, strong("Not current. "), `This is the record of ${when}, with its inputs.`), back));
  });
  $("#history").hidden = !recommendations.length;
  replace($("#history ul"), recommendations.map((each) =>
    html("li", {}, button(reopen(each.id), each.headline, small(`${dated(Date.parse(each.created), zone)} · no. ${each.id}`)))));
}

async function send(path, waiting, then) {
  if (pending?.asked === epoch && (pending.waiting || !waiting)) return;
  if (pending) {
    // Its answer has the revision that this one must name.
    const waited = epoch;
    await pending.answer.catch(() => {});
    if (waited !== epoch || pending) return;
  }
  clearProblems(form, problems);
  const [given, mine] = [read(), open];
  if (waiting) withdraw(waiting);
  const asked = epoch;
  // The patient is being saved under this name, so it must not be typed over meanwhile.
  field("name").readOnly = true;
  pending = { asked, waiting, answer: call(path, { case: given, patient: mine.patient }) };
  try {
    const answer = await pending.answer;
    mine.patient = answer.patient ?? answer;
    if (mine !== open) return;
    if (asked === epoch) {
      unsaved = false;
      $("#saved").textContent = "Saved.";
      then?.(answer, given);
    }
  } catch (error) {
    if (mine === open) field("name").readOnly = Boolean(mine.patient);
    if (asked !== epoch) return;
    if (waiting) withdraw("There is no advice. See the message in the form.");
    throw error;
  } finally {
    pending = null;
  }
  const found = await call(`patients/${mine.patient.id}`);
  if (mine === open) showHistory(found);
}

// Doses, levels and targets carry over only between models of one drug in the same units.
function chooseModel() {
  const [before, entry] = [chosenModel(), models.find((each) => each.name === field("model").value) ?? null];
  const alike = before?.drug && before.drug === entry?.drug && JSON.stringify(before.units) === JSON.stringify(entry.units);
  const typed = before && !(isEmpty($("#doses")) && isEmpty($("#levels")));
  if (typed && !alike && !confirm("This model is for another drug or other units. Clear the doses, levels and targets?")) {
    setValue(field("model"), before.name);
    return;
  }
  const given = before ? read({ lenient: true }) : {};
  const kept = alike ? { ...given, into: null } : { covariates: given.covariates, units: { ...given.units, DV: null }, at: given.at };
  fill(entry, { ...kept, name: field("name").value, extrapolate: false });
}

async function checkStillCurrent() {
  if (!lapses) return;
  if (Date.now() > lapses) return withdraw(`That advice is over ${CURRENT_MINUTES} minutes old. Calculate again.`);
  const [asked, { id, revision }] = [epoch, open.patient];
  const found = await call(`patients/${id}`).catch(() => null);
  if (asked === epoch && found && found.revision !== revision) withdraw("Someone else has changed this patient. Open the patient again.");
}

async function listPatients() {
  const search = $("#patients input").value;
  const found = await call(`patients?${new URLSearchParams({ search })}`).catch((error) => error);
  if (search !== $("#patients input").value) return;
  const choose = (id) => reporting(async () => {
    $("#patients").close();
    if (mayLeave()) await openPatient(id);
  });
  const item = (each) => button(choose(each.id), each.name, small(`${each.model} · ${dated(Date.parse(each.updated))}`));
  const items = found.length ? found.map(item) : [note(found.message ?? "None.")];
  replace($("#patients ul"), items.map((each) => html("li", {}, each)));
}

// Both tabs stay in the page, so an evaluation goes on while a patient is dosed.
function showTab() {
  const tab = location.hash === "#evaluation" ? location.hash : "#dosing";
  for (const each of $$("[data-tab]")) each.hidden = each.dataset.tab !== tab;
  for (const link of $$("nav a")) link.ariaCurrent = link.hash === tab ? "page" : null;
}

form.addEventListener("input", ({ target }) => {
  if (target.name === "model") chooseModel();
  // The consent was for the values that stood there when it was given.
  if (/^(covariates|units|changes)\./.test(target.name)) field("extrapolate").checked = false;
  if (chosenModel()) refreshLabels();
  clearProblemOf(target);
  changed();
});
form.addEventListener("submit", reporting(async (event) => {
  event.preventDefault();
  if (!chosenModel()?.dosable) return;
  await send("recommendations?drawn=true", "Calculating… The first use of a model takes a few seconds.", (record, given) => {
    const [when, off] = [dated(adviceTime(record), given.zone), Math.abs(adviceTime(record) - Date.now())];
    const notNow = given.at && off > CURRENT_MINUTES * 60e3;
    showAdvice(result, record, notNow && box("caution", strong("Not for now. "), `This advice is for ${when}. Clear 'Advice for' to get the present one.`));
    lapses = given.at ? Infinity : Date.now() + CURRENT_MINUTES * 60e3;
  });
}));
$("#save").addEventListener("click", reporting(() => send("patients")));
$("#new").addEventListener("click", () => {
  if (!mayLeave()) return;
  show(null, null, {});
  setValue(field("zone"), OWN_ZONE);
  field("name").focus();
});
$("#open").addEventListener("click", () => {
  $("#patients input").value = "";
  replace($("#patients ul"));
  $("#patients").showModal();
  listPatients();
});
$("#patients input").addEventListener("input", listPatients);
$("#example").addEventListener("click", () => {
  fillCandidates(chosenModel().example);
  field("per_kg").checked = false;
  $("#example-note").hidden = false;
  form.dispatchEvent(new Event("input"));
});
for (const add of $$("[data-add]")) {
  add.addEventListener("click", () => {
    $("input", addRow(add.dataset.add)).focus();
    form.dispatchEvent(new Event("input"));
  });
}
setUpUpload((table, fileName) => {
  const name = field("name").value.trim();
  if (name && name !== table.subject && !confirm(`These rows are those of ID ${table.subject}. Is that ${name}?`)) return;
  clearProblems(form, problems);
  fillHistory(table.history);
  field("extrapolate").checked = false;
  if (!field("name").value.trim()) setValue(field("name"), table.subject);
  replace($("#upload-notes"), box("caution", `Filled from ID ${table.subject} in ${fileName}. Check the rows.`, bullets(table.notes)));
  changed();
});
addEventListener("hashchange", showTab);
addEventListener("focus", checkStillCurrent);
setInterval(checkStillCurrent, 10e3);
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

reporting(async () => {
  showTab();
  withdraw(START);
  const [offered, zones] = await Promise.all([call("models"), call("zones")]);
  models = offered;
  setUpEvaluation(models);
  const group = (label, members) => members.length > 0 && html("optgroup", { label }, members.map((each) => new Option(each.name)));
  replace(
    field("model"),
    new Option("choose", ""),
    group("Your models", models.filter((each) => each.dosable && !each.published)),
    group("Library", models.filter((each) => each.dosable && each.published)),
    group("Not for dosing: choose one to see why", models.filter((each) => !each.dosable)),
  );
  replace(field("zone"), zones.map((zone) => new Option(zone)));
  setValue(field("zone"), OWN_ZONE);
  field("name").focus();
})();
