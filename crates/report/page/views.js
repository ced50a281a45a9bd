// The sections that are a table of `gpulap report`, and little more.

import { steps } from "./charts.js";
import { COLOURS, NAMED_COLOURS } from "./colours.js";
import { el, notes, section, swatch } from "./dom.js";
import { linear } from "./scale.js";
import { Table, field } from "./table.js";
import { callerOf, count, rate, size, time } from "./units.js";

/** @typedef {import("./model").RecordingPage} RecordingPage */

const yesOrNo = (/** @type {boolean} */ flag) => (flag ? "yes" : "no");
const PROCESS = [field("Rank", "rank"), field("Host", "host"), field("Process", "pid")];

const VIEW_COLUMNS = {
  Ranks: [
    ...PROCESS,
    field("Dispatches", "dispatches", count),
    field("In kernels", "total_ns", time),
    field("Busy", "busy_ns", time),
    field("Elapsed", "span_ns", time),
  ],
  Transfers: [
    field("Operation", "name"),
    field("Direction", "direction", (name) => name.replaceAll("_", " ")),
    field("Size", "size_bytes", size),
    field("Count", "count", count),
    field("Total", "total_ns", time),
    field("Median", "median_ns", time),
    field("Max", "max_ns", time),
    field("Bytes", "bytes", size),
    field("Rate", "bytes_per_second", rate),
  ],
  Memory: [
    ...PROCESS,
    field("Device", "device"),
    field("Heap", "heap"),
    field("Local", "device_local", yesOrNo),
    field("Allocations", "allocations", count),
    field("Frees", "frees", count),
    field("Peak", "peak_bytes", size),
    field("Largest", "largest_bytes", size),
    field("Not freed", "live_bytes", size),
  ],
  Queues: [
    ...PROCESS,
    field("Device", "device_name"),
    field("Queue", "name"),
    field("Submissions", "submissions", count),
    field("Dispatches", "dispatches", count),
    field("Busy", "busy_ns", time),
    field("Elapsed", "span_ns", time),
    field("In calls", "call_ns", time),
  ],
  Labels: [
    field("Label", "path"),
    field("Count", "count", count),
    field("Dispatches", "dispatches", count),
    field("In kernels", "total_ns", time),
    field("Elapsed", "span_ns", time),
  ],
  Waits: [
    { heading: "Called from", rank: callerOf, show: callerOf },
    field("Call", "function"),
    field("Reason", "reason"),
    field("Count", "count", count),
    field("Total", "total_ns", time),
    field("Max", "max_ns", time),
  ],
};

/** @param {RecordingPage} page */
function memoryChart({ heaps, timeline }) {
  if (heaps.length === 0) return null;
  const series = heaps.map((heap, at) => ({ ...heap, colour: COLOURS[at % NAMED_COLOURS] }));
  const first = Math.min(...heaps.map(({ levels }) => levels[0][0]));
  const last = Math.max(timeline.end_ns, ...heaps.map(({ levels }) => levels[levels.length - 1][0]));
  const legend = series.map(({ name, colour }) => el("span", {}, swatch(colour), name));
  return el("div", { class: "card" }, el("p", { class: "legend" }, legend), steps(series, linear(first - (last - first) / 100, last)));
}

/** @param {RecordingPage} page */
export function viewSections(page) {
  return Object.entries(VIEW_COLUMNS).flatMap(([title, columns]) => {
    const view = page.views[title.toLowerCase()];
    if (!view) return [];
    const table = view.rows.length > 0 && el("div", { class: "card flush" }, new Table(title, columns, view.rows).element);
    return [section(title, title === "Memory" && memoryChart(page), table, notes(view.notes))];
  });
}

/** The section on the machine, driver and command, which a bug report needs. @param {RecordingPage} page */
export function sources({ summary: { processes, devices } }) {
  const rows = processes.map((process) => ({ ...process, command: process.command.join(" ") }));
  const processColumns = [...PROCESS, field("Command", "command"), field("Recorded by", "producer"), field("Closed", "closed", yesOrNo)];
  const deviceColumns = [field("Process", "pid"), field("Device", "name"), field("API", "api"), field("Driver", "driver"), field("Clock", "clock")];
  const tables = [new Table("Processes", processColumns, rows), ...(devices.length > 0 ? [new Table("Devices", deviceColumns, devices)] : [])];
  return section("Processes", tables.map((table) => el("div", { class: "card flush" }, table.element)));
}
