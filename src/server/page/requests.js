// Requests to the daemon, and its answers with every digit kept.

import { Digits, html, show } from "./view.js";

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function ask(path, options) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { headers, ...options }).catch(() => {
    throw new Error("The daemon does not answer.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, error ?? `The daemon answered ${response.status}`);
}

/** Gives an answer whose rows are arrays of `Digits`, texts and nulls. */
export async function askForRows(path, options) {
  const json = await (await ask(path, options)).text();
  return { ...JSON.parse(json), rows: parseMarked(json).srows.map((row) => Object.values(row).map(toValue)) };
}

/** Marks each string and number before parsing, so that numbers keep their digits and keys their order. */
function parseMarked(json) {
  const token = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
  return JSON.parse(json.replace(token, (text) => (text[0] === '"' ? `"s${text.slice(1)}` : `"n${text}"`)));
}

function toJson(marked) {
  if (typeof marked === "string") return marked[0] === "n" ? marked.slice(1) : JSON.stringify(marked.slice(1));
  if (Array.isArray(marked)) return `[${marked.map(toJson)}]`;
  if (marked && typeof marked === "object") return `{${Object.entries(marked).map((pair) => pair.map(toJson).join(":"))}}`;
  return String(marked);
}

function toValue(marked) {
  if (typeof marked === "string") return marked[0] === "n" ? new Digits(marked.slice(1)) : marked.slice(1);
  return marked === null ? null : toJson(marked);
}

/** A part of the page that shows the answer to its latest question, and never that to an earlier one. */
export class Panel {
  #target;
  #question = new AbortController();

  constructor(target) {
    this.#target = target;
  }

  /** Shows something else. The daemon ends a query that is still running, since its client has gone. */
  set(...parts) {
    this.#question.abort();
    show(this.#target, ...parts);
  }

  /** `answer` takes a signal for its request, and gives what to show. */
  async update(answer) {
    this.#question.abort();
    const { signal } = (this.#question = new AbortController());
    const parts = await answer(signal).catch((error) => [html("p", { class: "bad" }, error.message)]);
    if (!signal.aborted) show(this.#target, ...parts);
  }
}
