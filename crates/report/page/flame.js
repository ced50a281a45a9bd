// A flame graph of GPU time: callers above what they call, and kernels at the bottom.

import { findCalls, mergeCalls } from "./calltree.js";
import { COLOURS, OTHER_KERNELS, TRANSFERS, kernelColour } from "./colours.js";
import { button, el, notes, section } from "./dom.js";
import { placeChanged, remember } from "./history.js";
import { count, percent, time } from "./units.js";

/** @typedef {import("./calltree.js").Call} Call */

const CALL_HEIGHT = 20;
/** A call that has less of the width than this is not drawn until a zoom widens it. */
const LEAST_CALL_WIDTH = 0.002;
const FLAME_KEYS = "Click a frame to zoom, or a kernel to see it in the table. Keys: arrows move, Enter clicks, Escape zooms out.";

/** @param {Call} call */
function callColour({ kind, kernel }) {
  if (kind === "kernel") return kernelColour(kernel ?? OTHER_KERNELS);
  if (kind === "transfer") return COLOURS[TRANSFERS];
  return kind === "own" ? "--own-frame" : "--library-frame";
}

export class FlameGraph {
  #data;
  #kernels;
  #goToKernel;
  /** @type {Call[]} */
  #calls = [];
  /** @type {Map<Call, HTMLElement>} */
  #boxes = new Map();
  /** @type {Set<Call>} */
  #found = new Set();
  /** The ids of the call that fills the width, and of the one that the Tab key stops at. */
  #zoom = 0;
  #current = 0;
  /** The ranks of the only kernel that is shown, and of the one that the table has selected. @type {number | null} */
  #only = null;
  /** @type {number | null} */
  #marked = null;

  #graph = el("div", { class: "flame", role: "tree", "aria-label": "GPU time by call stack" });
  #search = el("input", { type: "search", placeholder: "Search stacks", "aria-label": "Search stacks" });
  #matches = el("output", { id: "matches", class: "muted" });
  #libraries = el("input", { type: "checkbox" });
  #allKernels = button("Show all kernels", () => this.showOnly(null));
  #readout = el("p", { id: "call", class: "readout" });

