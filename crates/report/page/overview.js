// The overview at the top of the page: where the time went.

import { breakdown } from "./charts.js";
import { COLOURS, NAMED_COLOURS, OTHER_KERNELS } from "./colours.js";
import { el, notes, warnings } from "./dom.js";
import { percent, time } from "./units.js";

/** @typedef {import("./model").RecordingPage} RecordingPage */
/** @typedef {import("./painter.js").Interval} Interval */

const IDLE_CAUSES = [
  ["host_ns", "Waiting for the host", "Between submissions, before the host submitted the next"],
  ["queued_ns", "Submitted, not started", "Between submissions: launch latency and semaphores"],
  ["barrier_ns", "At barriers", "Gaps at barriers within a submission"],
  ["within_submission_ns", "Other gaps in a submission", "Gaps within a submission that have no barrier"],
  ["stall_ns", "Stalls", "Gaps within a submission that are too long for a barrier"],
  ["untimed_ns", "Untimed dispatches", "Gaps that hold untimed dispatches, so not all idle"],
  ["unexplained_ns", "Between commands", "Record with --data queue to tell whether the host was late"],
  ["other_work_ns", "Draws and other work", "Gaps that hold draws, copies or other untimed work, so not all idle"],
];

/** @param {RecordingPage} page @param {(rank: number) => void} pick */
function kernelTime({ kernels }, pick) {
  const named = kernels.slice(0, NAMED_COLOURS);
  const parts = named.map((it, rank) => ({ label: it.name.short, ns: it.total_ns, colour: COLOURS[rank], pick: () => pick(rank) }));
  // The table may leave kernels out, but shares are of the total time of all kernels.
  const rest = kernels[0].total_ns / (kernels[0].share ?? 1) - parts.reduce((sum, part) => sum + part.ns, 0);
  const others = { label: "Other kernels", ns: kernels.length > named.length ? rest : 0, colour: COLOURS[OTHER_KERNELS] };
  return el("div", { class: "card" }, el("h4", {}, "Time in kernels"), breakdown([...parts, others]));
}

/** @param {RecordingPage} page @param {(interval: Interval) => void} visit */
function elapsedTime({ summary: { busy_ns, span_ns, idle } }, visit) {
  const causes = IDLE_CAUSES.map(([name, label, hint], at) => ({ label, hint, ns: idle[name], colour: `--idle-${at}` }));
  const gaps = idle.largest_gaps.slice(0, 3).map((gap) => {
    const title = `${gap.cause}: after ${gap.after}, before ${gap.before}${gap.host_activity ? `; host: ${gap.host_activity.replace("_", " ")}` : ""}`;
    const go = () => visit({ start: gap.start_ns, duration: gap.duration_ns, name: `gap (${gap.cause})`, isGap: true });
    return el("button", { class: "link", title, onclick: go }, `${time(gap.duration_ns)} at ${time(gap.start_ns)}`);
  });
  return el(
    "div",
    { class: "card" },
    el("h4", {}, `Busy against idle, in ${time(span_ns)}`),
    breakdown([{ label: "GPU busy", ns: busy_ns, colour: "--busy" }, ...causes]),
    gaps.length > 0 && el("p", { class: "note gaps" }, "Largest gaps:", gaps),
  );
}

/** @param {RecordingPage} page */
function headline({ kernels: [top], summary }) {
  if (top?.share) return [el("span", { class: "name" }, top.name.short), ` takes ${percent(top.share)} of the time in kernels`];
  if (summary.dispatches > 0) return ["No dispatch was timed"];
  return [(summary.from_ns ?? summary.until_ns) === null ? "No dispatch was recorded" : "No dispatch started between --from and --until"];
}

/**
 * @param {RecordingPage} page @param {(rank: number) => void} pick
 * @param {(interval: Interval) => void} visit
 */
export function overview(page, pick, visit) {
  const { summary, kernels } = page;
  const incomplete = summary.complete ? [] : ["This recording is incomplete: an unknown amount is missing."];
  return el(
    "section",
    { id: "overview", "aria-label": "Overview" },
    el("h1", {}, headline(page)),
    el("p", { class: "lead" }, el("b", {}, page.verdict), " ", page.what_ran),
    warnings([...incomplete, ...summary.warnings]),
    el("div", { class: "pair" }, Boolean(kernels[0]?.share) && kernelTime(page, pick), summary.span_ns > 0 && elapsedTime(page, visit)),
    notes(page.notes.length > 0 ? [page.notes.join(" ")] : []),
  );
}
