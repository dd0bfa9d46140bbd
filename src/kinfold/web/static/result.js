// A recommendation on the screen: guards, verdict, what to do next, the curve, and the regimens.
import { chart } from "./chart.js";
import { $$, box, bullets, button, html, note, replace, small, strong } from "./dom.js";
import { MEASURES } from "./form.js";
import { call } from "./requests.js";
import { CLOCK, DAY, dated, figure, percent, span, unitText } from "./values.js";

export const adviceTime = ({ result, view }) => Date.parse(view.start) + Object.values(result.subjects)[0].at * view.hours * 3600e3;

export function showAdvice(place, record, banner) {
  const { case: given, result, view } = record;
  const [advice] = Object.values(result.subjects);
  const words = wordsFor(record, advice);
  const curve = html("figure", { id: "curve" });
  const failure = html("div", { role: "alert" });
  const report = `recommendations/${record.id}/report`;
  const print = () => call(report).then(() => curve.isConnected && printed(`/api/${report}`), (error) => replace(failure, box("bad", error.message)));
  const draw = drawer(curve, record, advice, words);
  replace(
    place,
    banner,
    html(
      "div",
      { class: "heading" },
      html("h2", {}, `${given.name} `, small(`Advice for ${dated(adviceTime(record), given.zone)} · ${given.model} · no. ${record.id}`)),
      button(print, "Print report"),
    ),
    failure,
    view.objections.length > 0 && box("bad guards", strong("Why there is no recommendation"), bullets(view.objections)),
    view.cautions.length > 0 && box("caution guards", strong("Read first"), bullets(view.cautions)),
    verdict(record, advice, words),
    facts(advice, words),
    curve,
    html("h3", {}, "Regimens at steady state ", small("choose one to see its curve")),
    html("div", { class: "scroll" }, regimens(record, advice, words, draw)),
    note("Chance that every target is met, that one is missed from below, and that one is exceeded. Exposures are medians with 95% intervals."),
    note(`Covariates used: ${Object.entries(advice.covariates).map(words.covariate).join(", ") || "none"}. Times are in ${given.zone}. kinfold ${record.version}.`),
  );
  draw(null);
  place.focus({ preventScroll: true });
  place.scrollIntoView({ block: "start" });
}

function wordsFor({ case: given, result, view }, advice) {
  const amountUnit = unitText(result.units.amount[advice.into]);
  const moment = (time) => Date.parse(view.start) + time * view.hours * 3600e3;
  const amount = (value) => `${figure(value, 6)} ${amountUnit}`;
  const length = (time) => span(time * view.hours);
  const target = ([measure, { low, high }]) => {
    const range = low === null ? `at most ${high}` : high === null ? `at least ${low}` : `${low} to ${high}`;
    return `${MEASURES[measure].replace(/^[TP]/, (letter) => letter.toLowerCase())} ${range} ${unitText(result.units[measure])}`;
  };
  return {
    amountUnit,
    moment,
    amount,
    length,
    unit: unitText(result.units.trough),
    targets: Object.entries(result.targets).map(target).join(" and "),
    when: (time) => dated(moment(time), given.zone, { ...DAY, ...CLOCK }),
    regimen: (each) => `${amount(each.amount)} ${each.interval ? `every ${length(each.interval)}` : "once"}`,
    spread: ({ median, lower, upper }) => `${figure(median)} (${figure(lower)} to ${figure(upper)})`,
    covariate: ([name, { value, unit, age, table_value, table_unit }]) => {
      const entered = table_unit ? `${figure(table_value, 4)} ${unitText(table_unit)} = ` : "";
      return typeof value === "string" ? `${name} ${value}` : `${name} ${entered}${figure(value, 4)} ${unitText(unit)}${age && name.toUpperCase() !== "AGE" ? ` (${length(age)} old)` : ""}`;
    },
  };
}

function verdict({ view }, advice, words) {
  const { best, levels } = advice;
  const basis = levels ? `from ${levels} level${levels > 1 ? "s" : ""}` : "from the population alone, with no level yet";
  if (!advice.recommended) {
    const excess = advice.guards.some(({ kind }) => kind === "excess") && strong("The present regimen is probably too high. ");
    return box("bad verdict", html("h3", {}, view.headline), html("p", {}, excess, `The target was ${words.targets}. The figures below are not advice.`));
  }
  const route = advice.infusion
    ? `Each dose infused${view.model.published ? "" : ` into ${advice.into}`} over ${words.length(advice.infusion)}.`
    : view.model.published ? "Each dose as a bolus." : `Each dose into ${advice.into}${advice.infusion === 0 ? ", not infused" : ""}.`;
  return box(
    `${advice.extrapolated ? "caution" : "good"} verdict`,
    small(advice.extrapolated ? "Recommended by extrapolation" : "Recommended"),
    html("h3", {}, view.headline),
    html(
      "p",
      {},
      `${route} `,
      strong(`${percent(best.probability)} chance`),
      ` of ${words.targets} at steady state; ${percent(best.below)} below, ${percent(best.above)} above. Estimated ${basis}.`,
    ),
  );
}

