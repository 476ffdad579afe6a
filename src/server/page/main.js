// Asks the daemon once a second, and shows what it says.

import { ask, browseStates, offerQueries } from "./ask.js";
import { phaseChart, rateChart } from "./charts.js";
import { drawGraph } from "./graph.js";
import { byId, html, quiet, short, show, span, table, whole } from "./view.js";

const TONES = { running: "good", finished: "good", waiting: "bad", starting: "warn", recovering: "warn" };
const WORK = { resharding: "Resharding", rebuilding: "Rebuilding", reading_files: "Reading files", catching_up: "Catching up" };
const TROUBLES = { bad_records: "bad record", late_rows: "late row" };

/** Totals and rates, from the last few answers. With no label they are over all. */
class Meter {
  #answers = [];

  add(activity) {
    this.#answers = [...this.#answers.slice(-4), activity];
    this.time = activity.time_ms;
  }

  total(counter, label, { counts } = this.#answers.at(-1)) {
    const all = Object.entries(counts[counter] ?? {});
    return all.reduce((sum, [name, count]) => (label === undefined || name === label ? sum + count : sum), 0);
  }

  rate(counter, label) {
    const [first] = this.#answers;
    const seconds = (this.time - first.time_ms) / 1000;
    return seconds > 0 ? Math.max(this.total(counter, label) - this.total(counter, label, first), 0) / seconds : 0;
  }
}

const words = (phase) => phase.replace("_", " ");
const notice = (tone, ...content) => html("p", { class: `notice ${tone}` }, ...content);

function showPhase(phase, tone = TONES[phase] ?? "") {
  byId("phase").textContent = words(phase);
  byId("phase").className = `badge ${tone}`;
  document.title = `${byId("name").textContent}: ${words(phase)}`;
}

function notices({ phase, reason, failures, last_failure, warnings, spouts, backlog }) {
  const held = Object.entries(spouts).filter(([, spout]) => spout.watermark_held_by);
  const left = backlog?.seconds_left ? `, about ${span(backlog.seconds_left)} left` : "";
  return [
    reason && notice({ waiting: "bad", standing_by: "" }[phase] ?? "warn", reason),
    failures > 0 && phase !== "waiting" && notice("bad", `Failed attempts in a row: ${failures}. ${last_failure}`),
    ...warnings.map(({ message }) => notice("warn", message)),
    ...held.map(([name, spout]) => notice("warn", `The watermark of ${name} is held back: ${spout.watermark_held_by}`)),
    backlog && notice("", html("progress", { max: 100, value: backlog.percent }), `${WORK[backlog.work]}: ${backlog.percent}%${left}`),
  ];
}

const lagOf = (spouts) => Object.values(spouts).reduce((sum, { lag }) => (lag == null ? sum : sum + lag), null);

function figures(status, activity, meter) {
  const figure = (name, value, tone = "") => html("div", { class: "card" }, html("dt", {}, name), html("dd", { class: tone }, value));
  const [last, lag] = [activity.seconds.at(-1), lagOf(status.spouts)];
  const age = last && Math.floor(activity.time_ms / 1000) - last.time;
  const count = (name, counter) => figure(name, short(meter.total(counter)), meter.rate(counter) > 0 ? "warn" : "");
  return [
    figure("Records in", `${short(meter.rate("records_in"))}/s`),
    figure("Lag", lag == null ? "–" : short(lag)),
    figure("Last commit", !last ? "–" : age < 2 ? "now" : `${span(age)} ago`, lag > 0 && age > 30 ? "bad" : ""),
    figure("Batch", status.committed_txid == null ? "–" : whole(status.committed_txid)),
    count("Bad records", "bad_records"),
    count("Late rows", "late_rows"),
  ];
}

function troubles(all) {
  const row = ({ time_ms, kind, step, count, message, payload }) => [
    html("time", {}, new Date(time_ms).toLocaleTimeString("en-GB")),
    html("span", { class: `kind ${kind ? "warn" : "bad"}` }, TROUBLES[kind] ?? "error"),
    step ?? "",
    whole(count),
    html("div", { class: "cause" }, message, payload != null && html("code", {}, payload)),
  ];
  return all.length ? table(["time", "what", "step", "count", "example"], all.map(row).reverse()) : quiet("None since this daemon started.");
}

function shards(all) {
  const number = (value) => (value == null ? "" : whole(value));
  const row = (shard, index) => [
    String(index),
    html("span", { class: `kind ${TONES[shard.phase] ?? ""}` }, words(shard.phase)),
    shard.owner ?? "",
    number(shard.committed_txid),
    number(lagOf(shard.spouts)),
    number(shard.standby_lag),
    shard.last_failure ? html("div", { class: "cause" }, shard.last_failure) : "",
  ];
  return table(["shard", "phase", "owner", "batch", "lag", "standby lag", "last failure"], all.map(row));
}

const json = async (path) => (await ask(path, { signal: AbortSignal.timeout(5000) })).json();

/** What is set up once for each time that the daemon is reached, since it may have come back with another topology. */
async function connect() {
  const graph = await json("v1/graph");
  byId("main").hidden = false;
  offerQueries(graph.queries);
  return { updateGraph: drawGraph(byId("graph"), graph), refreshState: browseStates(graph.states), meter: new Meter() };
}

async function refresh(session) {
  const [status, activity] = await Promise.all([json("v1/status"), json("v1/activity")]);
  session.meter.add(activity);
  show(byId("name"), status.topology);
  showPhase(status.phase, status.failures > 0 ? "bad" : undefined);
  show(byId("about"), `deployment ${status.deployment} · ${status.ledger} ledger · Tine ${status.version}`);
  show(byId("notices"), ...notices(status));
  show(byId("figures"), ...figures(status, activity, session.meter));
  show(byId("rates"), ...rateChart(activity));
  show(byId("phases"), ...phaseChart(activity));
  show(byId("troubles"), troubles(activity.troubles));
  show(byId("shards"), shards(status.shards));
  session.updateGraph(status, session.meter);
  // A lookup may wait for another daemon, and must not hold up the rest.
  session.lookup ??= session.refreshState().then(() => (session.lookup = null));
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  // A header can't hold other characters, and no token has any.
  sessionStorage.setItem("token", byId("token").value.trim().replace(/[^!-~]/g, "?"));
};

for (let session; ; await new Promise((wake) => setTimeout(wake, 1000))) {
  if (document.hidden && session) continue;
  try {
    await refresh((session ??= await connect()));
    byId("login").hidden = true;
    byId("main").classList.remove("stale");
  } catch (error) {
    const isLocked = error.status === 401;
    const cause = error.status ? error.message : "The daemon does not answer. This is the last that it said.";
    session = undefined;
    byId("login").hidden = !isLocked;
    byId("main").classList.add("stale");
    showPhase(error.status ? "locked" : "no answer", "bad");
    show(byId("notices"), !isLocked ? notice("bad", cause) : sessionStorage.getItem("token") && notice("bad", "That is not its token."));
  }
}
