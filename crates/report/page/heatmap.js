// A kernel's source, with each line tinted by its share of the time.

import { el, notes } from "./dom.js";
import { findingTitle, hasLine, locationName, shareBar } from "./findings.js";
import { jump } from "./history.js";
import { decimal, percent, roughCount, size } from "./units.js";

/** @typedef {import("./model").Explanation} Explanation */
/** @typedef {import("./model").Line} Line */
/** @typedef {import("./model").Location} Location */

/**
 * A line of a file, or a place that has no line.
 * @typedef {object} Entry
 * @property {Location} location
 * @property {string | null} text
 * @property {Line | null} work
 * @property {number[]} findings Their indexes.
 * @property {HTMLElement} [row] It is made when the entry is first shown.
 * @property {() => void} [unfold]
 */

/** A line with this share of the time is never folded, nor are those near it. */
const HOT_SHARE = 0.005;
const CONTEXT_LINES = 3;
const MIN_FOLDED_LINES = 8;

/** @param {number} ratio */
export const excess = (ratio) => `${ratio.toFixed(1)}x`;

/** @param {Line} line */
const stallsOf = ({ stalls }) =>
  Object.entries(stalls)
    .sort(([, a], [, b]) => b - a)
    .map(([reason, share]) => `${reason} ${(100 * share).toFixed(0)}%`);

/** @param {Line} line */
const bytesByBinding = (line) => Object.entries(line.bytes_by_binding).map(([name, bytes]) => `${name}: ${size(bytes)}`);

/** @type {{heading: string, show: (line: Line) => string | 0 | null | undefined, hint?: (line: Line) => string[]}[]} */
const LINE_COUNTS = [
  { heading: "Runs", show: (it) => it.executions && roughCount(it.executions) },
  { heading: "Lanes", show: (it) => it.active_lanes && decimal(it.active_lanes) },
  { heading: "Loaded", show: (it) => it.loaded_bytes && size(it.loaded_bytes), hint: bytesByBinding },
  { heading: "Stored", show: (it) => it.stored_bytes && size(it.stored_bytes), hint: bytesByBinding },
  { heading: "Unique", show: (it) => it.unique_bytes && size(it.unique_bytes) },
  { heading: "Flops", show: (it) => it.flops && roughCount(it.flops) },
  { heading: "Atomics", show: (it) => it.atomics && roughCount(it.atomics) },
  { heading: "Barriers", show: (it) => it.barriers && roughCount(it.barriers) },
  { heading: "Sectors", show: (it) => it.sector_ratio && excess(it.sector_ratio) },
  { heading: "Banks", show: (it) => it.bank_conflict_ratio && excess(it.bank_conflict_ratio) },
  { heading: "Stall", show: (it) => stallsOf(it).at(0), hint: stallsOf },
];

/** Every line of the sources, and every other place that has work or a finding, by name. @param {Explanation} explanation */
function entriesOf({ sources, lines, findings }) {
  /** @type {Map<string, Entry>} */
  const entries = new Map();
  const entryAt = (/** @type {Location} */ location) => {
    const entry = entries.get(locationName(location)) ?? { location, text: null, work: null, findings: [] };
    entries.set(locationName(location), entry);
    return entry;
  };
  for (const [file, source] of Object.entries(sources)) {
    const texts = source.replace(/\r?\n$/, "").split(/\r?\n/);
    texts.forEach((text, at) => (entryAt({ file, line: at + 1, function: null }).text = text.replaceAll("\t", "    ")));
  }
  for (const line of lines) entryAt(line).work = line;
  findings.forEach((finding, at) => {
    if (hasLine(finding) || finding.function !== null) entryAt(finding).findings.push(at);
  });
  return entries;
}

/** @param {Entry} entry */
const isHot = ({ work, findings }) => findings.length > 0 || (work !== null && (work.time_share ?? 1) >= HOT_SHARE);

/** @param {Entry[]} entries */
const shareOfTime = (entries) => entries.reduce((sum, { work }) => sum + (work?.time_share ?? 0), 0);

/** Splits entries into stretches that are near a hot line, and cold ones. @param {Entry[]} entries */
function stretchesOf(entries) {
  /** @type {{isCold: boolean, entries: Entry[]}[]} */
  const stretches = [];
  entries.forEach((entry, at) => {
    const isCold = !entries.slice(Math.max(0, at - CONTEXT_LINES), at + CONTEXT_LINES + 1).some(isHot);
    if (stretches.at(-1)?.isCold !== isCold) stretches.push({ isCold, entries: [] });
    stretches.at(-1)?.entries.push(entry);
  });
  return stretches;
}

/** A row that stands for cold entries until it is opened. @param {Entry[]} entries @param {number} width @param {(entry: Entry) => Element[]} rowsOf */
function foldedRow(entries, width, rowsOf) {
  const share = shareOfTime(entries);
  const label = `Show ${entries.length} more lines${share > 0 ? `, with ${percent(share)} of the time` : ""}`;
  const row = el("tr", { class: "fold" }, el("td", { colspan: width }, el("button", { class: "link", onclick: unfold }, label)));
  function unfold() {
    const rows = document.createDocumentFragment();
    for (const entry of entries) rows.append(...rowsOf(entry));
    row.replaceWith(rows);
    entries[0].row?.focus({ preventScroll: true });
  }
  for (const entry of entries) entry.unfold = unfold;
  return row;
}

