// Draws the timeline's tracks on a canvas, and finds the slice under a point.

import { COLOURS } from "./colours.js";
import { printable } from "./dom.js";
import { linear } from "./scale.js";
import { Columns, Slices } from "./track.js";
import { moment } from "./units.js";

/** @typedef {Slices | import("./track.js").Buckets} Track */
/** @typedef {{track: Slices, at: number}} Slice */
/** @typedef {{start: number, duration: number, name: string, isGap: boolean}} Interval A gap, or an execution. */
/** @typedef {{track: Track, top: number, height: number, columns: Columns | null}} Band */

const RULER_HEIGHT = 24;
const TRACK_GAP = 10;
const LANE_HEIGHT = 22;
const QUEUE_HEIGHT = 66;

/** With more slices than this for each pixel, a track shows how busy it was instead. */
const CROWDED = 0.6;

export class Painter {
  #context;
  #nameOf;
  from = 0;
  to = 1;

  /** @param {HTMLCanvasElement} canvas @param {Track[]} tracks @param {(slice: Slice, room: number) => string} nameOf */
  constructor(canvas, tracks, nameOf) {
    this.canvas = canvas;
    this.#context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.#nameOf = nameOf;
    let top = RULER_HEIGHT + TRACK_GAP;
    /** @type {Band[]} */
    this.bands = tracks.map((track) => {
      const height = track.track.is_host ? LANE_HEIGHT : Math.max(QUEUE_HEIGHT, track.levelCount * LANE_HEIGHT);
      top += height + TRACK_GAP;
      return { track, top: top - height - TRACK_GAP, height, columns: null };
    });
    this.height = top;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + (x / this.canvas.clientWidth) * (this.to - this.from);
  }

  /** @param {number} y */
  bandAt(y) {
    return this.bands.find(({ top, height }) => y >= top && y < top + height);
  }

  /** The slice under a point, or else one within two pixels. @param {number} x @param {number} y */
  sliceAt(x, y) {
    const band = this.bandAt(y);
    if (!band || band.columns || !(band.track instanceof Slices)) return null;
    const [track, level] = [band.track, Math.floor(((y - band.top) / band.height) * band.track.levelCount)];
    for (const slack of [0, 2]) {
      const [from, to] = [this.timeAt(x - slack), this.timeAt(x + slack)];
      const [first, last] = track.within(from, to);
      for (let at = last - 1; at >= first; at--) {
        if (track.levels[at] === level && track.starts[at] + track.durations[at] >= from) return { track, at };
      }
    }
    return null;
  }

  /** Sets the visible interval, and drops what was cached for the last one. @param {number} from @param {number} to */
  look(from, to) {
    [this.from, this.to] = [from, to];
    const width = Math.max(1, this.canvas.clientWidth);
    for (const band of this.bands) {
      const [first, last] = band.track instanceof Slices ? band.track.within(from, to) : [0, Infinity];
      band.columns = last - first > width * CROWDED ? new Columns(from, to, width) : null;
      if (band.columns) band.track.fill(band.columns);
    }
  }

  /** @param {(Slice | Interval | null)[]} marks A slice is outlined, and joined to its submission's other end. */
  paint(marks) {
    const { canvas, height } = this;
    // Browsers refuse a canvas that is taller than about 16,000 pixels.
    const density = Math.min(devicePixelRatio, 16_000 / height);
    [canvas.width, canvas.height] = [canvas.clientWidth * density, height * density];
    this.#context.scale(density, density);
    const style = getComputedStyle(canvas);
    const ink = (/** @type {string} */ name) => style.getPropertyValue(name);
    this.#context.font = `11px ${style.fontFamily}`;
    this.#context.textBaseline = "middle";

    this.#context.fillStyle = ink("--track");
    this.bands.forEach((band) => this.#context.fillRect(0, band.top, canvas.clientWidth, band.height));
    this.#ruler(ink("--line"), ink("--muted"));
    for (const band of this.bands) {
      const fills = COLOURS.map((name) => ink(band.track.track.is_host ? "--host" : name));
      if (band.columns) this.#columns(band, band.columns, fills);
      else if (band.track instanceof Slices) this.#slices(band, band.track, fills, ink("--on-series"));
    }
    for (const mark of marks) {
      if (mark && "track" in mark) this.#mark(mark, ink("--text"));
      else if (mark) this.#shade(mark, ink("--accent"));
    }
  }

  /** @param {number} ns */
  #x(ns) {
    return ((ns - this.from) / (this.to - this.from)) * this.canvas.clientWidth;
  }

