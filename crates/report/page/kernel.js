// The panel with the details of one kernel.

import { histograms, scatter } from "./charts.js";
import { kernelColour } from "./colours.js";
import { copyable, nameHeading } from "./copying.js";
import { el, factList, notes, swatch } from "./dom.js";
import { accumulate, unpack } from "./packed.js";
import { linear } from "./scale.js";
import { Table, field } from "./table.js";
import { callerOf, count, extent, percent, size, time } from "./units.js";

/** @typedef {import("./model").Kernel} Kernel */
/** @typedef {import("./model").Shape} Shape */

/** @param {Kernel} kernel */
function facts(kernel) {
  const pairs = (/** @type {object} */ all) => Object.entries(all).map((pair) => pair.join("=")).join(" ");
  const known = (/** @type {number | null} */ value, /** @type {(value: number) => string} */ format) =>
    value ? format(value) : "";
  const all = [
    ["Id", kernel.id],
    ["Workgroup", extent([kernel.workgroup_x, kernel.workgroup_y, kernel.workgroup_z])],
    ["Min", known(kernel.min_ns, time)],
    ["Max", known(kernel.max_ns, time)],
    ["Registers", known(kernel.registers, count)],
    ["Shared", known(kernel.shared_bytes, size)],
    ["Scratch", known(kernel.scratch_bytes, size)],
    ["Untimed", known(kernel.untimed, count)],
    ["Timing", kernel.timing],
    ["Specialization", pairs(kernel.specialization)],
    ["Constants", pairs(kernel.constants)],
  ];
  return factList(all);
}

/** @param {Shape[]} shapes */
function shapeTable(shapes) {
  const groups = (/** @type {Shape} */ shape) => (shape.constants === null ? "(others)" : extent(shape.groups ?? []));
  const columns = [
    { heading: "Groups", rank: (/** @type {Shape} */ it) => it.groups?.reduce((a, b) => a * b), show: groups },
    { ...field("Constants", "constants"), wraps: true },
    ...(new Set(shapes.map((shape) => shape.id)).size > 1 ? [field("Id", "id")] : []),
    field("Count", "count", count),
    field("Total", "total_ns", time),
    field("Median", "median_ns", time),
  ];
  return new Table("Grids and constants", columns, shapes).element;
}

/**
 * @param {import("./model").RecordingPage} page @param {number} rank
 * @param {(interval: import("./painter.js").Interval) => void} visit Shows an execution on the timeline.
 * @param {(rank: number) => void} showStacks Shows a kernel's stacks in the flame graph.
 */
export function kernelPanel({ kernels, timeline, flame }, rank, visit, showStacks) {
  const [kernel, colour] = [kernels[rank], kernelColour(rank)];
  const { detail, median_ns, fallback } = kernel;
  /** @type {Element[]} */
  const parts = [
    ...nameHeading(kernel.name, swatch(colour)),
    facts(kernel),
    ...notes(fallback ? [`It fell back to timestamps: ${fallback}`] : []),
  ];
  if (kernel.caller_share !== null) {
    const all = flame && el("button", { class: "link", onclick: () => showStacks(rank) }, "Show its stacks");
    const line = el("p", { id: "caller", title: kernel.caller_file }, `${percent(kernel.caller_share)} from `, el("code", {}, callerOf(kernel)));
    parts.push(el("h4", {}, "Costliest line", all), line);
  }
  if (!detail) return [...parts, ...notes(["Only costlier kernels have charts on this page."])];

  if (median_ns !== null && detail.samples.length > 0) {
    const [steps, lengths] = unpack(detail.executions, 2);
    const starts = accumulate(steps, timeline.start_ns);
    const show = (/** @type {number} */ at) => visit({ start: starts[at], duration: lengths[at], name: kernel.name.short, isGap: false });
    const slowest = el("button", { class: "link", onclick: () => show(lengths.indexOf(Math.max(...lengths))) }, "Go to the slowest");
    const isSample = starts.length < kernel.count - kernel.untimed;
    parts.push(
      el("h4", {}, "Durations"),
      histograms([{ label: "median", samples: detail.samples, median_ns, colour }], 96),
      el("h4", {}, isSample ? `Over time: ${count(starts.length)} of them, with the slowest` : "Over time", slowest),
      scatter(starts, lengths, linear(timeline.start_ns, timeline.end_ns), colour, show),
    );
  }
  if (detail.capture) parts.push(el("h4", {}, "Capture a typical execution"), copyable(detail.capture));
  if (detail.shapes.length > 0) parts.push(el("h4", {}, "Grids and constants"), shapeTable(detail.shapes));
  if (detail.more_shapes > 0) parts.push(...notes([`${count(detail.more_shapes)} cheaper ones are left out.`]));
  return parts;
}
