// The form as a view of a case: `fill` writes one into it, and `read` gives it back.
import { $, $$, box, button, html, note, replace, small, strong } from "./dom.js";
import { Refusal } from "./requests.js";
import { dated, parseList, parseNumber, setValue, timeOf, unitText } from "./values.js";

export const form = $("#form");
export const MEASURES = { auc24: "AUC per 24 h", trough: "Trough", peak: "Peak" };
export const field = (name) => $(`[name="${CSS.escape(name)}"]`, form);

const ROWS = ["changes", "doses", "levels"];
const ROW_NAMES = { changes: "later value", doses: "dose row", levels: "level row" };
let model = null;

export const chosenModel = () => model;
export const measureUnit = (measure, unit) => unitText(measure === "auc24" ? unit.replace(/\/|$/, "*h$&") : unit);

// Intervals are typed in days for a model that counts in days or weeks. The API has them in hours.
const intervalHours = () => (/^(d|day|week|wk)s?$/.test(model.units.TIME) ? 24 : 1);
const intervalUnit = () => (intervalHours() === 1 ? "h" : "days");
const covariate = (name) => model.covariates.find((each) => each.name === name);
const labelOf = (each) => each.label ?? each.name;
const options = (values, text = String) => values.map((value) => new Option(text(value), value));
const choice = (attributes, values, prompt, text) => html("select", attributes, new Option(prompt, ""), options(values, text));
const numeric = (attributes) => html("input", { inputmode: "decimal", ...attributes });
const labelled = (text, unit, control) => html("label", {}, html("span", {}, `${text} `, unit), control);
const unitMark = (kind) => html("small", { "data-unit": kind });
const valueControl = (each, attributes) => (each?.levels ? choice(attributes, each.levels, "choose") : numeric(attributes));

// Nothing of the previous patient or model is left.
export function fill(entry, given) {
  model = entry;
  setValue(field("name"), given.name);
  setValue(field("model"), entry?.name);
  replace($("#about"), entry && about());
  $("#inputs").hidden = !entry?.dosable;
  $("#example-note").hidden = true;
  if (!entry) return;
  replace($("#covariates"), entry.covariates.map(covariateField));
  replace($("#targets"), Object.keys(MEASURES).map(targetField));
  replace(field("into"), options(entry.states.filter((state) => state.unit).map((state) => state.name)));
  $("#route").hidden = entry.published || field("into").length < 2;
  $("#endpoint").textContent = entry.published ? "" : `of ${entry.endpoint}`;
  $("#example").hidden = !entry.example;
  for (const name of ["at", "per_kg", "round", "max_change", "extrapolate"]) setValue(field(name), given[name]);
  setValue(field("min_probability"), given.min_probability && 100 * given.min_probability);
  $("#more").open = Boolean(given.per_kg || given.round || given.max_change || given.min_probability);
  if (given.zone) setValue(field("zone"), given.zone);
  fillHistory(given);
  fillCandidates(given);
}

export function fillHistory(given) {
  replace($("#upload-notes"));
  for (const each of model.covariates) {
    setValue(field(`covariates.${each.name}`), given.covariates?.[each.name]);
    const unit = field(`units.${each.name}`);
    if (unit) setValue(unit, given.units?.[each.name] ?? (unit.type === "hidden" ? each.unit : ""));
  }
  setValue(field("units.DV"), given.units?.DV ?? model.units.DV);
  setValue(field("into"), given.into ?? model.first_state);
  for (const part of ROWS) {
    replace($(`#${part}`));
    const rows = given[part]?.length || part === "changes" ? given[part] : [{}];
    for (const row of rows ?? []) if (part !== "changes" || covariate(row.name)) addRow(part, row);
  }
  refreshLabels();
}

export function fillCandidates(given) {
  for (const measure of Object.keys(MEASURES)) {
    const target = given.targets?.find((each) => each.measure === measure);
    for (const end of ["lower", "upper"]) setValue($(`[data-measure=${measure}] [data-key=${end}]`), target?.[end]);
  }
  setValue(field("amounts"), given.amounts);
  setValue(field("intervals"), given.intervals?.map((hours) => hours / intervalHours()));
  setValue(field("infusion"), given.infusion);
}