  /** @param {string} line @param {string} text */
  #ruler(line, text) {
    for (const { value, step } of linear(this.from, this.to).ticks(this.canvas.clientWidth / 110)) {
      const x = Math.round(this.#x(value));
      this.#context.fillStyle = line;
      this.#context.fillRect(x, 4, 1, this.height);
      this.#context.fillStyle = text;
      this.#context.fillText(moment(value, step), x + 5, RULER_HEIGHT / 2);
    }
  }

  /** @param {Band} band @param {Columns} columns @param {string[]} fills */
  #columns({ top, height }, { shares, counts, length }, fills) {
    const filled = new Float32Array(length);
    fills.forEach((fill, colour) => {
      this.#context.fillStyle = fill;
      for (let x = 0; x < length; x++) {
        const share = shares[x * fills.length + colour];
        // A lone short command must not vanish.
        const part = share > 0 && filled[x] === 0 && counts[x] > 0 ? Math.max(1, share * height) : share * height;
        if (part > 0) this.#context.fillRect(x, top + height - (filled[x] += part), 1, part);
      }
    });
  }

  /** @param {Band} band @param {Slices} track @param {number} at */
  #box({ top, height }, track, at) {
    const left = Math.max(-2, this.#x(track.starts[at]));
    const right = Math.min(this.canvas.clientWidth + 2, this.#x(track.starts[at] + track.durations[at]));
    const level = height / track.levelCount;
    return { x: left, y: top + track.levels[at] * level, width: Math.max(1, right - left), height: level - 1 };
  }

  /** @param {Band} band @param {Slices} track @param {string[]} fills @param {string} text */
  #slices(band, track, fills, text) {
    const [first, last] = track.within(this.from, this.to);
    for (let at = first; at < last; at++) {
      const { x, y, width, height } = this.#box(band, track, at);
      this.#context.fillStyle = fills[track.colour(at)];
      this.#context.fillRect(x, y, width > 3 ? width - 0.5 : width, height);
      if (width < 36 || height < 14) continue;
      const room = Math.floor((width - 8) / 6.4);
      const name = printable(this.#nameOf({ track, at }, room));
      this.#context.fillStyle = text;
      const fitted = name.length > room ? `${name.slice(0, room - 1)}…` : name;
      this.#context.fillText(fitted, Math.max(x, 0) + 4, y + height / 2, width - 8);
    }
  }

  /** @param {Interval} interval @param {string} colour */
  #shade({ start, duration }, colour) {
    const left = Math.max(-2, this.#x(start));
    const width = Math.max(1, Math.min(this.canvas.clientWidth + 2, this.#x(start + duration)) - left);
    if (this.#x(start + duration) < 0) return;
    this.#context.fillStyle = colour;
    this.#context.globalAlpha = 0.15;
    this.#context.fillRect(left, RULER_HEIGHT, width, this.height);
    this.#context.globalAlpha = 1;
    for (const x of [left, left + width]) this.#context.fillRect(x - 1, RULER_HEIGHT, 2, this.height);
  }

  /** @param {Slice} slice @param {string} colour */
  #mark({ track, at }, colour) {
    const own = this.bands.find((band) => band.track === track);
    const twin = this.bands.find((band) => band !== own && band.track.track.queue === track.track.queue);
    if (!own || track.starts[at] > this.to || track.starts[at] + track.durations[at] < this.from) return;
    const box = this.#box(own, track, at);
    this.#context.strokeStyle = colour;
    this.#context.lineWidth = 2;
    this.#context.strokeRect(box.x, box.y, box.width, box.height);
    if (!twin || !(twin.track instanceof Slices)) return;
    const other = twin.track.submissions.indexOf(track.submissions[at]);
    if (other < 0) return;
    this.#context.lineWidth = 1;
    this.#context.beginPath();
    // Start at the edge, or a distant submit's line would strike through the names beside the slice.
    this.#context.moveTo(this.#x(track.starts[at]), twin.top < own.top ? own.top - 1 : box.y + box.height + 1);
    this.#context.lineTo(this.#x(twin.track.starts[other]), twin.top + LANE_HEIGHT / 2);
    this.#context.stroke();
  }
}