/** @param {Explanation} explanation @param {string | null} file @param {Entry[]} entries */
function fileCard({ lines, findings }, file, entries) {
  const hottest = lines.reduce((most, line) => Math.max(most, line.time_share ?? 0), 0);
  const columns = LINE_COUNTS.filter(({ show }) => entries.some(({ work }) => work && show(work)));
  const hasText = entries.some(({ text }) => text !== null);
  const width = 3 + columns.length;
  const rowsOf = (/** @type {Entry} */ entry) => {
    const { location, text, work } = entry;
    const share = work?.time_share ?? null;
    entry.row = el(
      "tr",
      { tabindex: -1, class: entry.findings.length > 0 && "marked", style: share ? `--heat:${share / hottest}` : null },
      el("td", { class: "number muted" }, file !== null && String(location.line)),
      el("td", { class: "number" }, share !== null && [shareBar(share, "--series-1"), el("span", { class: "share" }, percent(share))]),
      el("td", { class: "code" }, file === null ? locationName(location) : text),
      columns.map(({ show, hint }) => el("td", { class: "number", title: (work && hint?.(work).join(", ")) || null }, (work && show(work)) || null)),
    );
    const remarks = entry.findings.map((at) => {
      const title = el("b", {}, `${at + 1}. ${findingTitle(findings[at])}: `);
      return el("tr", { class: "remark marked" }, el("td", { colspan: width }, title, findings[at].text));
    });
    return [entry.row, ...remarks];
  };
  const rows = stretchesOf(entries).flatMap(({ isCold, entries }) =>
    isCold && entries.length >= MIN_FOLDED_LINES ? [foldedRow(entries, width, rowsOf)] : entries.flatMap(rowsOf),
  );
  const headings = [file !== null && "Line", "Time", file === null ? "Place" : hasText ? "Source" : "The file's text could not be read"];
  const heads = [...headings, ...columns.map(({ heading }) => heading)].map((heading, at) =>
    el("th", { scope: "col", class: at !== 2 && "number" }, heading),
  );
  const title = file ?? "Without a source line";
  const table = el("table", { "aria-label": title }, el("thead", {}, el("tr", {}, heads)), el("tbody", {}, rows));
  return el("div", { class: "card flush heat" }, el("h3", {}, el("span", {}, title)), el("div", { class: "scroller" }, table));
}

/** @param {Explanation} explanation */
function lineTimeMethod({ line_times, clocks }) {
  if (line_times === null) return "The lines' shares of the time are unknown.";
  if (line_times !== "estimate") {
    const means = line_times === "clock" ? "the subgroups' clock" : "PC sampling";
    return `Time is by ${means}. A share of it is not a gain, since waits overlap.`;
  }
  const dropped = clocks.find(({ pass, used }) => pass === "lines" && !used);
  if (!dropped) return "Time is estimated from the counts.";
  const registers = dropped.registers === null ? "" : `, ${dropped.registers} registers`;
  const change = `${dropped.slowdown.toFixed(2)} times its time${registers}`;
  return `Time is estimated from the counts, since clocking the lines changed the kernel too much (${change}).`;
}

/** The files, costliest first, and a way to link to a place in them. @param {Explanation} explanation */
export function heatMap(explanation) {
  const entries = entriesOf(explanation);
  /** @type {Map<string | null, Entry[]>} */
  const files = new Map();
  for (const entry of entries.values()) {
    const file = hasLine(entry.location) ? entry.location.file : null;
    if (!files.has(file)) files.set(file, []);
    files.get(file)?.push(entry);
  }
  const cards = [...files]
    .sort(([, a], [, b]) => shareOfTime(b) - shareOfTime(a))
    .map(([file, own]) => fileCard(explanation, file, own.sort((a, b) => (a.location.line ?? 0) - (b.location.line ?? 0))));

  const { lines, traced_share } = explanation;
  const remarks = [lines.length > 0 ? lineTimeMethod(explanation) : "Nothing is known about the kernel's lines."];
  if (lines.some((line) => line.sector_ratio !== null || line.bank_conflict_ratio !== null)) {
    remarks.push("Sectors and Banks are multiples of the fewest sectors, and passes through shared memory, that would do.");
  }
  if (traced_share !== null && traced_share < 1) remarks.push(`Sectors and banks are from ${decimal(100 * traced_share)}% of the accesses.`);

  /** @param {Location} location */
  function link(location) {
    const name = locationName(location);
    const entry = entries.get(name);
    if (!entry) return el("span", {}, name);
    const reveal = () => {
      if (!entry.row) entry.unfold?.();
      entry.row?.scrollIntoView({ block: "center" });
      entry.row?.focus({ preventScroll: true });
    };
    return el("button", { class: "link", onclick: () => jump(reveal) }, name);
  }
  return { parts: [...notes([remarks.join(" ")]), ...cards], link };
}
