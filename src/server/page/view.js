// Elements, tables and numbers. Every text goes in as a text node, so nothing that a record holds becomes markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const quiet = (text) => html("p", { class: "quiet" }, text);

/** Leaves a part alone while it is the same or has the selection, so that its text can be copied. */
export function show(parent, ...children) {
  const next = html("div", {}, ...children);
  const selection = getSelection();
  if (next.innerHTML === parent.innerHTML || (!selection.isCollapsed && parent.contains(selection.anchorNode))) return;
  const { scrollTop = 0, scrollLeft = 0 } = parent.querySelector(".scroll") ?? {};
  parent.replaceChildren(...next.childNodes);
  parent.querySelector(".scroll")?.scrollTo(scrollLeft, scrollTop);
}

/** A number as the daemon wrote it. A float would lose a decimal's digits. */
export class Digits extends String {}

export function table(columns, rows) {
  const align = (index) => (rows.some((row) => row[index] instanceof Digits) ? { class: "number" } : {});
  const aligned = columns.map((_, index) => align(index));
  const cell = (value, index) =>
    html("td", aligned[index], value === null ? html("i", { class: "quiet" }, "null") : value);
  const head = html("tr", {}, columns.map((name, index) => html("th", aligned[index], name)));
  const body = rows.map((row) => html("tr", {}, row.map(cell)));
  return html("div", { class: "scroll rows" }, html("table", {}, html("thead", {}, head), html("tbody", {}, body)));
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const short = (number) => compact.format(number);
export const whole = (number) => new Digits(number.toLocaleString("en"));

export function span(seconds) {
  if (seconds < 1) return `${short(seconds * 1000)} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}
