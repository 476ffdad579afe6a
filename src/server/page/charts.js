// The last five minutes, in bars of five seconds.

import { html, short, span, sum, svg } from "./view.js";

const BARS = 60;
const STEP = 5;
const PHASES = ["cut", "process", "write", "commit", "publish"];

/** The bar that a second belongs to. The five seconds that are under way have none. */
const barOf = (second, job) => BARS - (Math.floor(job.time / 1000 / STEP) - Math.floor(second / STEP));

/** Each of `stacks` is a bar: a value for each name. */
function chart(stacks, names, format, legend) {
  const most = Math.max(...stacks.map(sum));
  const rectangles = stacks.flatMap((stack, x) => {
    let y = 100;
    return stack.map((value, index) => {
      const height = most ? (100 * value) / most : 0;
      y -= height;
      const title = svg("title", {}, `${names[index]}: ${format(value)}`);
      return value > 0 && svg("rect", { x, y, width: 0.8, height, class: names[index] }, title);
    });
  });
  const frame = { viewBox: `0 0 ${BARS} 100`, preserveAspectRatio: "none", class: "chart", role: "img" };
  return [
    html("div", { class: "axis" }, html("span", {}, most ? format(most) : "No batches lately"), legend),
    svg("svg", { ...frame, "aria-label": `At most ${format(most)}` }, rectangles),
    html("div", { class: "axis" }, html("span", {}, "5 min ago"), html("span", {}, "now")),
  ];
}

export function rateChart(job) {
  const flows = job.reports.map(({ activity }) => activity.flow);
  // A bar is left out while a batch that is still to commit may add to it.
  const end = Math.min(BARS, ...flows.map(({ counted_until }) => barOf(counted_until, job)));
  const bars = Array.from({ length: BARS }, () => [0]);
  for (const [second, records] of flows.flatMap(({ records_in }) => Object.entries(records_in))) {
    const bar = barOf(Number(second), job);
    if (bar >= 0 && bar < end) bars[bar][0] += records / STEP;
  }
  return chart(bars, ["records"], short);
}

export function phaseChart(job) {
  const secondsByBar = Map.groupBy(job.seconds, ({ time }) => barOf(time, job));
  const means = (_, bar) => {
    const seconds = secondsByBar.get(bar) ?? [];
    const batches = sum(seconds.map((second) => second.batches)) || 1;
    const [cut, process, write, commit, publish] = PHASES.map((_, index) => sum(seconds.map(({ phases }) => phases[index])) / batches);
    // The write overlaps the commit, so only the rest of the commit is stacked on it.
    return [cut, process, write, Math.max(commit - write, 0), publish];
  };
  const legend = html("span", { class: "legend" }, PHASES.map((name) => html("span", {}, html("i", { class: name }), name)));
  return chart(Array.from({ length: BARS }, means), PHASES, span, legend);
}
