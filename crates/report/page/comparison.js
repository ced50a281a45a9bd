// The page of `bench` or `diff`: the command's table, and distributions side by side.

import { histograms } from "./charts.js";
import { COLOURS, NAMED_COLOURS } from "./colours.js";
import { el, notes, warnings } from "./dom.js";
import { nameHeading } from "./copying.js";
import { Table, searchBox } from "./table.js";

/** @typedef {import("./model").ComparisonPage} ComparisonPage */
/** @typedef {ComparisonPage["rows"][0]} Compared */

/** @param {ComparisonPage} page @param {Compared} row */
function sideBySide({ charts }, row) {
  const chart = charts[row.chart ?? -1];
  const heading = chart?.title ? [el("h4", {}, chart.title)] : nameHeading(row.name);
  if (!chart?.series.length) return [...heading, ...notes(["There are no times to draw."])];
  const series = chart.series.map((it, at) => ({ ...it, colour: COLOURS[at % NAMED_COLOURS] }));
  return [...heading, histograms(series, series.length > 2 ? 52 : 84)];
}

/** Whether each variant's outputs are right. @param {ComparisonPage} page */
function checkTable({ checks, rows }) {
  const headings = ["Variant", "Outputs", "Error", "Allowed", "Failed check"];
  const lines = checks.map(({ row, outcome, tone, error, allowed, reason, explanation }) =>
    el(
      "tr",
      {},
      el("td", {}, rows[row].name.short),
      el("td", { class: tone }, outcome),
      [error, allowed].map((figure) => el("td", {}, figure)),
      el("td", { class: "wrapped" }, reason && el("b", {}, `${reason}: `), explanation),
    ),
  );
  const head = el("thead", {}, el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading))));
  const table = el("table", { "aria-label": "Outputs" }, head, el("tbody", {}, lines));
  return el("div", { id: "outputs", class: "card flush" }, el("div", { class: "scroller" }, table));
}

/** An output image as it should be, as it is, and their difference. @param {ComparisonPage["images"][0]} image */
function wrongImage({ caption, pictures }) {
  const figures = ["Expected", "Found", "Difference"].map((name, at) =>
    el("figure", {}, el("img", { src: `data:image/png;base64,${pictures[at]}`, alt: name }), el("figcaption", {}, name)),
  );
  return el("div", { class: "card" }, el("h4", {}, caption), el("div", { class: "pictures" }, figures));
}

/** @param {ComparisonPage} page */
export function comparisonSections(page) {
  const columns = page.headings.map((heading, at) => ({
    heading,
    rank: (/** @type {Compared} */ row) => row.cells[at][1],
    show: (/** @type {Compared} */ row) => el("span", { class: heading === "Verdict" && row.tone }, row.cells[at][0]),
    wraps: at === 0,
  }));
  const panel = el("div", { id: "distributions", class: "card" });
  const table = new Table("Comparison", columns, page.rows, (row) => panel.replaceChildren(...sideBySide(page, row)));
  const search = page.rows.length > 8 && searchBox(table, ({ name }) => `${name.short} ${name.whole}`, "names", panel).element;
  table.select(page.rows[0]);
  table.rememberAs("comparison");
  // The panel's height varies with the row, so it comes after the table, which then stays put.
  const results = [el("div", { class: "card flush list" }, search, table.element), ...notes(page.legend ? [page.legend] : []), panel];
  return [
    el(
      "section",
      { id: "comparison", "aria-label": "Comparison" },
      el("h1", {}, page.headline),
      page.lead && el("p", { class: "lead" }, el("b", {}, page.lead)),
      page.checks.length > 0 && checkTable(page),
      page.images.map(wrongImage),
      warnings(page.warnings),
      page.rows.length > 0 ? results : [],
      notes(page.notes),
    ),
  ];
}
