// The form for the topology's DRPC queries.

import { Panel, askForRows } from "./requests.js";
import { answerTable } from "./table.js";
import { byId, offer, quiet } from "./view.js";

const select = byId("query");
const panel = new Panel(byId("query-rows"));

export function offerQueries(queries) {
  const before = select.value;
  offer(select, queries);
  if (queries.length === 0) panel.set(quiet("This topology has no queries."));
  else if (select.value !== before) panel.set();
}

select.onchange = () => panel.set();
select.form.onsubmit = (event) => {
  event.preventDefault();
  const path = `drpc/${encodeURIComponent(select.value)}?columns=true`;
  panel.set(quiet("Asking…"));
  panel.update(async (signal) => answerTable(await askForRows(path, { method: "POST", body: byId("args").value, signal })));
};
