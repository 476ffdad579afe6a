// Asks the daemon once a second, and shows what it says.

import { phaseChart, rateChart } from "./charts.js";
import { drawGraph } from "./graph.js";
import { Job } from "./job.js";
import { figures, health, notice, notices, shards, troubles } from "./overview.js";
import { offerQueries } from "./queries.js";
import { ask } from "./requests.js";
import { offerTables } from "./sql.js";
import { offerStates, refreshState } from "./states.js";
import { byId, show } from "./view.js";

const json = async (path) => (await ask(path, { signal: AbortSignal.timeout(5000) })).json();

function showHealth(text, tone) {
  show(byId("phase"), text);
  byId("phase").className = `badge ${tone}`;
  document.title = `${byId("name").textContent}: ${text}`;
}

/** What is set up each time that the daemon is reached, since it may have come back with another topology. */
async function connect() {
  const graph = await json("v1/graph");
  byId("main").hidden = false;
  offerTables(graph.tables);
  offerStates(graph.states);
  offerQueries(graph.queries);
  return drawGraph(byId("graph"), graph);
}

async function readJob() {
  const [status, activity] = await Promise.all([json("v1/status"), json("v1/activity")]);
  const hasPeers = status.shards.some(({ phase }) => phase === "standing_by");
  return new Job({ status, activity }, hasPeers ? await json("v1/peers").catch(() => []) : []);
}

function showJob(job, updateGraph) {
  const { topology, deployment, ledger, version } = job.status;
  show(byId("name"), topology);
  showHealth(...health(job));
  // Only the title of a hidden tab is seen.
  if (document.hidden) return;
  show(byId("about"), `deployment ${deployment} · ${ledger} ledger · Tine ${version}`);
  show(byId("notices"), ...notices(job));
  show(byId("figures"), ...figures(job));
  show(byId("rates"), ...rateChart(job));
  show(byId("phases"), ...phaseChart(job));
  show(byId("troubles"), troubles(job));
  show(byId("shards"), shards(job));
  updateGraph(job);
  refreshState();
  byId("login").hidden = true;
  byId("main").classList.remove("stale");
}

function showFailure(error) {
  const isLocked = error.status === 401;
  byId("login").hidden = !isLocked;
  byId("main").classList.add("stale");
  showHealth(isLocked || error.status === 403 ? "locked" : "no answer", "bad");
  if (isLocked) show(byId("notices"), sessionStorage.getItem("token") && notice("bad", "That is not its token."));
  else show(byId("notices"), notice("bad", error.status ? error.message : "The daemon does not answer. This is the last that it said."));
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  // A header can't hold other characters, and no token has any.
  sessionStorage.setItem("token", byId("token").value.trim().replace(/[^!-~]/g, "?"));
};

let updateGraph = null;
for (;;) {
  try {
    updateGraph ??= await connect();
    showJob(await readJob(), updateGraph);
  } catch (error) {
    updateGraph = null;
    showFailure(error);
  }
  await new Promise((wake) => {
    setTimeout(wake, 1000);
    // A hidden tab's timers may wait for a minute.
    document.onvisibilitychange = wake;
  });
}
