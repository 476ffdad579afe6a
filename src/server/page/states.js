// The state browser: a page of one state's rows, which is read again each second.

import { Panel, askForRows } from "./requests.js";
import { asOf, tableOfValues } from "./table.js";
import { byId, counted, html, offer, quiet } from "./view.js";

const PAGE_ROWS = 100;

const select = byId("state");
const panel = new Panel(byId("state-rows"));
let states = [];
/** The key's first fields as they were last looked up: each a name and what was typed. */
let key = [];
/** Where each page up to the one shown starts. The first has no entry. */
let bookmarks = [];
let next = null;
let pendingReads = 0;

/** Text in double quotes is read as in JSON, which is how a table shows an empty key or one with a space at its edge. */
function keyText(typed) {
  if (!typed.startsWith('"')) return typed;
  try {
    return JSON.parse(typed);
  } catch {
    throw new Error('A key that starts with a double quote is written as in JSON, such as "" or " a" or "\\"a".');
  }
}

async function readPage(signal) {
  const state = states[select.selectedIndex];
  if (!state) return [quiet("This topology has no state that can be looked up.")];
  const fields = key.map(([name, typed]) => [name, keyText(typed)]);
  const parameters = new URLSearchParams([...fields, ["_limit", PAGE_ROWS], ["_after", bookmarks.at(-1) ?? ""]]);
  const answer = await askForRows(`v1/state/${encodeURIComponent(state.name)}?${parameters}`, { signal });
  setNext(answer.next);
  const page = next || bookmarks.length > 0 ? ` on page ${bookmarks.length + 1}` : "";
  const count = answer.rows.length === 0 ? "No rows" : counted(answer.rows.length, "row");
  return [tableOfValues(state.fields, answer.rows), quiet(`${count}${page}${asOf(answer)}.`)];
}

function setNext(bookmark) {
  next = bookmark;
  // A disabled button would lose the keyboard's focus.
  byId("previous-page").ariaDisabled = bookmarks.length === 0;
  byId("next-page").ariaDisabled = !next;
}

async function read() {
  pendingReads++;
  await panel.update(readPage);
  pendingReads--;
}

function turnTo(pages) {
  bookmarks = pages;
  setNext(null);
  panel.set(quiet("Reading…"));
  read();
}

function choose() {
  const hint = 'Type "" for the empty text, and \\N for null';
  const field = (name) => html("input", { placeholder: name, "aria-label": name, title: hint });
  byId("state-key").replaceChildren(...(states[select.selectedIndex]?.key ?? []).map(field));
  key = [];
  turnTo([]);
}

export function offerStates(offered) {
  const chosen = () => JSON.stringify(states[select.selectedIndex] ?? null);
  const before = states.length > 0 && chosen();
  states = offered;
  offer(select, states);
  if (chosen() !== before) choose();
}

/** A read may wait for another daemon, so none starts while one is under way. */
export function refreshState() {
  if (pendingReads === 0) read();
}

select.onchange = choose;
select.form.onsubmit = (event) => {
  event.preventDefault();
  key = [...byId("state-key").children].filter(({ value }) => value).map((input) => [input.placeholder, input.value]);
  turnTo([]);
};
byId("previous-page").onclick = () => {
  if (bookmarks.length > 0) turnTo(bookmarks.slice(0, -1));
};
byId("next-page").onclick = () => {
  if (next) turnTo([...bookmarks, next]);
};
