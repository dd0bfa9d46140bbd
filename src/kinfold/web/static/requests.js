// Calls to kinfold, and the showing of what it refuses.
import { $, $$, box, button, html, replace } from "./dom.js";
import { setValue } from "./values.js";

export class Refusal extends Error {
  constructor(problems) {
    super(problems[0].message);
    this.problems = problems;
  }
}

export async function call(path, body, signal) {
  const isFile = body instanceof Blob;
  // A browser will not read a file that was saved again after it was chosen.
  if (isFile) body = await body.arrayBuffer().catch(() => {
    throw new Refusal([{ field: "file", message: "The file has changed or moved since it was chosen. Choose it again." }]);
  });
  const sent = body && {
    method: "POST",
    signal,
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  };
  const response = await fetch(`/api/${path}`, sent).catch(() => {
    throw new Refusal([{ message: "kinfold does not answer. Check that kinfold serve is still running." }]);
  });
  if (!response.ok) throw new Refusal((await response.json()).problems);
  return response.headers.get("Content-Type").includes("json") ? response.json() : response.text();
}

export function clearProblems(form, summary) {
  for (const each of $$(".problem", form)) each.remove();
  for (const each of $$("[aria-invalid]", form)) unmark(each);
  replace(summary);
}

export function clearProblemOf(control) {
  document.getElementById(control.getAttribute("aria-errormessage"))?.remove();
  unmark(control);
}

// Each problem goes beside its field, and the first such field gets the focus. The rest go in the summary.
export function showProblems(form, summary, error) {
  clearProblems(form, summary);
  (error.problems ?? [error]).forEach(({ message, field, choices = {} }, count) => {
    const control = controlOf(form, field);
    if (!control) return summary.append(box("bad lines", message));
    const choose = (value) => () => {
      setValue(control, value);
      control.dispatchEvent(new Event("input", { bubbles: true }));
      form.requestSubmit();
    };
    const id = `${form.getAttribute("id")}-problem-${count}`;
    const options = Object.entries(choices).map(([label, value]) => button(choose(value), label));
    const beside = control.closest(".row") ?? control.closest(".grid > *") ?? control.closest("label") ?? control;
    const problem = html("p", { class: "problem", id, role: "alert" }, message, options);
    if (beside.matches("label")) beside.insertAdjacentElement(beside.closest(".grid") ? "beforeend" : "afterend", problem);
    else beside.append(problem);
    control.closest("details")?.setAttribute("open", "");
    control.setAttribute("aria-invalid", "true");
    control.setAttribute("aria-errormessage", id);
  });
  const first = $("[aria-invalid]", form) ?? summary;
  (first.matches("input, select") ? first : $("input", first))?.focus({ preventScroll: true });
  first.scrollIntoView({ block: "center" });
}

// The nearest thing that the form has to a path such as doses.2.time.
export function controlOf(form, field) {
  for (const parts = field?.split(".") ?? []; parts.length; parts.pop()) {
    const name = CSS.escape(parts.join("."));
    const found = $(`[name="${name}"]:not([type=hidden]), [data-name="${name}"]`, form);
    if (found) return found;
  }
  return null;
}

function unmark(control) {
  control.removeAttribute("aria-invalid");
  control.removeAttribute("aria-errormessage");
}
