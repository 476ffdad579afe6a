// Tables, and how a value looks in one.

import { Digits, counted, html, quiet } from "./view.js";

/** A longer text wraps. A timestamp is shorter. */
const ONE_LINE = 28;
const MAX_ROWS = 1000;
/** Characters that show as nothing or as a plain space. The joiners belong to emoji and to some scripts. */
const UNSEEN = /(?![ \u200c\u200d])[\p{Cc}\p{Cf}\p{Z}]/gu;

export function table(columns, rows) {
  const aligned = columns.map((_, index) => (rows.some((row) => row[index] instanceof Digits) ? { class: "number" } : {}));
  const head = html("tr", {}, columns.map((name, index) => html("th", aligned[index], name)));
  const body = rows.map((row) => html("tr", {}, row.map((cell, index) => html("td", aligned[index], cell))));
  return html("div", { class: "scroll rows" }, html("table", {}, html("thead", {}, head), html("tbody", {}, body)));
}

/** A text that the eye would take for another is written as in JSON. */
export function visible(text) {
  if (!/^$|^[ "\u200c\u200d]| $/.test(text) && text.search(UNSEEN) < 0) return text;
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(UNSEEN, (character) => character.split("").map(escape).join(""));
}

function cell(value) {
  if (value === null) return html("i", { class: "quiet" }, "null");
  if (value instanceof Digits) return value;
  const text = visible(value);
  return html("div", { class: text.length > ONE_LINE ? "text long" : "text" }, text);
}

export const tableOfValues = (columns, rows) => table(columns, rows.map((row) => row.map(cell)));

/** The words after a count of rows. A query that reads no shard has no batch. */
export function asOf({ txid, txids }) {
  const batches = Object.entries(txids ?? {}).map(([shard, txid]) => `${txid} of shard ${shard}`);
  if (batches.length > 0) return `, as of batch ${batches.join(", ")}`;
  return txid == null ? "" : `, as of batch ${txid}`;
}

/** A query's rows, with a line that counts them. */
export function answerTable(answer) {
  const { columns, rows } = answer;
  const count = rows.length === 0 ? "No rows" : counted(rows.length, "row");
  const rest = rows.length > MAX_ROWS ? ` The table shows the first ${counted(MAX_ROWS, "row")}.` : "";
  return [tableOfValues(columns, rows.slice(0, MAX_ROWS)), quiet(`${count}${asOf(answer)}.${rest}`)];
}
