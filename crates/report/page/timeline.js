// The timeline's controls: zooming, panning, and describing what is under the pointer.

import { COLOURS } from "./colours.js";
import { button, el, notes, section } from "./dom.js";
import { placeChanged, remember } from "./history.js";
import { Painter } from "./painter.js";
import { Buckets, Slices } from "./track.js";
import { count, moment, percent, time } from "./units.js";

/** @typedef {import("./painter.js").Slice} Slice */
/** @typedef {import("./painter.js").Interval} Interval */

const HELP =
  "Click to select. Drag to pan. Ctrl + wheel, pinch or double-click to zoom. Keys: ← → pan, + − zoom, 0 shows all, " +
  ", . step through commands, ↑ ↓ change track, Enter selects the kernel. Zoomed out, a track's height is how busy it was.";

export class Timeline {
  #canvas = el("canvas", { tabindex: 0, role: "application", "aria-label": `Timeline. ${HELP}` });
  #range = el("output", { id: "range", class: "muted" });
  #markedText = el("output", { id: "marked", class: "readout" });
  #pointedText = el("output", { id: "under-pointer", class: "readout muted" });
  #data;
  #kernels;
  #painter;
  #pick;
  /** The marked item, which stays until another is marked. @type {Slice | Interval | null} */
  #marked = null;
  /** @type {Slice | null} */
  #pointed = null;
  #isPaintDue = false;
  /** @type {[number, number]} */
  #view;

