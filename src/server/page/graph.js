// The topology: boxes in layers, which the style sheet lays out, and arrows that are drawn between them afterwards.

import { html, short, show, span, svg } from "./view.js";

/** A box stands one layer past its furthest input. A lookup by a stream does not count, since it may lead upstream. */
function layers({ nodes, edges }) {
  const leads = edges.filter(({ to, label }) => !label || ["sink", "query"].includes(nodes[to].kind));
  const depths = nodes.map(() => 0);
  for (let round = 0, hasMoved = true; hasMoved && round < nodes.length; round++) {
    hasMoved = false;
    for (const { from, to } of leads) {
      if (depths[to] > depths[from]) continue;
      depths[to] = depths[from] + 1;
      hasMoved = true;
    }
  }
  const used = [...new Set(depths)].sort((a, b) => a - b);
  return used.map((depth) => nodes.flatMap((_, index) => (depths[index] === depth ? [index] : [])));
}

function arrow(from, to, origin, isAcross, label) {
  const [a, b] = [from, to].map((box) => box.getBoundingClientRect());
  const middle = (box) => [box.x + box.width / 2 - origin.x, box.y + box.height / 2 - origin.y];
  let [[x1, y1], [x2, y2]] = [a, b].map(middle);
  // Boxes of one layer are joined from the sides that face each other.
  const isLevel = (from.parentNode === to.parentNode) !== isAcross;
  const way = Math.sign(isLevel ? x2 - x1 : y2 - y1);
  if (isLevel) [x1, x2] = [x1 + (way * a.width) / 2, x2 - (way * b.width) / 2];
  else [y1, y2] = [y1 + (way * a.height) / 2, y2 - (way * b.height) / 2];
  const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
  const bend = isLevel ? `${x} ${y1} ${x} ${y2}` : `${x1} ${y} ${x2} ${y}`;
  const d = `M${x1} ${y1}C${bend} ${x2} ${y2}`;
  return [svg("path", { d, class: label ? "aside" : "", "marker-end": "url(#tip)" }), label && svg("text", { x, y }, label)];
}

/** Gives a function that puts the latest figures into the boxes. */
export function drawGraph(parent, graph) {
  const parts = graph.nodes.map(({ kind, name, steps }) => {
    const [figures, marks] = [html("div", { class: "figures" }), steps.map(() => html("span", { class: "warn" }))];
    const step = ({ operation, state }, index) => html("li", {}, operation, state && html("i", {}, state), marks[index]);
    const title = [html("small", {}, kind), html("b", {}, name)];
    return { figures, marks, box: html("div", { class: `box ${kind}` }, title, html("ol", {}, steps.map(step)), figures) };
  });
  const arrows = svg("svg", { "aria-hidden": true });
  parent.replaceChildren(arrows, ...layers(graph).map((layer) => html("div", { class: "layer" }, layer.map((index) => parts[index].box))));

  const redraw = () => {
    const [origin, isAcross] = [parent.getBoundingClientRect(), getComputedStyle(parent).flexDirection === "row"];
    const shape = { id: "tip", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" };
    const drawn = graph.edges.flatMap(({ from, to, label }) => arrow(parts[from].box, parts[to].box, origin, isAcross, label));
    arrows.replaceChildren(svg("marker", shape, svg("polygon", { points: "0,0 8,4 0,8" })), ...drawn.filter(Boolean));
  };
  const observer = new ResizeObserver(redraw);
  [parent, ...parts.map(({ box }) => box)].forEach((element) => observer.observe(element));

  return (status, meter) => {
    const rejects = (label) =>
      [["bad_records", "bad"], ["late_rows", "late"]]
        .filter(([counter]) => meter.total(counter, label) > 0)
        .map(([counter, word]) => `${short(meter.total(counter, label))} ${word}`)
        .join(", ");
    graph.nodes.forEach(({ kind, name, steps }, index) => {
      const counter = { spout: "records_in", stream: "stream_rows", view: "stream_rows", sink: "records_out" }[kind];
      const spout = (kind === "spout" && status.spouts[name]) || {};
      const behind = spout.watermark && Math.max(meter.time - Date.parse(spout.watermark), 0) / 1000;
      const refused = rejects(kind === "spout" ? name : `${name}.to`);
      steps.forEach(({ label }, step) => show(parts[index].marks[step], rejects(label)));
      show(
        parts[index].figures,
        counter && html("div", {}, html("b", {}, `${short(meter.rate(counter, name))}/s`), ` · ${short(meter.total(counter, name))} in all`),
        spout.lag != null && html("div", {}, `lag ${short(spout.lag)}`),
        spout.watermark && html("div", { title: spout.watermark }, `watermark ${span(behind)} behind`),
        refused && html("div", { class: "warn" }, refused),
      );
    });
  };
}