  /**
   * @param {import("./model").FlameData} data @param {import("./model").Kernel[]} kernels
   * @param {(rank: number) => void} goToKernel
   */
  constructor(data, kernels, goToKernel) {
    this.#data = data;
    this.#kernels = kernels;
    this.#goToKernel = goToKernel;
    this.#search.addEventListener("input", () => this.#find());
    this.#libraries.addEventListener("change", () => this.#rebuild());
    this.#graph.addEventListener("keydown", (event) => this.#press(event));
    this.#graph.addEventListener("pointerleave", () => this.#describe(this.#calls[this.#current]));
    const reset = button("Reset zoom", () => this.#zoomTo(this.#calls[0]));
    const libraries = el("label", {}, this.#libraries, " Library frames");
    const tools = el("div", { class: "tools" }, this.#search, this.#matches, this.#allKernels, libraries, reset);
    const card = el("div", { class: "card" }, tools, el("div", { class: "scroller" }, this.#graph), this.#readout);
    this.element = section("Stacks", card, notes([FLAME_KEYS, ...data.notes]));
    this.#rebuild();
    remember(
      "flame",
      () => ({ search: this.#search.value, libraries: this.#libraries.checked, only: this.#only, zoom: this.#zoom }),
      (state) => {
        this.#search.value = state.search;
        this.#libraries.checked = state.libraries;
        this.#only = state.only;
        this.#rebuild(state.zoom);
      },
    );
  }

  /** Outlines a kernel wherever it is launched. @param {number} rank */
  markKernel(rank) {
    this.#marked = rank;
    for (const [call, box] of this.#boxes) box.classList.toggle("marked", call.kernel === rank);
  }

  /** Shows the stacks of one kernel alone or, without a rank, all. @param {number | null} rank */
  showOnly(rank) {
    this.#only = rank;
    this.#rebuild();
    this.element.scrollIntoView();
    this.#boxes.get(this.#calls[0])?.focus({ preventScroll: true });
  }

  #rebuild(zoom = 0) {
    this.#calls = mergeCalls(this.#data, this.#kernels, { libraries: this.#libraries.checked, only: this.#only });
    if (this.#only !== null) this.#calls[0].label = `All of ${this.#kernels[this.#only].name.short}`;
    this.#allKernels.hidden = this.#only === null;
    this.#zoom = zoom;
    this.#current = zoom;
    this.#find();
  }

  #find() {
    const words = this.#search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const { found, ns } = findCalls(this.#calls, words);
    this.#found = found;
    this.#matches.textContent = words.length > 0 ? `${time(ns)} found (${this.#share(ns)})` : "";
    this.#graph.classList.toggle("searching", words.length > 0);
    this.#draw();
  }

  /** @param {number} ns */
  #share(ns) {
    return percent(ns / (this.#calls[0].ns || 1));
  }

  /** @param {Call} call */
  #zoomTo(call) {
    const hadFocus = this.#graph.contains(document.activeElement);
    this.#zoom = call.id;
    this.#current = call.id;
    this.#draw();
    if (hadFocus) this.#boxes.get(call)?.focus();
  }

  #draw() {
    const zoomed = this.#calls[this.#zoom];
    const callers = [];
    for (let call = zoomed.parent; call; call = call.parent) callers.unshift(call);
    this.#boxes.clear();
    callers.forEach((call, depth) => this.#addBox(call, depth, 0, 1).classList.add("caller"));
    let rows = 0;
    const pending = [{ call: zoomed, depth: callers.length, left: 0, width: 1 }];
    for (let next = pending.pop(); next; next = pending.pop()) {
      const { call, depth, left, width } = next;
      this.#addBox(call, depth, left, width);
      rows = Math.max(rows, depth + 1);
      let edge = left;
      const children = call.children.map((child) => {
        const box = { call: child, depth: depth + 1, left: edge, width: child.ns / zoomed.ns };
        edge += box.width;
        return box;
      });
      pending.push(...children.filter((box) => box.width >= LEAST_CALL_WIDTH).reverse());
    }
    this.#graph.style.height = `${rows * CALL_HEIGHT}px`;
    const fragment = document.createDocumentFragment();
    for (const box of this.#boxes.values()) fragment.append(box);
    this.#graph.replaceChildren(fragment);
    this.#makeCurrent(this.#calls[this.#current]);
    placeChanged();
  }

  /** @param {Call} call @param {number} depth @param {number} left @param {number} width */
  #addBox(call, depth, left, width) {
    const box = el(
      "div",
      {
        class: call.kind,
        role: "treeitem",
        tabindex: -1,
        "aria-level": depth + 1,
        "aria-label": `${call.label}, ${time(call.ns)}, ${this.#share(call.ns)}`,
        style: `top:${depth * CALL_HEIGHT}px;left:${100 * left}%;width:${100 * width}%;background:var(${callColour(call)})`,
        onclick: () => this.#activate(call),
        onfocus: () => this.#makeCurrent(call),
        onpointerenter: () => this.#describe(call),
      },
      call.label,
    );
    box.classList.toggle("found", this.#found.has(call));
    box.classList.toggle("marked", call.kernel !== null && call.kernel === this.#marked);
    this.#boxes.set(call, box);
    return box;
  }

  /** @param {Call} call */
  #activate(call) {
    if (call.kernel === null) this.#zoomTo(call);
    else this.#goToKernel(call.kernel);
  }

  /** @param {Call} call */
  #makeCurrent(call) {
    this.#boxes.get(this.#calls[this.#current])?.setAttribute("tabindex", "-1");
    this.#boxes.get(call)?.setAttribute("tabindex", "0");
    this.#current = call.id;
    this.#describe(call);
  }

  /** @param {Call} call */
  #describe(call) {
    const figures = `${time(call.ns)} (${this.#share(call.ns)}) in ${count(call.count)} ${call.count === 1 ? "command" : "commands"}`;
    this.#readout.replaceChildren(el("b", {}, figures), el("span", { class: "name" }, call.whole || call.label));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const call = this.#calls[this.#current];
    const siblings = call.parent?.children ?? [];
    const at = siblings.indexOf(call);
    /** @param {Call | null | undefined} target */
    const go = (target) => {
      if (!target) return;
      // A call that is too narrow, or beside the zoomed one, has no box until it is zoomed to.
      if (this.#boxes.has(target)) this.#boxes.get(target)?.focus();
      else this.#zoomTo(target);
    };
    const action = {
      ArrowUp: () => go(call.parent),
      ArrowDown: () => go(call.children.find((child) => this.#boxes.has(child)) ?? call.children[0]),
      ArrowLeft: () => go(siblings[at - 1]),
      ArrowRight: () => go(siblings[at + 1]),
      Enter: () => this.#activate(call),
      Escape: () => this.#zoomTo(this.#calls[0]),
    }[event.key];
    if (!action || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
}