  /** @param {import("./model").RecordingPage} page @param {(rank: number) => void} pick */
  constructor({ timeline: data, kernels }, pick) {
    this.#data = data;
    this.#kernels = kernels;
    this.#pick = pick;
    const tracks = data.tracks.map((track) =>
      data.bucket_ns ? new Buckets(track, data.start_ns, data.bucket_ns) : new Slices(track, data.start_ns, kernels.length),
    );
    this.#painter = new Painter(this.#canvas, tracks, (slice, room) => this.#name(slice, room));
    this.#view = [data.start_ns, data.end_ns];
    this.#canvas.style.height = `${this.#painter.height}px`;
    const labels = this.#painter.bands.map(({ track: { track }, top, height }) =>
      el(
        "div",
        { style: `top:${top}px;height:${height}px`, title: `${track.name}, ${track.place}` },
        el("b", {}, track.name),
        !track.is_host && el("span", {}, track.place),
      ),
    );
    const tools = [
      button("Zoom in", () => this.#zoom(0.25)),
      button("Zoom out", () => this.#zoom(4)),
      button("Show all", () => this.#show(-Infinity, Infinity)),
    ];
    this.element = section(
      "Timeline",
      notes(data.limits),
      el("div", { class: "tools" }, tools, this.#range),
      el("div", { class: "card timeline" }, el("div", { class: "gutter" }, labels), this.#canvas),
      this.#markedText,
      this.#pointedText,
      notes([HELP]),
    );
    this.#listen();
    this.#rememberPlace();
    new ResizeObserver(() => this.#repaint()).observe(this.#canvas);
    document.addEventListener("themechange", () => this.#repaint());
  }

  /** Marks an interval, and brings it and what is around it into view. @param {Interval} interval */
  visit(interval) {
    const { start, duration, isGap } = interval;
    const margin = duration * (isGap ? 0.4 : 4);
    this.#show(start - margin, start + duration + margin);
    this.#mark(interval);
    for (const { track } of this.#painter.bands) {
      if (isGap || !(track instanceof Slices) || track.track.is_host) continue;
      const [first, last] = track.within(start, start);
      for (let at = first; at < last; at++) if (track.starts[at] === start) this.#mark({ track, at });
    }
    this.element.scrollIntoView();
    this.#canvas.focus({ preventScroll: true });
  }

  #rememberPlace() {
    const tracks = this.#painter.bands.map((band) => band.track);
    const read = () => {
      const slice = this.#markedSlice();
      return { view: this.#view, mark: slice ? { track: tracks.indexOf(slice.track), at: slice.at } : this.#marked };
    };
    remember("timeline", read, (/** @type {any} */ { view: [from, to], mark }) => {
      this.#show(from, to);
      this.#mark(mark && "track" in mark ? { track: tracks[mark.track], at: mark.at } : mark);
    });
  }

  /** @param {number} from @param {number} to */
  #show(from, to) {
    const { start_ns, end_ns, bucket_ns } = this.#data;
    const span = Math.min(Math.max(to - from, bucket_ns ? 40 * bucket_ns : 100), end_ns - start_ns);
    const centred = Number.isFinite(from) ? (from + to - span) / 2 : start_ns;
    const start = Math.max(start_ns, Math.min(centred, end_ns - span));
    this.#view = [start, start + span];
    placeChanged();
    this.#repaint();
  }

  /** @param {number} factor @param {number} [pivot] The time that stays at the same position. */
  #zoom(factor, pivot) {
    const [from, to] = this.#view;
    pivot ??= (from + to) / 2;
    this.#show(pivot - (pivot - from) * factor, pivot + (to - pivot) * factor);
  }

  /** @param {number} widths */
  #pan(widths) {
    const [from, to] = this.#view;
    this.#show(from + (to - from) * widths, to + (to - from) * widths);
  }

  /** @param {boolean} hasMoved */
  #repaint(hasMoved = true) {
    if (!hasMoved) return this.#painter.paint([this.#pointed, this.#marked]);
    const [from, to] = this.#view;
    const step = (to - from) / 100;
    this.#range.textContent = `${time(to - from)}, from ${moment(from, step)} to ${moment(to, step)}`;
    if (this.#isPaintDue) return;
    this.#isPaintDue = true;
    requestAnimationFrame(() => {
      this.#isPaintDue = false;
      this.#painter.look(...this.#view);
      this.#painter.paint([this.#pointed, this.#marked]);
    });
  }

  /** @param {Slice} slice @param {number} room How many characters can be shown. */
  #name({ track, at }, room = Infinity) {
    if (track.track.is_host) return "submit";
    const name = this.#kernels[track.whats[at]]?.name;
    if (!name) return this.#data.others[track.whats[at] - this.#kernels.length];
    return name.short.length <= room ? name.short : name.tiny;
  }

  /** @param {Slice | Interval | null} mark */
  #describe(mark) {
    if (!mark) return [];
    const line = (/** @type {string} */ name, /** @type {string[]} */ ...facts) => [
      el("b", { class: "name" }, name),
      el("span", {}, facts.filter(Boolean).join(" · ")),
    ];
    if (!("track" in mark)) return line(mark.name, `${time(mark.duration)} at ${moment(mark.start, 1)}`);
    const { track, at } = mark;
    const when = `${time(track.durations[at])} at ${moment(track.starts[at], 1)}`;
    return line(this.#name(mark), when, this.#data.details[track.details[at]], `submission ${track.submissions[at]}`);
  }

  /** @param {Slice | Interval | null} mark */
  #mark(mark) {
    this.#marked = mark;
    this.#markedText.replaceChildren(...this.#describe(mark));
    this.#repaint(false);
    placeChanged();
  }

  #markedSlice() {
    return this.#marked && "track" in this.#marked ? this.#marked : null;
  }

  /** @param {number} x @param {number} y */
  #point(x, y) {
    this.#pointed = this.#painter.sliceAt(x, y);
    this.#pointedText.replaceChildren(...this.#describe(this.#pointed));
    this.#repaint(false);
    const columns = this.#painter.bandAt(y)?.columns;
    if (!columns) return;
    const column = Math.max(0, Math.min(Math.floor(x), columns.length - 1));
    const busy = columns.shares.subarray(column * COLOURS.length, (column + 1) * COLOURS.length).reduce((a, b) => a + b);
    const at = moment(this.#painter.timeAt(x), columns.width);
    this.#pointedText.textContent = `${percent(busy)} busy at ${at}; ${count(columns.counts[column])} began within ${time(columns.width)}`;
  }

