// Reads the data that the page carries, and builds the page.

import { comparisonSections } from "./comparison.js";
import { button, el, printable } from "./dom.js";
import { explanationSections } from "./explanation.js";
import { startHistory } from "./history.js";
import { recordingSections } from "./recording.js";

/** The theme button. The theme follows the system's until the button is pressed. */
function themeSwitch() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const toggle = button("", () => wear(document.documentElement.dataset.theme !== "dark"));
  /** @param {boolean} isDark */
  function wear(isDark) {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    toggle.textContent = isDark ? "Light" : "Dark";
    document.dispatchEvent(new Event("themechange"));
  }
  system.addEventListener("change", () => wear(system.matches));
  wear(system.matches);
  return toggle;
}

/** @param {import("./model").Page} page */
function sectionsOf(page) {
  if (page.kind === "recording") return recordingSections(page);
  return page.kind === "comparison" ? comparisonSections(page) : explanationSections(page);
}

/** @param {import("./model").Page} page */
function build(page) {
  const sections = sectionsOf(page);
  const links = sections.map((it) => el("a", { href: `#${it.id}` }, it.getAttribute("aria-label")));
  const title = el("span", { class: "title", title: page.title }, page.title);
  const header = el("header", {}, el("b", { class: "mark" }, "gpulap"), title, el("nav", {}, links.length > 1 && links), themeSwitch());
  document.title = printable(`${page.title} · gpulap`);
  document.body.prepend(header, el("main", {}, sections));
}

const pageData = document.getElementById("data")?.textContent ?? "";
build(JSON.parse(pageData));
startHistory(pageData);
