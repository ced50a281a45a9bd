// The page of `explain`. It shows the kernel, or one of its edits.

import { COLOURS, NAMED_COLOURS } from "./colours.js";
import { el, notes, section, swatch, warnings } from "./dom.js";
import { conditions, findingsCard, limitsCard, locationName, workFacts } from "./findings.js";
import { excess, heatMap } from "./heatmap.js";
import { placeChanged, remember } from "./history.js";
import { rooflineCard } from "./roofline.js";
import { Table, field } from "./table.js";
import { percent, roughCount, size, time } from "./units.js";
import { workgroupsCard } from "./workgroups.js";

/** @typedef {import("./model").Explanation} Explanation */
/** @typedef {import("./model").Loop} Loop */
/** @typedef {import("./roofline.js").Version} Version */

const TIME_SOURCES = { clock: "the subgroups' clock", estimate: "an estimate from the counts", samples: "PC sampling" };
const VERDICT_TONES = new Map([["faster", "good"], ["slower", "bad"]]);

/** @template R @param {string} title @param {import("./table.js").Column<R>[]} columns @param {R[]} rows */
function titledTable(title, columns, rows) {
  return rows.length > 0 ? [el("h4", {}, title), el("div", { class: "card flush" }, new Table(title, columns, rows).element)] : [];
}

/** @param {Explanation} explanation @param {(location: import("./model").Location) => Element} link */
function detailTables({ loops, bindings, what_ifs, time_ns }, link) {
  const loopColumns = [
    { heading: "Loop", rank: locationName, show: link, wraps: true },
    field("Time", "time_share", percent),
    field("Runs", "executions", roughCount),
    field("Time is by", "time_source", (/** @type {Loop["time_source"]} */ source) => TIME_SOURCES[source]),
  ];
  const bindingColumns = [
    { ...field("Binding", "name"), wraps: true },
    field("Loaded", "loaded_bytes", size),
    field("Stored", "stored_bytes", size),
    field("Unique", "unique_bytes", size),
    field("Sectors", "sector_ratio", excess),
  ];
  const whatIfColumns = [
    { ...field("If", "text"), wraps: true },
    field("Time", "time_ns", time),
    field("Of the kernel's time", "time_ns", (ns) => percent(ns / time_ns)),
    { ...field("Why it could not run", "problem"), wraps: true },
  ];
  const tables = [
    ...titledTable("Loops", loopColumns, loops),
    ...titledTable("Bindings", bindingColumns, bindings),
    ...titledTable("Measured with one cost taken away", whatIfColumns, what_ifs),
  ];
  return tables.length > 0 ? tables : notes(["Nothing is known about loops or bindings, and no changed copy was timed."]);
}

/** What each section holds, by its title. @param {Version[]} versions @param {Version} shown */
function versionView(versions, shown) {
  const { explanation } = shown;
  const { parts, link } = heatMap(explanation);
  return {
    Summary: [
      el("h1", {}, explanation.headline),
      workFacts(explanation),
      warnings(explanation.warnings) || "",
      el("div", { class: "pair" }, findingsCard(explanation, link), limitsCard(explanation)),
    ],
    Roofline: [rooflineCard(versions, shown)],
    Source: parts,
    Workgroups: [workgroupsCard(explanation.workgroups, shown.colour)],
    Details: detailTables(explanation, link),
    Notes: notes([conditions(explanation), ...explanation.notes]),
  };
}

/** @param {import("./model").Edit} edit */
function editVerdict({ verdict, verdict_text, changes, explanation }) {
  const tone = explanation ? (VERDICT_TONES.get(verdict) ?? null) : "bad";
  const items = changes.map((change) => el("li", {}, change));
  return el("div", {}, el("p", { class: tone }, `It is ${verdict_text}.`), el("ul", { class: "changes" }, items));
}

/** @param {import("./model").ExplanationPage} page */
export function explanationSections({ baseline, edits }) {
  const all = [{ name: edits.length > 0 ? "baseline" : baseline.kernel, explanation: baseline }, ...edits];
  const choices = all.map(({ name, explanation }, at) => explanation && { name, explanation, colour: COLOURS[at % NAMED_COLOURS] });
  const versions = choices.filter((version) => version !== null);
  const buttons = choices.map((version, at) =>
    el("button", { disabled: !version, onclick: () => show(at) }, version && swatch(version.colour), all[at].name),
  );
  const verdicts = [el("p", { class: "muted" }, `The kernel itself takes ${time(baseline.time_ns)}.`), ...edits.map(editVerdict)];
  const chooser = el("div", { class: "card versions" }, buttons.map((choose, at) => el("div", {}, choose, verdicts[at])));

  /** @type {Map<string, HTMLElement>} */
  const sections = new Map(edits.length > 0 ? [["Edits", section("Edits", chooser)]] : []);
  let chosen = -1;
  /** @param {number} at */
  function show(at) {
    const version = choices[at];
    if (!version || at === chosen) return;
    chosen = at;
    buttons.forEach((choose, own) => choose.setAttribute("aria-pressed", String(own === at)));
    for (const [title, parts] of Object.entries(versionView(versions, version))) {
      // The sections themselves stay, since the header links to them.
      const element = sections.get(title) ?? section(title);
      element.replaceChildren(...(title === "Summary" ? [] : [el("h2", {}, title)]), ...parts);
      sections.set(title, element);
    }
  }
  show(0);
  chooser.addEventListener("click", placeChanged);
  remember("version", () => chosen, show);
  return [...sections.values()];
}