  /** Marks the command before or after the marked one, or else the first in view. @param {number} by */
  #step(by) {
    const marked = this.#markedSlice();
    const track = marked?.track ?? this.#painter.bands.find((band) => !band.track.track.is_host)?.track;
    if (!(track instanceof Slices)) return;
    const [first, last] = track.within(...this.#view);
    this.#goTo(track, marked && marked.at >= first && marked.at < last ? marked.at + by : first);
  }

  /** Marks what is at the same time in the track above or below. @param {number} by */
  #changeTrack(by) {
    const [marked, tracks] = [this.#markedSlice(), this.#painter.bands.map((band) => band.track)];
    const track = tracks[marked ? tracks.indexOf(marked.track) + by : 0];
    const ns = Math.max(this.#view[0], Math.min(marked?.track.starts[marked.at] ?? -Infinity, this.#view[1]));
    if (track instanceof Slices) this.#goTo(track, track.within(ns, this.#view[1])[0]);
  }

  /** @param {Slices} track @param {number} wanted */
  #goTo(track, wanted) {
    const at = Math.max(0, Math.min(wanted, track.starts.length - 1));
    const [[from, to], start] = [this.#view, track.starts[at]];
    if (start < from || start > to) this.#pan((start - from) / (to - from) - 0.5);
    this.#mark({ track, at });
  }

  #pickMarked() {
    const slice = this.#markedSlice();
    if (slice && !slice.track.track.is_host) this.#pick(slice.track.whats[slice.at]);
  }

  #listen() {
    const canvas = this.#canvas;
    let [lastX, dragged] = [0, 0];
    canvas.addEventListener("pointerdown", (event) => {
      [lastX, dragged] = [event.offsetX, 0];
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return this.#point(event.offsetX, event.offsetY);
      this.#pan((lastX - event.offsetX) / canvas.clientWidth);
      [lastX, dragged] = [event.offsetX, dragged + Math.abs(lastX - event.offsetX)];
    });
    canvas.addEventListener("click", (event) => {
      if (dragged > 3) return;
      this.#point(event.offsetX, event.offsetY);
      if (!this.#pointed) return;
      this.#mark(this.#pointed);
      this.#pickMarked();
    });
    canvas.addEventListener("pointerleave", () => this.#point(0, -1));
    canvas.addEventListener("dblclick", (event) => this.#zoom(event.shiftKey ? 5 : 0.2, this.#painter.timeAt(event.offsetX)));
    const onWheel = (/** @type {WheelEvent} */ event) => {
      const [from, to] = this.#view;
      const pivot = from + (event.offsetX / canvas.clientWidth) * (to - from);
      if (event.ctrlKey || event.metaKey) this.#zoom(Math.exp(Math.max(-60, Math.min(event.deltaY, 60)) / 100), pivot);
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.#pan(event.deltaX / canvas.clientWidth);
      else return;
      event.preventDefault();
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
    /** @type {[string[], () => void][]} */
    const keys = [
      [["ArrowLeft", "a"], () => this.#pan(-0.2)],
      [["ArrowRight", "d"], () => this.#pan(0.2)],
      [["+", "=", "w"], () => this.#zoom(0.5)],
      [["-", "s"], () => this.#zoom(2)],
      [["0"], () => this.#show(-Infinity, Infinity)],
      [[","], () => this.#step(-1)],
      [["."], () => this.#step(1)],
      [["ArrowUp"], () => this.#changeTrack(-1)],
      [["ArrowDown"], () => this.#changeTrack(1)],
      [["Enter"], () => this.#pickMarked()],
    ];
    canvas.addEventListener("keydown", (event) => {
      const action = keys.find(([names]) => names.includes(event.key))?.[1];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    });
  }
}
