// A dispatch's workgroups over time: how many run, and when each starts and ends.

import { AXIS_WIDTH, bottomAxis, figure, sideAxis, xOf, yOf } from "./charts.js";
import { el, factList, notes, svg } from "./dom.js";
import { linear } from "./scale.js";
import { count, decimal, percent, roughCount } from "./units.js";

/** @typedef {import("./model").Workgroups} Workgroups */

/** Both charts run from 0% to 100% of the dispatch. */
const PROGRESS = linear(0, 100);

/** @param {import("./charts.js").Frame} frame */
const progressAxis = (frame) => bottomAxis(frame, PROGRESS, (value) => `${value}%`);

/** @param {number[]} running @param {string} colour */
function runningChart(running, colour) {
  const scale = linear(0, Math.max(...running) * 1.08);
  return figure("Running workgroups", 110, AXIS_WIDTH, (frame) => {
    const x = xOf(frame, PROGRESS);
    const y = yOf(frame, scale);
    const moves = running.map((level, at) => `V${y(level)}H${x((100 * (at + 1)) / running.length)}`);
    const d = `M${x(0)},${y(0)}${moves.join("")}V${y(0)}`;
    const line = svg("g", { color: `var(${colour})` }, svg("path", { class: "area", d }), svg("path", { class: "level", d }));
    return [...progressAxis(frame), ...sideAxis(frame, scale, roughCount), line];
  });
}

/** @param {Workgroups} workgroups @param {string} colour */
function spanChart({ spans, count: total }, colour) {
  const scale = linear(0, total);
  return figure("Workgroups by number", 240, AXIS_WIDTH, (frame) => {
    const x = xOf(frame, PROGRESS);
    const y = yOf(frame, scale);
    const height = Math.max(1.5, (0.8 * frame.height) / total);
    const lines = spans.map(([number, start, end]) => {
      const place = { x: x(100 * start), y: y(number) - height, width: Math.max(1.5, (end - start) * frame.width), height };
      const tip = svg("title", {}, `Workgroup ${count(number)}: ${percent(start)} to ${percent(end)}`);
      return svg("rect", { class: "bar", ...place, fill: `var(${colour})` }, tip);
    });
    return [...progressAxis(frame), ...sideAxis(frame, scale, roughCount), ...lines];
  });
}

/** @param {Workgroups} workgroups @param {string} colour */
export function workgroupsCard(workgroups, colour) {
  const { concurrent, waves, tail_share, imbalance, running, spans } = workgroups;
  const totals = factList([
    ["Count", count(workgroups.count)],
    ["At once", concurrent === null ? "unknown" : count(concurrent)],
    ["Waves", waves === null ? "unknown" : waves.toFixed(2)],
    ["Tail", tail_share === null ? "unknown" : `${percent(tail_share)} of the time`],
    ["Imbalance", imbalance === null ? "unknown" : `the busiest does ${decimal(imbalance)} times the mean`],
  ]);
  const sample = spans.length < workgroups.count ? `: ${count(spans.length)} of them` : "";
  return el(
    "div",
    { class: "card" },
    totals,
    running.length > 0 && [el("h4", {}, "How many run, over the dispatch"), runningChart(running, colour)],
    spans.length > 0 && [el("h4", {}, `When each runs, by its number${sample}`), spanChart(workgroups, colour)],
    spans.length === 0 && notes(["There is no timeline of single workgroups, since their starts and ends are unknown."]),
  );
}