export function refreshLabels() {
  const amount = model.states.find((state) => state.name === field("into").value)?.unit;
  const units = { amount, amounts: field("per_kg").checked ? `${amount}/kg` : amount, interval: intervalUnit() };
  for (const mark of $$("[data-unit]", form)) {
    mark.textContent = unitText(units[mark.dataset.unit] ?? field(`units.${mark.dataset.unit}`)?.value);
  }
  for (const row of $$(".row", form)) $(".echo", row).textContent = spelledOut(row);
}

// The browser chooses the order of day and month, and that may not be the user's.
function spelledOut(row) {
  const text = (key) => $(`[data-key=${key}]`, row)?.value ?? "";
  const first = Date.parse(`${text("time")}Z`);
  const last = first + (text("count") - 1) * text("interval").replace(",", ".") * intervalHours() * 3600e3;
  if (!text("time") || Number.isNaN(first)) return "";
  return dated(first, "UTC") + (last > first && last < 1e14 ? `; the last on ${dated(last, "UTC")}` : "");
}

export function addRow(part, given = {}) {
  const time = html("input", { type: "datetime-local", "data-key": "time", max: "2199-12-31T23:59" });
  const cells = { doses: doseCells, levels: levelCells, changes: changeCells }[part](given);
  const remove = button(() => {
    row.remove();
    renumber(part);
    $(`[data-add=${part}]`).focus();
    form.dispatchEvent(new Event("input"));
  }, "×");
  const title = { doses: "Given at", levels: "Drawn at", changes: "Later value, from" }[part];
  const row = html("div", { class: "row", role: "group" }, labelled(title, null, time), cells, remove, html("small", { class: "echo" }));
  const shown = { ...given, interval: given.interval && given.interval / intervalHours() };
  for (const control of $$("[data-key]", row)) setValue(control, shown[control.dataset.key]);
  $(`#${part}`).append(row);
  renumber(part);
  return row;
}

// A wholly empty row is dropped. With `lenient`, what cannot be read is left out; otherwise it is refused.
export function read({ lenient = false } = {}) {
  const problems = [];
  const take = (control, parse, needed) => {
    try {
      const text = control.type === "datetime-local" ? timeOf(control) : control.value.trim();
      if (!text && needed) throw new Error(control.tagName === "SELECT" ? "Choose one." : needed);
      return text ? parse(text) : undefined;
    } catch (error) {
      problems.push({ field: control.name, message: error.message });
    }
  };
  const valueOf = (each, control) =>
    take(control, each?.levels ? (text) => each.levels.find((level) => String(level) === text) : parseNumber, "Enter a value.");
  const inHours = (value) => value && value * intervalHours();
  const rows = (part, convert) => {
    for (const row of $$(`#${part} .row`)) if (!lenient && isEmpty(row)) row.remove();
    renumber(part);
    return $$(`#${part} .row`).map((row) => {
      const cell = (key) => $(`[data-key=${key}]`, row);
      return { time: take(cell("time"), String, "Enter the date and the time."), ...convert(cell) };
    });
  };
  const given = { name: take(field("name"), String, "Enter a name or a record number."), model: model.name, covariates: {} };
  given.units = { DV: field("units.DV").value };
  for (const each of model.covariates) {
    given.covariates[each.name] = valueOf(each, field(`covariates.${each.name}`));
    if (each.units.length) given.units[each.name] = take(field(`units.${each.name}`), String, true);
  }
  given.changes = rows("changes", (cell) => ({
    name: take(cell("name"), String, true),
    value: valueOf(covariate(cell("name").value), cell("value")),
  }));
  given.doses = rows("doses", (cell) => ({
    amount: take(cell("amount"), parseNumber, "Enter the amount."),
    infusion: take(cell("infusion"), parseNumber, "Enter the infusion's length in hours, or 0."),
    count: take(cell("count"), parseNumber),
    interval: inHours(take(cell("interval"), parseNumber)),
  }));
  given.levels = rows("levels", (cell) => ({
    value: take(cell("value"), parseNumber, "Enter the level, or the limit that it was below."),
    below_limit: cell("below_limit").checked,
  }));
  given.targets = [];
  for (const group of $$("[data-measure]", form)) {
    const ends = $$("input", group);
    for (const end of ends) end.name = isEmpty(group) ? "" : `targets.${given.targets.length}.${end.dataset.key}`;
    const [lower, upper] = ends.map((end) => take(end, parseNumber));
    if (!isEmpty(group)) given.targets.push({ measure: group.dataset.measure, lower, upper });
  }
  given.amounts = take(field("amounts"), parseList);
  given.intervals = take(field("intervals"), parseList)?.map(inHours);
  for (const name of ["infusion", "round", "max_change"]) given[name] = take(field(name), parseNumber);
  given.min_probability = take(field("min_probability"), parsePercentage);
  for (const name of ["at", "zone", "into"]) given[name] = take(field(name), String, name === "zone");
  for (const name of ["per_kg", "extrapolate"]) given[name] = field(name).checked;
  if (problems.length && !lenient) throw new Refusal(problems);
  return given;
}

