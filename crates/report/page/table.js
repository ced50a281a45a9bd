// A table that sorts by any column, hides what a search leaves out, and may have a selected row.

import { el } from "./dom.js";
import { placeChanged, remember } from "./history.js";

/**
 * @template R
 * @typedef {object} Column
 * @property {string} heading
 * @property {(row: R) => string | number | boolean | null | undefined} rank The sort key.
 * @property {(row: R) => import("./dom.js").Child | import("./dom.js").Child[]} show
 * @property {boolean} [wraps] Any part of its text may be what distinguishes the rows, so none is cut off.
 */

/**
 * A column of one of the rows' fields.
 * @param {string} heading @param {string} name @param {(value: any) => string} format
 * @returns {Column<any>}
 */
export function field(heading, name, format = String) {
  return { heading, rank: (row) => row[name], show: (row) => (row[name] == null ? "" : format(row[name])) };
}

/** @typedef {{column: number, rises: boolean}} Order */

/** @template R */
export class Table {
  /** @type {Map<R, HTMLTableRowElement>} */
  #lines = new Map();
  #body = el("tbody");
  /** @type {HTMLTableCellElement[]} */
  #heads;
  /** @type {Column<R>[]} */
  #columns;
  /** @type {Order | null} */
  #order = null;
  /** @type {((row: R) => void) | undefined} */
  #onSelect;

  /**
   * Columns in which no row has a value are left out.
   * @param {string} label @param {Column<R>[]} columns @param {R[]} rows @param {(row: R) => void} [onSelect]
   */
  constructor(label, columns, rows, onSelect) {
    columns = columns.filter((column) => rows.some((row) => (column.rank(row) ?? "") !== ""));
    const isText = columns.map((column) => rows.some((row) => typeof column.rank(row) === "string"));
    const kind = (/** @type {number} */ at) => (isText[at] ? "text" : "number");
    this.#onSelect = onSelect;
    this.#columns = columns;
    this.#heads = columns.map((column, at) => {
      // On the first click, quantities sort descending and names ascending.
      const sort = () => this.#sort({ column: at, rises: this.#order?.column === at ? !this.#order.rises : isText[at] });
      return el("th", { class: kind(at), scope: "col" }, el("button", { onclick: sort }, column.heading));
    });
    for (const row of rows) {
      const cells = columns.map((column, at) =>
        column.wraps
          ? el("td", { class: "wrapped" }, column.show(row))
          : el("td", { class: kind(at), title: isText[at] && String(column.rank(row) ?? "") }, column.show(row)),
      );
      const choosing = { tabindex: -1, onclick: () => this.select(row), onfocus: () => this.select(row) };
      this.#lines.set(row, el("tr", onSelect ? choosing : {}, cells));
    }
    this.#body.append(...this.#lines.values());
    if (onSelect) this.#body.addEventListener("keydown", (event) => this.#move(event));
    const head = el("thead", {}, el("tr", {}, this.#heads));
    const table = el("table", { "aria-label": label, role: onSelect ? "grid" : null }, head, this.#body);
    this.element = el("div", { class: "scroller" }, table);
  }

  /** @param {R} row */
  select(row) {
    const [line, before] = [this.#lines.get(row), this.#body.querySelector("[aria-selected]")];
    if (!line || line === before) return;
    before?.removeAttribute("aria-selected");
    line.setAttribute("aria-selected", "true");
    this.#offerToTab();
    this.#onSelect?.(row);
    placeChanged();
  }

  /** Saves the sort order and the selected row in the browser's history. @param {string} name */
  rememberAs(name) {
    const rows = [...this.#lines.keys()];
    const selected = () => [...this.#lines.values()].findIndex((line) => line.hasAttribute("aria-selected"));
    remember(
      name,
      () => ({ order: this.#order, row: selected() }),
      ({ order, row }) => {
        this.#sort(order);
        this.reveal(rows[row]);
      },
    );
  }

  /** Selects a row from elsewhere on the page, and scrolls the table to it. @param {R} row */
  reveal(row) {
    this.select(row);
    this.element.scrollTop = (this.#lines.get(row)?.offsetTop ?? 0) - this.element.clientHeight / 2;
  }

  /** Filters the rows, and returns how many are left. If the selected one is not among them, the first is selected. @param {(row: R) => boolean} keep */
  filter(keep) {
    for (const [row, line] of this.#lines) line.hidden = !keep(row);
    const stop = this.#offerToTab();
    for (const [row, line] of this.#lines) if (line === stop) this.select(row);
    return this.#visible().length;
  }

  focus() {
    this.#offerToTab()?.focus();
  }

  #visible() {
    return [...this.#body.rows].filter((line) => !line.hidden);
  }

  /** The Tab key stops at one row only, and the arrows go on from there. */
  #offerToTab() {
    const lines = this.#visible();
    const stop = lines.find((line) => line.hasAttribute("aria-selected")) ?? lines.at(0);
    this.#body.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
    stop?.setAttribute("tabindex", "0");
    return stop;
  }

  /** @param {KeyboardEvent} event */
  #move(event) {
    const lines = this.#visible();
    const at = lines.findIndex((line) => line === event.target);
    const to = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: lines.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    lines[to]?.focus();
  }

  /** Missing values always sort last. @param {Order | null} order Without one, the rows are as they were given. */
  #sort(order) {
    this.#order = order;
    this.#heads.forEach((head) => head.removeAttribute("aria-sort"));
    const lines = [...this.#lines];
    if (order) {
      const { rank } = this.#columns[order.column];
      this.#heads[order.column].setAttribute("aria-sort", order.rises ? "ascending" : "descending");
      lines.sort(([first], [second]) => {
        const [a, b] = [rank(first), rank(second)];
        if (a == null || b == null) return Number(a == null) - Number(b == null);
        return (a < b ? -1 : Number(a > b)) * (order.rises ? 1 : -1);
      });
    }
    this.#body.append(...lines.map(([, line]) => line));
    placeChanged();
  }
}

/**
 * A search box that keeps the rows that contain every word typed. The `/` key focuses it.
 * @template R
 * @param {Table<R>} table @param {(row: R) => string} textOf @param {string} what
 * @param {HTMLElement} panel It shows the selected row, and so is blank while none is found.
 */
export function searchBox(table, textOf, what, panel) {
  const input = el("input", { type: "search", placeholder: `Search ${what}  ( / )`, "aria-label": `Search ${what}` });
  const found = el("output", { class: "muted" });
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    const left = table.filter((row) => words.every((word) => textOf(row).toLowerCase().includes(word)));
    found.textContent = words.length > 0 ? `${left} found` : "";
    panel.classList.toggle("blank", left === 0);
    placeChanged();
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    table.focus();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    input.focus();
  });
  const type = (/** @type {string} */ text) => {
    input.value = text;
    input.dispatchEvent(new Event("input"));
  };
  remember("search", () => input.value, type);
  return { element: el("div", { class: "tools" }, input, found), clear: () => type("") };
}
