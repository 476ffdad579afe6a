// What the page says of the job in words and figures: its health, notices, troubles and shards.

import { table } from "./table.js";
import { counted, html, quiet, short, span, sum, whole } from "./view.js";

const TONES = { running: "good", finished: "good", waiting: "bad", starting: "warn", recovering: "warn" };
const WORK = { resharding: "Resharding", rebuilding: "Rebuilding", reading_files: "Reading files", catching_up: "Catching up" };
const TROUBLES = { bad_records: "bad record", late_rows: "late row", moved_keys: "moved key", takeover: "takeover" };

const words = (phase) => phase.replace("_", " ");
export const notice = (tone, ...content) => html("p", { class: `notice ${tone}` }, ...content);

/** The badge's text and tone: this daemon's phase, and what keeps the job from being well. */
export function health(job) {
  const { phase } = job.status;
  const isFailing = job.held.some((shard) => shard.failures > 0 || shard.phase === "waiting");
  if (phase === "waiting") return [phase, "bad"];
  if (job.stuckSinks.size > 0) return [`${words(phase)}, sink stuck`, "bad"];
  if (isFailing) return [`${words(phase)}, failing`, "bad"];
  if (job.unheard.length > 0) return [`${words(phase)}, ${counted(job.unheard.length, "shard")} not heard`, "warn"];
  return [words(phase), TONES[phase] ?? ""];
}

function noticesOfDaemon({ address, status: { phase, reason, failures, last_failure, backlog, checks } }) {
  const where = address ? `On ${address}: ` : "";
  const left = backlog?.seconds_left ? `, about ${span(backlog.seconds_left)} left` : "";
  const progress = backlog && html("progress", { max: 100, value: backlog.percent });
  const failing = Object.entries(checks ?? {}).filter(([, rows]) => rows > 0);
  return [
    ...failing.map(([name, rows]) => notice("bad", `${where}The check ${name} fails. It has ${counted(rows, "row")}.`)),
    reason && notice({ waiting: "bad", standing_by: "" }[phase] ?? "warn", where + reason),
    failures > 0 && phase !== "waiting" && notice("bad", `${where}Failed attempts in a row: ${failures}. ${last_failure}`),
    backlog && notice("", progress, `${where}${WORK[backlog.work]}: ${backlog.percent}%${left}`),
  ];
}

export function notices(job) {
  const held = job.spouts.filter(({ heldBy }) => heldBy);
  const unheard = `${job.unheard.length === 1 ? "shard" : "shards"} ${job.unheard.join(", ")}`;
  return [
    ...job.reports.flatMap(noticesOfDaemon),
    job.unheard.length > 0 && notice("warn", `No daemon has answered for ${unheard}, which the figures leave out.`),
    ...job.status.warnings.map(({ message }) => notice("warn", message)),
    ...held.map(({ name, heldBy }) => notice("warn", `The watermark of ${name} is held back: ${heldBy}`)),
  ];
}

function lagOf(spouts) {
  const known = spouts.map(({ lag }) => lag).filter((lag) => lag != null);
  return known.length > 0 ? sum(known) : null;
}

function scope({ held, shards, reports }) {
  if (held.length < shards.length) return `${held.length} of ${counted(shards.length, "shard")}`;
  return reports.length > 1 && "whole job";
}

export function figures(job) {
  const figure = (name, value, tone = "") =>
    html("div", { class: "card" }, html("dt", {}, name, scope(job) && html("small", {}, scope(job))), html("dd", { class: tone }, value));
  const count = (name, counter) => figure(name, short(job.total(counter)), job.rate(counter) > 0 ? "warn" : "");
  const lag = lagOf(job.spouts);
  const age = Math.floor(job.time / 1000) - Math.max(...job.seconds.map(({ time }) => time));
  const txid = Math.max(...job.shards.map(({ committed_txid }) => committed_txid ?? -1));
  const lastCommit = age < 2 ? "now" : `${span(age)} ago`;
  return [
    figure("Records in", job.held.length > 0 ? `${short(job.rate("records_in"))}/s` : "–"),
    figure("Lag", lag == null ? "–" : short(lag)),
    Number.isFinite(age) ? figure("Last commit", lastCommit, lag > 0 && age > 30 ? "bad" : "") : figure("Last commit", "–"),
    figure("Batch", txid < 0 ? "–" : whole(txid)),
    count("Bad records", "bad_records"),
    count("Late rows", "late_rows"),
  ];
}

export function troubles(job) {
  const row = ({ time_ms, kind, step, count, message, payload }) => [
    html("time", {}, new Date(time_ms).toLocaleTimeString("en-GB")),
    html("span", { class: `kind ${kind ? "warn" : "bad"}` }, TROUBLES[kind] ?? "error"),
    step ?? "",
    whole(count),
    html("div", { class: "cause" }, message, payload != null && html("code", {}, payload)),
  ];
  if (job.troubles.length === 0) return quiet(`None since ${job.reports.length > 1 ? "the daemons" : "this daemon"} started.`);
  return table(["time", "what", "step", "count", "example"], job.troubles.map(row));
}

export function shards(job) {
  const number = (value) => (value == null ? "" : whole(value));
  const row = (shard, index) => [
    String(index),
    html("span", { class: `kind ${TONES[shard.phase] ?? "warn"}` }, job.unheard.includes(index) ? "not heard" : words(shard.phase)),
    shard.owner ?? "",
    number(shard.committed_txid),
    number(lagOf(Object.values(shard.spouts))),
    number(shard.standby_lag),
    shard.last_failure ? html("div", { class: "cause" }, shard.last_failure) : "",
  ];
  return table(["shard", "phase", "owner", "batch", "lag", "standby lag here", "last failure"], job.shards.map(row));
}
