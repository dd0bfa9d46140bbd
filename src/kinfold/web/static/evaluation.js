// The evaluation tab: a cohort and some models in, and what `kinfold evaluate` says of them out.
import { $, $$, box, bullets, button, html, note, replace, small, strong } from "./dom.js";
import { Refusal, call, clearProblems, showProblems } from "./requests.js";
import { reading } from "./upload.js";

const [form, place] = [$("#cohort"), $("#evaluated")];
const START = "The ranking appears here once you have chosen a table and models.";
const VERDICTS = { true: "yes", false: "no", null: "too few" };
// Of the evaluation that is under way.
let running = null;

export function setUpEvaluation(models) {
  const titleOf = (each) => (each.published ? each.drug : "Your models");
  const titles = new Set(models.toSorted((a, b) => a.published - b.published).map(titleOf));
  replace($("#cohort-models"), [...titles].map((title) => group(title, models.filter((each) => titleOf(each) === title))));
  withdraw(START);
  form.addEventListener("input", () => {
    clearProblems(form, html("div"));
    if (running || $(".verdict", place)) withdraw("The inputs have changed. Evaluate again.");
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!running) evaluate();
  });
}

function group(title, members) {
  const ticks = members.map((each) => html("input", { type: "checkbox", value: each.name, "data-model": true }));
  const all = () => {
    const checked = !ticks.every((tick) => tick.checked);
    for (const tick of ticks) tick.checked = checked;
    form.dispatchEvent(new Event("input"));
  };
  return html(
    "fieldset",
    {},
    html("legend", {}, `${title} `, ticks.length > 1 && html("button", { type: "button", click: all, "aria-label": `All of ${title}` }, "all")),
    ticks.map((tick, k) => html("label", { class: "tick", title: members[k].population }, tick, tick.value)),
  );
}

function withdraw(...message) {
  running?.abort();
  running = null;
  replace(place, html("p", { class: "empty", role: "status" }, message));
}

async function evaluate() {
  const [mine, started, clock] = [new AbortController(), Date.now(), html("span", { "aria-hidden": true })];
  const ticking = setInterval(() => (clock.textContent = `${Math.round((Date.now() - started) / 1000)} s`), 1000);
  clearProblems(form, place);
  withdraw("Evaluating… ", clock, html("br"), "You can dose meanwhile. ", button(() => withdraw("Stopped."), "Stop"));
  running = mine;
  try {
    const query = reading(form, 5, ["target", "by", "where", "set"]);
    query.set("within_range", form.elements.within_range.checked);
    for (const tick of $$("[data-model]:checked", form)) query.append("models", tick.value);
    if (!query.has("models")) throw new Refusal([{ field: "models", message: "Tick at least one model." }]);
    const [file] = form.elements.file.files;
    place.scrollIntoView({ block: "nearest" });
    const answer = await call(`evaluations?${query}`, file, mine.signal);
    if (running === mine) show(answer, file.name);
  } catch (error) {
    if (running !== mine) return;
    showProblems(form, place, error);
    if (!place.hasChildNodes()) withdraw(START);
  } finally {
    clearInterval(ticking);
    if (running === mine) running = null;
  }
}

function show({ id, result, model_warnings }, fileName) {
  const { counts, models, scores } = result;
  const report = `/api/evaluations/${id}/report`;
  const reasons = (title, why) => {
    const found = Object.entries(models).filter(([, each]) => why(each));
    return found.length > 0 && [html("h3", {}, title), bullets(found.map(([name, each]) => [strong(`${name}: `), why(each)]))];
  };
  const listed = (warning) => Object.values(models).some(({ reason }) => reason && warning.endsWith(reason));
  const warnings = result.warnings.filter((each) => !listed(each));
  const undecided = Object.values(models).some((each) => each.forecast?.adequate === null);
  replace(
    place,
    html(
      "div",
      { class: "heading" },
      html("h2", {}, `${fileName} `, small(`Patients: ${counts.patients}. Levels: ${counts.levels}.`)),
      html("a", { href: report, target: "_blank" }, "Open the full report"),
      html("a", { href: report, download: `${fileName.replace(/\.\w+$/, "")}-evaluation.html` }, "Save it"),
    ),
    box(`${result.adequate.length ? "good" : undecided ? "caution" : "bad"} verdict`, strong(result.conclusion)),
    model_warnings.map((warning) => box("caution", warning)),
    warnings.length > 0 && html("details", { class: "box caution", open: warnings.length < 5 }, html("summary", {}, `Warnings (${warnings.length})`), bullets(warnings)),
    result.ranking.length > 0 && [
      html("h3", {}, "Ranking"),
      html("div", { class: "scroll" }, ranking(result.ranking.map((name) => [name, scores[name], models[name].forecast]))),
      note("A higher score is a better forecast; a model is tied if the 95% interval of its difference holds 0. MDPE is the median error of the next level, below 0 for over-prediction, and MDAPE its median size."),
      note(`Adequate: ${result.criteria}`),
    ],
    reasons("Not adequate", (each) => each.forecast?.adequate === false && `${each.forecast.shortcomings.join("; ")}.`),
    reasons("Not evaluable", (each) => !each.evaluable && each.reason),
    reasons("Not ranked: population predictions only", (each) => each.evaluable && each.reason),
    note("The report is not kept. Save it if you need it."),
  );
  place.focus({ preventScroll: true });
  place.scrollIntoView({ block: "start" });
}

function ranking(entries) {
  const fixed = (value, digits) => (value === null ? "" : value.toFixed(digits).replace(/^-(?=[0.]*$)/, ""));
  const row = ([name, own, forecast], position) => [
    `${position + 1}.\u00a0${name}`,
    fixed(own.score, 3),
    position > 0 && [fixed(own.difference, 3), !own.difference_interval.includes(null) && small(own.difference_interval.map((end) => fixed(end, 3)).join(" to "))],
    position ? (own.tied ? "tied" : "worse") : "first",
    fixed(forecast.mdpe, 0),
    fixed(forecast.mdape, 0),
    VERDICTS[forecast.adequate],
  ];
  const titles = ["Model", "Score", "Difference", "Standing", "MDPE\u00a0%", "MDAPE\u00a0%", "Adequate"];
  return html(
    "table",
    {},
    html("thead", {}, html("tr", {}, titles.map((title) => html("th", { scope: "col" }, title)))),
    html("tbody", {}, entries.map((each, position) => html("tr", {}, row(each, position).map((cell) => html("td", {}, cell))))),
  );
}
