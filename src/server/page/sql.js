// The SQL box: a query's answer as a table, a chart or a CSV file.

import { Panel, ask, askForRows } from "./requests.js";
import { seriesCharts } from "./series.js";
import { answerTable } from "./table.js";
import { byId, html, quiet, show } from "./view.js";

const editor = byId("sql");
const rows = new Panel(byId("sql-rows"));
const saving = new Panel(byId("sql-saving"));

const quoted = (name) => (/^[a-z_][a-z\d_]*$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`);

/** An empty box asks the query that it suggests. */
function request(signal) {
  editor.value ||= editor.placeholder;
  return { method: "POST", body: JSON.stringify({ sql: editor.value }), signal };
}

async function run(signal) {
  const answer = await askForRows("v1/sql", request(signal));
  return [...seriesCharts(answer), ...answerTable(answer)];
}

/** The daemon writes the file, so that it has every row, and no text in it that a spreadsheet would run. */
async function save(signal) {
  const response = await ask("v1/sql?format=csv", request(signal));
  const [, name] = response.headers.get("Content-Disposition").match(/filename="(.*)"/);
  const address = URL.createObjectURL(await response.blob());
  html("a", { href: address, download: name }).click();
  URL.revokeObjectURL(address);
  return [quiet(`Saved as ${name}.`)];
}

export function offerTables(tables) {
  editor.placeholder = tables.length > 0 ? `SELECT * FROM ${quoted(tables[0].name)} LIMIT 10` : "SELECT now()";
  const item = ({ name, fields }) => html("li", {}, html("b", {}, quoted(name)), ` (${fields.map(quoted).join(", ")})`);
  show(byId("tables"), tables.map(item));
}

editor.form.onsubmit = (event) => {
  event.preventDefault();
  saving.set();
  rows.set(quiet("Running…"));
  rows.update(run);
};
editor.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) editor.form.requestSubmit();
};
byId("sql-csv").onclick = () => {
  saving.set(quiet("Writing the file…"));
  saving.update(save);
};
