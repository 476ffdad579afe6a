// The topology: boxes in layers, which the style sheet places, and arrows that are drawn between them afterwards.

import { layOut } from "./layout.js";
import { counted, html, short, show, span, svg } from "./view.js";

/** In pixels, as the style sheet has them: the narrowest box in a graph that goes across, and the gap between its layers. */
const BOX = 144;
const GAP = 80;
/** The width that each box gets, at least, in a graph that goes down. */
const BOX_DOWN = 190;
const LABEL_LENGTH = 13;
const COUNTERS = { spout: "records_in", stream: "stream_rows", view: "stream_rows", sink: "records_out" };

let observer;

/** Layers go across if they fit, or else down. */
function arrange(graph, width) {
  const across = layOut(graph, Infinity);
  if (across.layers.length * (BOX + GAP) - GAP <= width) return { ...across, isDown: false };
  return { ...layOut(graph, Math.max(Math.floor(width / BOX_DOWN), 2)), isDown: true };
}

/** Where an arrow enters an element, and where it leaves it. */
function ends(element, origin, isDown) {
  const { x, y, width, height } = element.getBoundingClientRect();
  const [left, top] = [x - origin.x, y - origin.y];
  if (isDown) return [[left + width / 2, top], [left + width / 2, top + height]];
  return [[left, top + height / 2], [left + width, top + height / 2]];
}

function arrow({ slots, label, isTurned }, origin, isDown) {
  const points = slots.flatMap(({ element }) => ends(element, origin, isDown)).slice(1, -1);
  if (isTurned) points.reverse();
  let d = "";
  let middle;
  for (let index = 0; index < points.length; index += 2) {
    const [[x1, y1], [x2, y2]] = points.slice(index);
    const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
    d += `${d ? "L" : "M"}${x1} ${y1}C${isDown ? `${x1} ${y} ${x2} ${y}` : `${x} ${y1} ${x} ${y2}`} ${x2} ${y2}`;
    middle = { x, y };
  }
  const path = svg("path", { d, class: label ? "aside" : "", "marker-end": "url(#tip)" });
  if (!label) return { path };
  const text = label.length > LABEL_LENGTH ? `${label.slice(0, LABEL_LENGTH - 1)}…` : label;
  return { path, text: svg("text", middle, text, svg("title", {}, label)) };
}

function drawArrows(canvas, { routes, isDown }) {
  const origin = canvas.getBoundingClientRect();
  const shape = { id: "tip", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" };
  const arrows = routes.map((route) => arrow(route, origin, isDown));
  const tip = svg("marker", shape, svg("polygon", { points: "0,0 8,4 0,8" }));
  show(canvas, tip, arrows.map(({ path }) => path), arrows.map(({ text }) => text));
}

function rejects(job, label) {
  return [["bad_records", "bad"], ["late_rows", "late"]]
    .filter(([counter]) => job.total(counter, label) > 0)
    .map(([counter, word]) => `${short(job.total(counter, label))} ${word}`)
    .join(", ");
}

/** A stuck sink has no rate: its rows are counted when they commit, and have not reached it. */
function flow({ kind, name }, job) {
  const waiting = kind === "sink" ? job.stuckSinks.get(name) : undefined;
  if (waiting !== undefined) return html("div", { class: "bad" }, `stuck, with ${counted(waiting, "row")} waiting`);
  const counter = COUNTERS[kind];
  if (!counter) return null;
  const total = html("span", { title: "Since the daemons started" }, ` · ${short(job.total(counter, name))} in all`);
  return html("div", {}, html("b", {}, `${short(job.rate(counter, name))}/s`), total);
}

function contents(node, job) {
  const { kind, name, steps } = node;
  const step = ({ operation, state, label }) =>
    html("li", {}, operation, state && html("i", {}, state), html("span", { class: "warn" }, rejects(job, label)));
  const { lag, watermark } = kind === "spout" ? job.spout(name) : {};
  const behind = Math.max(job.time - Date.parse(watermark), 0) / 1000;
  const figures = [
    flow(node, job),
    lag != null && html("div", {}, `lag ${short(lag)}`),
    watermark && html("div", { title: watermark }, `watermark ${span(behind)} behind`),
    html("div", { class: "warn" }, rejects(job, kind === "spout" ? name : `${name}.to`)),
  ];
  return [html("small", {}, kind), html("b", {}, name), html("ol", {}, steps.map(step)), html("div", { class: "figures" }, figures)];
}

/** Gives a function that puts the job's latest figures into the boxes. */
export function drawGraph(parent, graph) {
  const frame = parent.parentNode;
  const boxes = graph.nodes.map(({ kind }) => html("div", { class: `box ${kind}` }));
  const canvas = svg("svg", { "aria-hidden": true });
  let layout;
  let width;
  const redraw = () => {
    if (frame.clientWidth !== width) {
      width = frame.clientWidth;
      layout = arrange(graph, width);
      const place = (slot) => (slot.element = boxes[slot.node] ?? html("div", { class: "lane" }));
      parent.classList.toggle("down", layout.isDown);
      parent.replaceChildren(canvas, ...layout.layers.map((slots) => html("div", { class: "layer" }, slots.map(place))));
    }
    drawArrows(canvas, layout);
  };
  observer?.disconnect();
  // Laying out changes the frame's height, which an observer must not do itself.
  observer = new ResizeObserver(() => requestAnimationFrame(redraw));
  observer.observe(frame);
  return (job) => {
    for (const [index, node] of graph.nodes.entries()) show(boxes[index], ...contents(node, job));
    redraw();
  };
}
