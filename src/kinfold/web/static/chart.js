// The patient's curve and band over the population's, with levels and doses.
import { html, svg } from "./dom.js";
import { CLOCK, DAY, dated, figure } from "./values.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [320, 42, 10, 22, 52];
const HOUR = 3600e3;
const TICK_HOURS = [1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 672, 1344, 2688, 8736];

// `moment` turns the model's time into milliseconds. `limits` are the ends of targets for the level.
export function chart(course, { width, moment, zone, unit, amountUnit, limits }) {
  const { time, patient, population } = course;
  const [start, end, floor] = [moment(time[0]), moment(time.at(-1)), HEIGHT - BOTTOM];
  const highest = 1.08 * Math.max(...patient.upper, ...population.median, ...course.levels, ...limits) || 1;
  const across = (at) => LEFT + ((at - start) / (end - start)) * (width - LEFT - RIGHT);
  const x = (value) => across(moment(value));
  // Where peaks dwarf the troughs that matter, those would be lost at the foot of a linear axis.
  const marked = Math.min(...course.levels, ...limits);
  const lowest = marked < highest / 15 ? 10 ** Math.floor(Math.log10(marked / 2)) : 0;
  const share = (value) => (lowest ? Math.log(Math.max(value, lowest / 10) / lowest) / Math.log(highest / lowest) : value / highest);
  const y = (value) => floor - share(value) * (floor - TOP);
  const points = (values) => values.map((value, k) => `${x(time[k]).toFixed(1)},${y(value ?? 2 * highest).toFixed(1)}`);
  const curves = (name, { median, lower, upper }) => [
    svg("polygon", { class: `${name}-band`, points: [...points(upper), ...points(lower).reverse()].join(" ") }),
    svg("polyline", { class: `${name}-line`, points: points(median).join(" ") }),
  ];
  const horizontal = (kind, value) => svg("line", { class: kind, x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) });
  const text = (left, top, anchor, words) => svg("text", { x: left, y: top, "text-anchor": anchor }, words);
  const titled = (mark, words, at) => (mark.append(svg("title", {}, `${words}, ${dated(moment(at), zone)}`)), mark);

  const plot = svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": "Concentration over time, for this patient and for the population" },
    svg("clipPath", { id: "frame" }, svg("rect", { x: LEFT, y: TOP, width: width - LEFT - RIGHT, height: floor - TOP })),
    (lowest ? logTicks(lowest, highest) : valueTicks(highest)).map((value) => [horizontal("rule", value), text(LEFT - 6, y(value) + 4, "end", figure(value))]),
    timeTicks(start, end, zone, width / 85).map((at) => [
      svg("line", { class: "rule", x1: across(at), x2: across(at), y1: TOP, y2: floor + 16 }),
      across(at) < width - 30 && [
        text(across(at), floor + 29, "middle", dated(at, zone, DAY)),
        text(across(at), floor + 42, "middle", dated(at, zone, end - start < 480 * HOUR ? CLOCK : { year: "numeric" })),
      ],
    ]),
    text(0, 11, "start", lowest ? `${unit}, log scale` : unit),
    svg("g", { "clip-path": "url(#frame)" }, curves("population", population), curves("patient", patient)),
    limits.map((value) => horizontal("limit", value)),
    svg("line", { class: "now", x1: x(course.now), x2: x(course.now), y1: TOP - 6, y2: floor }),
    text(Math.max(x(course.now), LEFT + (lowest ? 100 : 45)), 11, "middle", "time of advice"),
    course.dose_times.map((at, k) =>
      titled(doseMark(x(at), floor + 9, k < course.given), `${figure(course.dose_amounts[k], 6)} ${amountUnit}`, at)),
    course.level_times.map((at, k) =>
      titled(levelMark(x(at), y(course.levels[k]), course.censoring[k]), `${course.censoring[k] ? "below " : ""}${figure(course.levels[k], 6)} ${unit}`, at)),
  );
  return [plot, legend(course, limits)];
}

const doseMark = (x, y, given) => svg("path", { class: given ? "given" : "proposed", d: `M${x},${y - 4}l4,8h-8z` });
const levelMark = (x, y, censored) =>
  censored ? svg("path", { class: "level", d: `M${x},${y + 7}l7,-11h-14z` }) : svg("circle", { class: "level", cx: x, cy: y, r: 5.5 });

function legend(course, limits) {
  const entry = (words, ...marks) => html("span", {}, svg("svg", { viewBox: "0 0 22 12", "aria-hidden": true }, marks), words);
  const band = (name) => [svg("rect", { class: `${name}-band`, width: 22, height: 12 }), svg("path", { class: `${name}-line`, d: "M0,6h22" })];
  return html(
    "p",
    { class: "legend note" },
    entry("this patient: median, 95% band", band("patient")),
    entry("population, before any level", band("population")),
    limits.length > 0 && entry(`ends of the target: ${limits.join(", ")}`, svg("path", { class: "limit", d: "M0,6h22" })),
    course.censoring.includes(0) && entry("level", levelMark(11, 6, false)),
    course.censoring.includes(1) && entry("below limit", levelMark(11, 4, true)),
    course.given > 0 && entry("dose given", doseMark(11, 6, true)),
    course.given < course.dose_times.length && entry("dose to come", doseMark(11, 6, false)),
  );
}

function valueTicks(highest) {
  const decade = 10 ** Math.floor(Math.log10(highest / 6));
  const step = decade * [1, 2, 5, 10].find((factor) => highest / (factor * decade) <= 6);
  return Array.from({ length: Math.floor(highest / step) + 1 }, (_, k) => k * step);
}

function logTicks(lowest, highest) {
  const decades = Array.from({ length: Math.ceil(Math.log10(highest / lowest)) }, (_, k) => lowest * 10 ** k);
  return decades.flatMap((each) => (decades.length > 4 ? [each] : [each, 3 * each])).filter((each) => each <= highest);
}

// Counted from midnight on the ward's clock.
function timeTicks(start, end, zone, most) {
  const step = HOUR * (TICK_HOURS.find((hours) => (end - start) / HOUR / hours <= most) ?? 87360);
  const sinceMidnight = (at) => dated(at, zone, CLOCK).split(":").reduce((hours, minutes) => (Number(hours) + minutes / 60) * HOUR);
  const ticks = [];
  for (let at = Math.round(start / 60e3) * 60e3 - sinceMidnight(start); at <= end; at += step) {
    // After a change of the clocks, a whole day no longer ends at midnight.
    const drift = step < 24 * HOUR ? 0 : ((sinceMidnight(at) + 12 * HOUR) % (24 * HOUR)) - 12 * HOUR;
    if (at - drift >= start) ticks.push(at - drift);
  }
  return ticks;
}
