// One row of the timeline, as data: what ran on a queue, or the calls that submitted it.

import { COLOURS, OTHER_KERNELS, TRANSFERS } from "./colours.js";
import { accumulate, unpack } from "./packed.js";

/** Commands that overlap more deeply than this share the last level. */
const MAX_LEVELS = 6;

/** A bucket's shares are integers out of this many. */
const SHARE_PARTS = 10_000;

/** How busy each of several equal intervals was, and with which kernels. */
export class Columns {
  /** @param {number} from @param {number} to @param {number} length */
  constructor(from, to, length) {
    this.from = from;
    this.width = (to - from) / length;
    this.length = length;
    /** For each column, the share of each colour. */
    this.shares = new Float32Array(length * COLOURS.length);
    /** How many slices began in each column. */
    this.counts = new Float64Array(length);
  }

  /** @param {number} start @param {number} end @param {number} colour @param {number} density */
  add(start, end, colour, density) {
    const left = Math.max(0, (start - this.from) / this.width);
    const right = Math.min(this.length, (end - this.from) / this.width);
    for (let column = Math.floor(left); column < right; column++) {
      const covered = Math.min(right, column + 1) - Math.max(left, column);
      this.shares[column * COLOURS.length + colour] += covered * density;
    }
  }

  /** @param {number} start @param {number} slices */
  count(start, slices) {
    const column = Math.floor((start - this.from) / this.width);
    if (column >= 0 && column < this.length) this.counts[column] += slices;
  }
}

/**
 * The first position in ascending `values` that holds more than `limit`.
 * @param {Float64Array} values @param {number} limit
 */
function firstAbove(values, limit) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] > limit) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** A track that has every slice, sorted by start. */
export class Slices {
  /** @param {import("./model").TrackData} track @param {number} origin @param {number} kernelCount */
  constructor(track, origin, kernelCount) {
    const [steps, durations, whats, details, submissions] = unpack(track.data, 5);
    this.track = track;
    this.starts = accumulate(steps, origin);
    this.durations = durations;
    this.whats = whats;
    this.details = details;
    this.submissions = submissions;
    this.kernelCount = kernelCount;
    this.levels = new Uint8Array(steps.length);
    /** The latest end of each slice and those before it. */
    this.reaches = new Float64Array(steps.length);
    const levelEnds = [-Infinity];
    for (let at = 0, reach = -Infinity; at < steps.length; at++) {
      let level = 0;
      while (level < MAX_LEVELS - 1 && levelEnds[level] > this.starts[at]) level++;
      this.levels[at] = level;
      levelEnds[level] = this.starts[at] + durations[at];
      this.reaches[at] = reach = Math.max(reach, levelEnds[level]);
    }
    this.levelCount = levelEnds.length;
  }

  /** The half-open range of indices of the slices that overlap an interval. @param {number} from @param {number} to */
  within(from, to) {
    return [firstAbove(this.reaches, from - 1), firstAbove(this.starts, to)];
  }

  /** @param {number} at */
  colour(at) {
    const what = this.whats[at];
    if (what > this.kernelCount) return TRANSFERS;
    return what === this.kernelCount ? OTHER_KERNELS : Math.min(what, OTHER_KERNELS);
  }

  /** Time that two slices share goes to the first, so a column is at most full. @param {Columns} columns */
  fill(columns) {
    const [first, last] = this.within(columns.from, columns.from + columns.width * columns.length);
    for (let at = first; at < last; at++) {
      const start = this.starts[at];
      columns.add(at > 0 ? Math.max(start, this.reaches[at - 1]) : start, this.reaches[at], this.colour(at), 1);
      columns.count(start, 1);
    }
  }
}

/** A track that has only how busy each of its equal buckets was. */
export class Buckets {
  levelCount = 1;

  /** @param {import("./model").TrackData} track @param {number} origin @param {number} width */
  constructor(track, origin, width) {
    const [counts, ...shares] = unpack(track.data, 1 + COLOURS.length);
    this.track = track;
    this.origin = origin;
    this.width = width;
    this.counts = counts;
    this.shares = shares;
  }

  /** @param {Columns} columns */
  fill(columns) {
    const first = Math.max(0, Math.floor((columns.from - this.origin) / this.width));
    const last = Math.min(this.counts.length, first + 2 + (columns.width * columns.length) / this.width);
    for (let at = first; at < last; at++) {
      const start = this.origin + at * this.width;
      columns.count(start, this.counts[at]);
      for (let colour = 0; colour < COLOURS.length; colour++) {
        const share = this.shares[colour][at];
        if (share > 0) columns.add(start, start + this.width, colour, share / SHARE_PARTS);
      }
    }
  }
}
