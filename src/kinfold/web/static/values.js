// Numbers and times as people type and read them.

const DECIMAL = /^-?(\d+([.,]\d+)?|[.,]\d+)(e-?\d+)?$/;
// One and a quarter in some countries, and a thousand times that in others.
const DOUBTFUL = /^-?[1-9]\d{0,2}[.,]\d{3}$/;

export function parseNumber(text) {
  if (!DECIMAL.test(text)) throw new Error(`“${text}” is not a number.`);
  if (DOUBTFUL.test(text)) {
    const [whole, decimal] = [text.replace(/[.,]/, ""), `${text}0`];
    throw new Error(`“${text}” can be read in two ways. Write ${whole}, or ${decimal} for a decimal.`);
  }
  return Number(text.replace(",", "."));
}

export function parseList(text) {
  if (/\d,\d/.test(text)) throw new Error("Separate the values with spaces, and write decimals with a point.");
  if (/(^|\s)0\d/.test(text)) throw new Error("Write thousands without a space.");
  return text.split(/[\s,;]+/).filter(Boolean).map(parseNumber);
}

// The text that parseNumber reads back.
export function written(value) {
  if (typeof value !== "number") return value ?? "";
  const text = String(Number(value.toPrecision(14)));
  return DOUBTFUL.test(text) ? `${text}0` : text;
}

// A time field cannot show the offset that settles a repeated hour, so that is kept beside it.
export function setValue(control, value) {
  if (control.type === "checkbox") {
    control.checked = Boolean(value);
  } else if (control.type === "datetime-local") {
    control.value = (value ?? "").replace(/[-+]\d\d:\d\d$/, "");
    control.dataset.exact = value ?? "";
    control.dataset.shown = control.value;
  } else if (control.tagName === "SELECT") {
    const text = String(value ?? "");
    if (![...control.options].some((option) => option.value === text)) control.add(new Option(text));
    control.value = text;
  } else {
    control.value = Array.isArray(value) ? value.map(written).join(" ") : written(value);
  }
}

export function timeOf(control) {
  if (control.validity.badInput) throw new Error("Complete the date and the time.");
  return control.value === control.dataset.shown ? control.dataset.exact : control.value;
}

export const figure = (value, digits = 3) =>
  value === null ? "unbounded" : String(Math.abs(value) < 10 ** digits ? Number(value.toPrecision(digits)) : Math.round(value));

// Never rounded to a certainty.
export const percent = (share) => (share < 0.005 ? "<1%" : share > 0.995 ? ">99%" : `${Math.round(100 * share)}%`);

export const span = (hours) => (hours < 99.5 ? `${figure(hours)} h` : `${figure(hours / 24)} days`);

export const unitText = (unit) => (unit ?? "").replace(/\bu(?=mol|g)/, "µ").replace("*", "·");

export const DAY = { weekday: "short", day: "numeric", month: "short" };
export const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

export function dated(milliseconds, timeZone, parts = { ...DAY, year: "numeric", ...CLOCK }) {
  const minute = Math.round(milliseconds / 60e3) * 60e3;
  return new Intl.DateTimeFormat("en-GB", { ...parts, timeZone }).format(minute).replace(/^(\w{3}),/, "$1");
}