function facts({ next_dose: dose, next_sample: sample, current }, words) {
  const fact = (id, title, main, ...more) =>
    html("div", { id }, html("dt", {}, title), html("dd", {}, strong(main), more.filter(Boolean).map(small)));
  return html(
    "dl",
    {},
    dose && fact(
      "next-dose",
      "Next dose",
      [words.amount(dose.amount), html("br"), words.when(dose.time)],
      dose.wait ? `${words.length(dose.wait)} after the time of the advice.` : "Due at the time of the advice.",
      dose.held > 0 && `Held for ${words.length(dose.held)} while the level falls.`,
      dose.loading && "This one dose is larger, as the level is low.",
      dose.time_to_steady_state && `Troughs near steady state ${words.length(dose.time_to_steady_state)} later.`,
    ),
    sample && fact("next-sample", "Next sample", words.when(sample.time), `${sample.when[0].toUpperCase()}${sample.when.slice(1)}.`),
    current && fact(
      "current",
      "Regimen so far",
      words.regimen(current),
      `Last dose: ${words.when(current.last_dose)}.`,
      `${current.basis[0].toUpperCase()}${current.basis.slice(1)}.`,
      current.probability !== null && `${percent(current.probability)} on target, ${percent(current.below)} below, ${percent(current.above)} above.`,
      `Level at the time of the advice: ${words.spread(current.concentration)} ${words.unit}.`,
    ),
  );
}

const isBest = ({ best }, each) => each.amount === best.amount && each.interval === best.interval;

// Gives the function that shows the curve under a position in `regimens`, or under the advice for null.
function drawer(curve, { id, case: given, result }, advice, words) {
  const limits = ["trough", "peak"].flatMap((measure) =>
    Object.values(result.targets[measure] ?? {}).filter((value) => value));
  let latest;
  return async (position) => {
    const regimen = advice.regimens[position];
    const chosen = advice.recommended && (!regimen || isBest(advice, regimen));
    const title = chosen
      ? `With ${words.regimen(advice.best)}, as recommended`
      : regimen ? `With ${words.regimen(regimen)}: for comparison, not recommended` : "If no further dose is given";
    const asked = (latest = call(`recommendations/${id}/course${regimen && !chosen ? `?regimen=${position}` : ""}`));
    const options = { ...words, width: Math.max(curve.clientWidth, 480), zone: given.zone, limits };
    const drawn = await asked.then((course) => chart(course, options), (error) => box("caution", error.message));
    if (asked === latest) replace(curve, html("figcaption", { "aria-live": "polite" }, html("h3", {}, title)), drawn);
  };
}

function regimens({ result }, advice, words, draw) {
  const measures = Object.keys(MEASURES);
  const exposure = ({ median, lower, upper }) =>
    median === null ? "no steady state" : [figure(median), small(`${figure(lower)}–${figure(upper)}`)];
  const row = ([position, each]) => {
    const recommended = advice.recommended && isBest(advice, each);
    const name = html("button", { type: "button", "aria-pressed": String(recommended) }, words.regimen(each), recommended && " ✓");
    const shares = [each.below, each.probability, each.above].map((share) => {
      const part = html("span");
      part.style.width = `${100 * share}%`;
      return part;
    });
    const click = () => {
      for (const other of $$("button", name.closest("table"))) other.ariaPressed = String(other === name);
      draw(position);
    };
    const bar = html("div", { class: "shares", "aria-hidden": true }, shares);
    const cells = [name, strong(percent(each.probability)), percent(each.below), percent(each.above), bar];
    return html("tr", { click }, [...cells, ...measures.map((measure) => exposure(each.exposure[measure]))].map((cell) => html("td", {}, cell)));
  };
  const ranked = [...advice.regimens.entries()].sort(
    ([, a], [, b]) => isBest(advice, b) - isBest(advice, a) || b.probability - a.probability || a.daily - b.daily,
  );
  const exposures = measures.map((measure) => [MEASURES[measure].replace(" h", "\u00a0h"), html("br"), small(unitText(result.units[measure]))]);
  const titles = ["Regimen", "On target", "Below", "Above", "", ...exposures];
  return html("table", {}, html("thead", {}, html("tr", {}, titles.map((title) => html("th", { scope: "col" }, title)))), html("tbody", {}, ranked.map(row)));
}

function printed(address) {
  for (const earlier of $$("iframe")) earlier.remove();
  document.body.append(html("iframe", { src: address, title: "Report", load: ({ target }) => target.contentWindow.print() }));
}
