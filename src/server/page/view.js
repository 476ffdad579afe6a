// Elements and numbers. Every text goes in as a text node, so nothing that a record holds becomes markup.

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

/** Changes only the nodes that differ, so that the others keep the selection, the focus and their scrolling. */
export const show = (parent, ...children) => patchChildren(parent, html("div", {}, ...children));

function patchChildren(parent, model) {
  const [old, wanted] = [[...parent.childNodes], [...model.childNodes]];
  for (const node of old.slice(wanted.length)) node.remove();
  for (const [index, node] of wanted.entries()) {
    if (old[index]) patch(old[index], node);
    else parent.append(node);
  }
}

function patch(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeName !== model.nodeName || node instanceof Text) {
    node.replaceWith(model);
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) node.setAttribute(name, value);
  patchChildren(node, model);
}

/** Fills a list to choose from, and keeps its choice if that is still there. */
export function offer(select, choices) {
  const chosen = select.value;
  select.replaceChildren(...choices.map(({ name }) => new Option(name, name, false, name === chosen)));
  select.form.hidden = choices.length === 0;
}

/** A number as the daemon wrote it. A float would lose a decimal's digits. */
export class Digits extends String {}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const short = (number) => compact.format(number);
export const whole = (number) => new Digits(number.toLocaleString("en"));
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

export function span(seconds) {
  if (seconds < 1) return `${short(seconds * 1000)} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}
