// Requests to the daemon, and the two forms that make them: the state browser and the query box.

import { Digits, byId, html, quiet, show, table } from "./view.js";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function ask(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(30_000), ...options });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, error ?? `The daemon answered ${response.status}`);
}

/** Marks each string and number before parsing, so that numbers keep their digits and keys their order. */
function parseExactly(json) {
  const token = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;
  return JSON.parse(json.replace(token, (text) => (text[0] === '"' ? `"s${text.slice(1)}` : `"n${text}"`)));
}

function toJson(value) {
  if (typeof value === "string") return value[0] === "n" ? value.slice(1) : JSON.stringify(value.slice(1));
  if (Array.isArray(value)) return `[${value.map(toJson)}]`;
  if (value && typeof value === "object") return `{${Object.entries(value).map((pair) => pair.map(toJson).join(":"))}}`;
  return String(value);
}

function toCell(value) {
  if (typeof value === "string") return value[0] === "n" ? new Digits(value.slice(1)) : value.slice(1);
  return value === null ? null : toJson(value);
}

/** Gives a function that shows an answer or its error, unless a later one was asked for meanwhile. */
function answering(target, answer) {
  let latest = 0;
  return async () => {
    const turn = ++latest;
    const parts = await answer().catch((error) => [html("p", { class: "bad" }, error.message)]);
    if (turn === latest) show(target, ...parts);
  };
}

function offer(select, choices) {
  select.replaceChildren(...choices.map(({ name }) => html("option", {}, name)));
  select.form.hidden = choices.length === 0;
}

/** Gives a function that looks the same rows up again. */
export function browseStates(states) {
  const select = byId("state");
  let key = [];
  const refresh = answering(byId("state-rows"), async () => {
    const state = states[select.selectedIndex];
    if (!state) return [quiet("This topology has no state that can be looked up.")];
    const response = await ask(`v1/state/${encodeURIComponent(state.name)}?${new URLSearchParams(key)}`);
    const { stxid, srows, struncated } = parseExactly(await response.text());
    const count = `${struncated ? "The first " : ""}${srows.length} ${srows.length === 1 ? "row" : "rows"}`;
    const rows = srows.map((row) => Object.values(row).map(toCell));
    return [rows.length > 0 && table(state.fields, rows), quiet(`${count}, as of batch ${toCell(stxid)}.`)];
  });
  const choose = () => {
    const field = (name) => html("input", { placeholder: name, "aria-label": name });
    byId("state-key").replaceChildren(...(states[select.selectedIndex]?.key ?? []).map(field));
    key = [];
    refresh();
  };
  offer(select, states);
  select.onchange = choose;
  select.form.onsubmit = (event) => {
    event.preventDefault();
    key = [...byId("state-key").children].filter(({ value }) => value).map((input) => [input.placeholder, input.value]);
    refresh();
  };
  choose();
  return refresh;
}

export function offerQueries(queries) {
  const select = byId("query");
  const run = answering(byId("query-rows"), async () => {
    const query = queries[select.selectedIndex];
    const response = await ask(`drpc/${encodeURIComponent(query.name)}`, { method: "POST", body: byId("args").value });
    const rows = parseExactly(await response.text());
    const shown = rows.slice(0, 1000).map((row) => row.map(toCell));
    return [table(query.fields, shown), rows.length > shown.length && quiet(`The first 1000 of ${rows.length} rows.`)];
  });
  offer(select, queries);
  select.form.onsubmit = (event) => {
    event.preventDefault();
    run();
  };
  show(byId("query-rows"), queries.length === 0 && quiet("This topology has no queries."));
}