export const isEmpty = (group) =>
  $$("input, select", group).every((each) => (each.type === "checkbox" ? !each.checked : !each.value.trim() && !each.validity.badInput));

function parsePercentage(text) {
  const value = parseNumber(text);
  if (value <= 1 || value >= 100) throw new Error("Enter a percentage between 1 and 100, such as 60.");
  return value / 100;
}

function renumber(part) {
  $$(`#${part} .row`).forEach((row, index) => {
    row.dataset.number = index + 1;
    row.dataset.name = `${part}.${index}`;
    row.ariaLabel = `${ROW_NAMES[part]} ${index + 1}`;
    $(":scope > button", row).ariaLabel = `Remove ${row.ariaLabel}`;
    for (const control of $$("[data-key]", row)) control.name = `${part}.${index}.${control.dataset.key}`;
  });
}

function about() {
  return [
    !model.dosable && box("bad", strong("kinfold will not dose from this model. "), model.reason),
    !model.dosable && model.caveats.length > 0 && note("A completed copy of its file can be offered here: kinfold serve --model my.kin"),
    model.warnings.map((warning) => box("caution", warning)),
    note([model.population && `Built on: ${model.population}.`, model.source && `Source: ${model.source}.`].filter(Boolean).join(" ")),
  ];
}

// Where laboratories differ, no unit is chosen for the user.
function covariateField(each) {
  const name = `units.${each.name}`;
  const unit = each.units.length > 1
    ? choice({ name, "aria-label": `Unit of ${labelOf(each)}` }, each.units, "unit?", unitText)
    : each.units.length > 0 && [html("input", { type: "hidden", name }), html("span", { "data-unit": each.name })];
  const control = valueControl(each, { name: `covariates.${each.name}` });
  return labelled(labelOf(each), each.label?.length < 18 && small(each.name), html("div", { class: "pair" }, control, unit));
}

function targetField(measure) {
  const end = (key) => numeric({ "data-key": key, "aria-label": `${MEASURES[measure]}, ${key} limit` });
  return html(
    "fieldset",
    { "data-measure": measure },
    html("legend", {}, `${MEASURES[measure]} `, small(measureUnit(measure, model.units.DV ?? ""))),
    html("div", { class: "pair" }, end("lower"), html("span", {}, "to"), end("upper")),
  );
}

function doseCells() {
  return [
    labelled("Amount", unitMark("amount"), numeric({ "data-key": "amount" })),
    labelled("Infusion", small("h"), numeric({ "data-key": "infusion" })),
    labelled("Doses", small("in all"), numeric({ "data-key": "count", placeholder: "1" })),
    labelled("Every", unitMark("interval"), numeric({ "data-key": "interval" })),
  ];
}

function levelCells() {
  return [
    labelled("Level", unitMark("DV"), numeric({ "data-key": "value" })),
    html("label", { class: "tick" }, html("input", { type: "checkbox", "data-key": "below_limit" }), "below limit"),
  ];
}

function changeCells(given) {
  const valueCell = (name) =>
    labelled("Value", null, html("div", { class: "pair" }, valueControl(covariate(name), { "data-key": "value" }), html("span", { "data-unit": name ?? "" })));
  const names = choice({ "data-key": "name" }, model.covariates.map((each) => each.name), "choose", (name) => labelOf(covariate(name)));
  let cell = valueCell(given.name);
  names.addEventListener("input", () => {
    cell.replaceWith((cell = valueCell(names.value)));
    renumber("changes");
  });
  return [labelled("Covariate", null, names), cell];
}
