// Puts a graph's boxes in layers. An arrow that skips a layer gets a lane in it, so that none runs behind a box.

import { sum } from "./view.js";

/** Each edge with its ends in the order of the layers. A lookup that leads upstream is turned round. */
function orient({ nodes, edges }) {
  const successors = nodes.map(() => []);
  const reaches = (start, goal) => {
    const seen = new Set([start]);
    for (const node of seen) successors[node].forEach((next) => seen.add(next));
    return seen.has(goal);
  };
  const rowsFirst = edges.toSorted((a, b) => Boolean(a.label) - Boolean(b.label));
  return rowsFirst.map((edge) => {
    const isTurned = reaches(edge.to, edge.from);
    const [early, late] = isTurned ? [edge.to, edge.from] : [edge.from, edge.to];
    successors[early].push(late);
    return { ...edge, early, late, isTurned };
  });
}

/** By node, the first layer past its inputs that has room. A branch is placed whole before the next, to keep lanes short. */
function depthsOf(nodes, edges, boxesPerLayer) {
  const depths = new Map();
  const boxes = [];
  const place = (node) => {
    const inputs = edges.filter(({ late }) => late === node).map(({ early }) => depths.get(early));
    if (depths.has(node) || inputs.includes(undefined)) return;
    let depth = Math.max(-1, ...inputs) + 1;
    while (boxes[depth] >= boxesPerLayer) depth++;
    boxes[depth] = (boxes[depth] ?? 0) + 1;
    depths.set(node, depth);
    for (const { late } of edges.filter(({ early }) => early === node)) place(late);
  };
  for (const node of nodes.keys()) place(node);
  return depths;
}

/** Moves each slot towards those that it is joined to, which takes out most crossings. */
function untangle(layers, routes) {
  const hops = routes.flatMap(({ slots }) => slots.slice(1).map((slot, index) => [slots[index], slot]));
  const number = (layer) => layer.forEach((slot, index) => (slot.rank = (index + 0.5) / layer.length));
  layers.forEach(number);
  for (const isForward of [true, false, true]) {
    const [theirs, ours] = isForward ? [0, 1] : [1, 0];
    for (const layer of isForward ? layers : layers.toReversed()) {
      for (const slot of layer) {
        const ranks = hops.filter((hop) => hop[ours] === slot).map((hop) => hop[theirs].rank);
        if (ranks.length > 0) slot.rank = sum(ranks) / ranks.length;
      }
      number(layer.sort((a, b) => a.rank - b.rank));
    }
  }
}

/**
 * Gives `layers` of slots, and for each edge a route: its `label`, `isTurned` and the `slots` that it passes.
 * A box's slot has the index of its `node`, and a lane's has none.
 */
export function layOut(graph, boxesPerLayer) {
  const edges = orient(graph);
  const depths = depthsOf(graph.nodes, edges, boxesPerLayer);
  const layers = [];
  const slotsByName = new Map();
  const slot = (depth, name, node) => {
    if (!slotsByName.has(name)) {
      slotsByName.set(name, { node });
      (layers[depth] ??= []).push(slotsByName.get(name));
    }
    return slotsByName.get(name);
  };
  for (const [node, depth] of depths) slot(depth, node, node);
  const routes = edges.map(({ from, early, late, label, isTurned }) => {
    const slots = [slotsByName.get(early)];
    // Arrows that carry the same rows share their lanes.
    for (let depth = depths.get(early) + 1; depth < depths.get(late); depth++) {
      slots.push(slot(depth, JSON.stringify([depth, from, early, label])));
    }
    return { slots: [...slots, slotsByName.get(late)], label, isTurned };
  });
  untangle(layers, routes);
  return { layers, routes };
}
