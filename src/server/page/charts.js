// The last five minutes, in bars of five seconds.

import { html, short, span, svg } from "./view.js";

const BARS = 60;
const STEP = 5;
const PHASES = ["cut", "process", "write", "commit", "publish"];

function bucket({ seconds, time_ms }) {
  const now = Math.floor(time_ms / 1000);
  const bars = Array.from({ length: BARS }, () => ({ batches: 0, records: 0, phases: PHASES.map(() => 0) }));
  // The second that is under way is left out, and with it the bar that it belongs to.
  for (const { time, batches, records, phases } of seconds) {
    const bar = bars[BARS - (Math.floor(now / STEP) - Math.floor(time / STEP))];
    if (!bar) continue;
    bar.batches += batches;
    bar.records += records;
    phases.forEach((time, index) => (bar.phases[index] += time));
  }
  return bars;
}

/** Each of `stacks` is a bar: a value for each name. */
function chart(stacks, names, format, legend) {
  const most = Math.max(...stacks.map((stack) => stack.reduce((sum, value) => sum + value)));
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

export const rateChart = (activity) => chart(bucket(activity).map((bar) => [bar.records / STEP]), ["records"], short);

export function phaseChart(activity) {
  // The write overlaps the commit, so only the rest of the commit is stacked on it.
  const mean = ({ batches, phases: [cut, process, write, commit, publish] }) =>
    [cut, process, write, Math.max(commit - write, 0), publish].map((time) => (batches ? time / batches : 0));
  const legend = html("span", { class: "legend" }, PHASES.map((name) => html("span", {}, html("i", { class: name }), name)));
  return chart(bucket(activity).map(mean), PHASES, span, legend);
}
