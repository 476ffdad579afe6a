// Line charts of an answer that is a series: one for each column of numbers, with a line for each label.

import { visible } from "./table.js";
import { Digits, html, quiet, short, svg } from "./view.js";

const MAX_CHARTS = 4;
/** The style sheet has so many colors. */
const MAX_LINES = 6;

const isTime = (type) => /^(timestamp|date)/.test(type);
const isNumber = (type) => /^(int|float|decimal)/.test(type);

/** A series goes along its first column of times, or else along a first column of whole numbers that rise. */
function axisOf({ types, rows }) {
  const time = types.findIndex(isTime);
  if (time >= 0) return { column: time, place: (row) => Date.parse(row[time]) };
  const place = ([first]) => parseFloat(first);
  const rises = rows.every((row, index) => index === 0 || place(row) > place(rows[index - 1]));
  return types[0] === "int" && rises ? { column: 0, place } : null;
}

/** By label, the rows in the order of the axis. Gives `null` if a label has two rows at one place. */
function linesOf({ types, rows }, { place }) {
  const labels = (row) => row.filter((_, column) => !isTime(types[column]) && !isNumber(types[column]));
  const label = (row) => labels(row).map((text) => visible(text ?? "null")).join(", ");
  const placed = rows.map((row) => ({ row, x: place(row) })).filter(({ x }) => Number.isFinite(x));
  const lines = Map.groupBy(placed.sort((a, b) => a.x - b.x), ({ row }) => label(row));
  const isSeries = [...lines.values()].every((points) => points.every(({ x }, index) => x !== points[index - 1]?.x));
  return isSeries && lines.size <= MAX_LINES && placed.length > lines.size ? lines : null;
}

function chart(name, column, lines, axis) {
  const known = (points) => points.filter(({ row }) => row[column] instanceof Digits).map((point) => ({ ...point, y: Number(point.row[column]) }));
  const all = known([...lines.values()].flat()).sort((a, b) => a.x - b.x);
  if (all.length < 2) return null;
  const [first, last] = [all[0], all.at(-1)];
  const low = all.reduce((least, { y }) => Math.min(least, y), 0);
  const high = all.reduce((most, { y }) => Math.max(most, y), 0);
  const spot = ({ x, y }) => `${(100 * (x - first.x)) / (last.x - first.x || 1)},${(100 * (high - y)) / (high - low || 1)}`;
  const line = (points, index) => {
    const spots = known(points).map(spot);
    // A line of one point needs it twice to show as a dot.
    return svg("polyline", { points: [spots[0], ...spots].join(" "), class: `line${index}` });
  };
  const entry = (label, index) => label !== "" && html("span", {}, html("i", { class: `line${index}` }), label);
  const title = `${name}, from ${short(low)} to ${short(high)}`;
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", class: "chart", role: "img", "aria-label": title };
  return html(
    "div",
    {},
    html("div", { class: "axis" }, html("span", {}, title), html("span", { class: "legend" }, [...lines.keys()].map(entry).filter(Boolean))),
    svg("svg", frame, [...lines.values()].map(line)),
    html("div", { class: "axis" }, [first, last].map(({ row }) => html("span", {}, row[axis.column]))),
  );
}

export function seriesCharts(answer) {
  const axis = axisOf(answer);
  const columns = [...answer.types.keys()].filter((column) => column !== axis?.column && isNumber(answer.types[column]));
  if (!axis || columns.length === 0 || answer.rows.length < 2) return [];
  const lines = linesOf(answer, axis);
  const hint = `A chart needs at most ${MAX_LINES} series, each with several times and one row for each.`;
  if (!lines) return isTime(answer.types[axis.column]) ? [quiet(hint)] : [];
  const charts = columns.slice(0, MAX_CHARTS).map((column) => chart(answer.columns[column], column, lines, axis));
  return [html("div", { class: "series" }, charts)];
}
