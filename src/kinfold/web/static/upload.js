// The dialog that has kinfold read a table.
import { $ } from "./dom.js";
import { chosenModel, field } from "./form.js";
import { Refusal, call, clearProblems, showProblems } from "./requests.js";
import { timeOf, unitText } from "./values.js";

const MOST_BYTES = 1_000_000;

export function setUpUpload(take) {
  const [dialog, form, problems] = [$("#table"), $("#table-form"), $("#table-problems")];
  const control = (name) => $(`[name=${name}]`, form);
  let opening = 0;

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
      if (!file || file.size > MOST_BYTES) throw new Refusal([{ field: "file", message: "Choose a file of up to 1 MB." }]);
      const query = new URLSearchParams({
        model: chosenModel().name,
        zone: field("zone").value,
        format: /\.(xlsx|xls|ods)$/i.exec(file.name)?.[1].toLowerCase() ?? "text",
        model_units: control("model_units").checked,
      });
      for (const name of ["units", "levels", "columns"]) {
        for (const entry of control(name).value.split(";")) if (entry.trim()) query.append(name, entry.trim());
      }
      const optional = { subject: control("subject").value.trim(), start: timeOf(control("start")) };
      for (const [name, value] of Object.entries(optional)) if (value) query.set(name, value);
      const table = await call(`tables?${query}`, file);
      // Once the dialog has been closed, the form may be another patient's.
      if (!dialog.open || asked !== opening) return;
      dialog.close();
      take(table, file.name);
    } catch (error) {
      showProblems(form, problems, error);
    }
  });
}
