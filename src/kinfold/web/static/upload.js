// The dialog that has kinfold read a table.
import { $ } from "./dom.js";
import { chosenModel, field } from "./form.js";
import { Refusal, call, clearProblems, showProblems } from "./requests.js";
import { timeOf, unitText } from "./values.js";

// The query that says how to read a form's file.
export function reading(form, megabytes, lists = []) {
  const { file: { files: [file] }, model_units } = form.elements;
  if (!file || file.size > megabytes * 1e6) throw new Refusal([{ field: "file", message: `Choose a file of up to ${megabytes} MB.` }]);
  const format = /\.(xlsx|xls|ods)$/i.exec(file.name)?.[1].toLowerCase() ?? "text";
  const query = new URLSearchParams({ format, model_units: model_units.checked });
  for (const name of ["units", "levels", "columns", ...lists]) {
    // Messages spell entries as options, and are pasted as they stand.
    const entries = form.elements[name].value.split(/;|(?:^|\s)--[a-z]+\s/);
    for (const entry of entries) if (entry.trim()) query.append(name, entry.trim());
  }
  return query;
}

export function setUpUpload(take) {
  const [dialog, form, problems] = [$("#table"), $("#table-form"), $("#table-problems")];
  const control = (name) => $(`[name=${name}]`, form);
  // Counts openings and edits, so that the answer to an earlier file or unit fills nothing.
  let opening = 0;
  form.addEventListener("input", () => (opening += 1));

  $("#upload").addEventListener("click", () => {
    const { units, covariates } = chosenModel();
    const pairs = [...Object.entries(units), ...covariates.filter((each) => each.unit).map((each) => [each.name, each.unit])];
    $("#model-units").textContent = `the model's: ${pairs.map(([name, unit]) => `${name} ${unitText(unit)}`).join(", ")}`;
    opening += 1;
    form.reset();
    clearProblems(form, problems);
    dialog.showModal();
  });

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const [file] = control("file").files;
    const asked = opening;
    try {
      const query = reading(form, 1);
      query.set("model", chosenModel().name);
      query.set("zone", field("zone").value);
      const optional = { subject: control("subject").value.trim(), start: timeOf(control("start")) };
      for (const [name, value] of Object.entries(optional)) if (value) query.set(name, value);
      const table = await call(`tables?${query}`, file);
      // Once the dialog has been closed, the form may be another patient's.
      if (!dialog.open || asked !== opening) return;
      dialog.close();
      take(table, file.name);
    } catch (error) {
      if (asked === opening) showProblems(form, problems, error);
    }
  });
}
