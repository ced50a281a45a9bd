// The answer of `explain`: what to change, and the share of each peak. The words are the terminal's.

import { el, factList, notes } from "./dom.js";
import { count, decimal, flopRate, percent, rate, roughCount, size, time } from "./units.js";

/** @typedef {import("./model").Explanation} Explanation */
/** @typedef {import("./model").Finding} Finding */
/** @typedef {import("./model").Limit} Limit */
/** @typedef {import("./model").Location} Location */

/** Arithmetic that needs less than this share of the time gets no bar. */
const MIN_PEAK_SHARE = 0.005;

/** @param {string} name */
export const spaced = (name) => name.replaceAll("_", " ");

/** @param {Limit} limit */
export const isMemory = ({ resource }) => resource === "memory" || resource === "cache";

/** The rate of a limit's resource. Not all arithmetic is flops. @param {Limit} limit @param {number} perSecond */
export function rateOf(limit, perSecond) {
  if (isMemory(limit)) return rate(perSecond);
  const isFlop = !["transcendental", "integer_dot"].includes(limit.resource);
  return flopRate(perSecond).replace("FLOP", isFlop ? "FLOP" : "OP");
}

/** @param {Location} location */
export const hasLine = ({ file, line }) => file !== null && line !== null;

/** @param {Location} location */
export const locationName = (location) =>
  hasLine(location) ? `${location.file}:${location.line}` : (location.function ?? "the whole kernel");

/** A finding's kind and its gain. @param {Finding} finding */
export function findingTitle({ kind, gain, gain_is_bound }) {
  const amount = gain === null ? "gain not measured" : `${gain_is_bound ? "up to" : "about"} ${gain.toFixed(2)}x`;
  return `${spaced(kind)}, ${amount}`;
}

/** @param {number} share @param {string} colour */
export function shareBar(share, colour) {
  return el("span", { class: "meter" }, el("i", { style: `width:${percent(Math.min(share, 1))};background:var(${colour})` }));
}

/** @param {Explanation} explanation */
function withoutFindings({ at_floor, bound, lines, floor_ns }) {
  if (lines.length === 0 && floor_ns === null) return "Too little is known about this kernel to look for flaws.";
  if (!at_floor) return "No flaw was found whose fix alone would gain much.";
  return bound === "launch"
    ? "There is nothing to gain inside this kernel. Only fewer dispatches would be faster."
    : "There is nothing to gain: the kernel is at its floor. Only less work would be faster.";
}

/** @param {Explanation} explanation @param {(location: Location) => Element} link */
export function findingsCard(explanation, link) {
  const items = explanation.findings.map((finding) =>
    el("li", {}, link(finding), ": ", el("b", {}, findingTitle(finding)), el("p", {}, finding.text)),
  );
  const body =
    items.length > 0
      ? el("ol", { class: "findings" }, items)
      : el("p", { class: explanation.at_floor && "good" }, withoutFindings(explanation));
  return el("div", { id: "findings", class: "card" }, el("h4", {}, "Findings"), body);
}

/** @param {Explanation} explanation */
export function limitsCard({ limits, time_ns }) {
  const shown = limits.filter((limit) => isMemory(limit) || limit.share >= MIN_PEAK_SHARE);
  const entries = shown.map((limit) => {
    const amount = isMemory(limit) ? size(limit.amount) : `${roughCount(limit.amount)} operations`;
    const reached = rateOf(limit, (limit.amount * 1e9) / time_ns);
    const peak = rateOf(limit, limit.peak_per_second);
    return el(
      "div",
      { class: "limit" },
      el("div", {}, spaced(limit.resource), el("b", {}, percent(limit.share))),
      shareBar(limit.share, isMemory(limit) ? "--series-0" : "--series-2"),
      notes([`${amount} at ${reached}, of a peak of ${peak}${limit.beaten ? ", so this is no floor" : ""}`]),
    );
  });
  const absent = limits.length > 0 ? `It reaches less than ${percent(MIN_PEAK_SHARE)} of any known peak.` : "No share of a peak is known.";
  return el("div", { id: "limits", class: "card" }, el("h4", {}, "Share of each peak"), entries.length > 0 ? entries : notes([absent]));
}

/** The kernel's totals. @param {Explanation} explanation */
export function workFacts({ counts, subgroup_size, registers, scratch_bytes }) {
  const known = (/** @type {number | null} */ value, /** @type {(value: number) => string} */ format) =>
    value === null ? "unknown" : format(value);
  const lanes = counts.active_lanes !== null && subgroup_size !== null && `${decimal(counts.active_lanes)} of ${subgroup_size}`;
  return factList([
    ["Invocations", roughCount(counts.invocations)],
    ["Loaded", known(counts.loaded_bytes, size)],
    ["Stored", known(counts.stored_bytes, size)],
    ["Unique", known(counts.unique_bytes, size)],
    ["Flops", known(counts.flops, roughCount)],
    ["Atomics", counts.atomics ? roughCount(counts.atomics) : null],
    ["Barriers", counts.barriers ? roughCount(counts.barriers) : null],
    ["Active lanes", lanes],
    ["Registers", registers ? count(registers) : null],
    ["Scratch", scratch_bytes ? size(scratch_bytes) : null],
  ]);
}

/** @param {Explanation} explanation */
export const conditions = ({ device, mode, launch_ns }) =>
  `${device}, ${mode === "batch" ? "warm" : "cold"} cache. An empty dispatch takes ${time(launch_ns)}.`;
