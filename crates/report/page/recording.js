// The page of a recording.

import { kernelColour } from "./colours.js";
import { el, notes, section, swatch } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { jump } from "./history.js";
import { kernelPanel } from "./kernel.js";
import { overview } from "./overview.js";
import { Table, field, searchBox } from "./table.js";
import { Timeline } from "./timeline.js";
import { count, percent, time } from "./units.js";
import { sources, viewSections } from "./views.js";

/** @typedef {import("./model").Kernel} Kernel */

/** @param {Kernel[]} kernels @returns {import("./table.js").Column<Kernel>[]} */
function kernelColumns(kernels) {
  const colours = new Map(kernels.map((kernel, rank) => [kernel, kernelColour(rank)]));
  const colour = (/** @type {Kernel} */ kernel) => colours.get(kernel) ?? "";
  /** @param {Kernel} kernel */
  const share = (kernel) => {
    if (kernel.share === null) return "";
    const style = `width:${(100 * kernel.share) / (kernels[0].share || 1)}%;background:var(${colour(kernel)})`;
    return [el("span", { class: "meter" }, el("i", { style })), el("span", { class: "share" }, percent(kernel.share))];
  };
  /** @param {Kernel} kernel */
  const slowestRank = ({ slowest_rank: rank, slowest_rank_ns: ns, mean_rank_ns: mean }) =>
    rank != null && ns && mean ? `${rank} (+${percent(ns / mean - 1)})` : "";
  return [
    { heading: "Kernel", rank: (it) => it.name.short, show: (it) => [swatch(colour(it)), it.name.short], wraps: true },
    { heading: "Share", rank: (it) => it.share, show: share },
    { heading: "Total", rank: (it) => it.total_ns, show: (it) => it.share !== null && (it.estimated ? "~" : "") + time(it.total_ns) },
    field("Count", "count", count),
    field("Median", "median_ns", time),
    field("p95", "p95_ns", time),
    { heading: "Slowest rank", rank: (it) => it.slowest_rank, show: slowestRank },
  ];
}

/** @param {import("./model").RecordingPage} page */
export function recordingSections(page) {
  const { kernels } = page;
  const panel = el("div", { id: "kernel", class: "card", role: "region", "aria-label": "The selected kernel" });
  const flame = page.flame && new FlameGraph(page.flame, kernels, goToKernel);
  const table = new Table("Kernels", kernelColumns(kernels), kernels, (kernel) => {
    panel.replaceChildren(...kernelPanel(page, kernels.indexOf(kernel), visit, showStacks));
    flame?.markKernel(kernels.indexOf(kernel));
  });
  const search = searchBox(table, (kernel) => `${kernel.name.short} ${kernel.name.whole} ${kernel.id}`, "kernels", panel);
  table.rememberAs("kernels");
  const list = el("div", { class: "card flush list" }, search.element, table.element);
  const kernelSection = section("Kernels", el("div", { class: "pair" }, list, panel), notes(page.kernel_limits));

  /** @param {number} rank */
  function select(rank) {
    if (rank >= kernels.length) return;
    search.clear();
    table.reveal(kernels[rank]);
  }
  /** @param {number} rank */
  function goToKernel(rank) {
    jump(() => {
      select(rank);
      kernelSection.scrollIntoView();
      table.focus();
    });
  }
  /** @param {number} rank */
  function showStacks(rank) {
    jump(() => flame?.showOnly(rank));
  }
  /** @param {import("./painter.js").Interval} interval */
  function visit(interval) {
    if (timeline) jump(() => timeline.visit(interval));
  }

  const timeline = page.timeline.tracks.length > 0 ? new Timeline(page, select) : null;
  select(0);
  return [
    overview(page, goToKernel, visit),
    ...(kernels.length > 0 ? [kernelSection] : []),
    ...(flame ? [flame.element] : []),
    ...(timeline ? [timeline.element] : []),
    ...viewSections(page),
    sources(page),
  ];
}
