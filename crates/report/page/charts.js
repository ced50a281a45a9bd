// The charts, in SVG, so that the style sheet colours them.

import { el, svg, swatch } from "./dom.js";
import { durations, linear } from "./scale.js";
import { count, moment, percent, size, time } from "./units.js";

/** @typedef {import("./scale.js").Scale} Scale */
/** @typedef {import("./model").Samples} Samples */
/** @typedef {{left: number, width: number, top: number, height: number}} Frame */

const AXIS_HEIGHT = 22;
export const AXIS_WIDTH = 62;

/** A histogram's axis ends here, so that one stall does not squeeze the rest into a bar. */
const LAST_QUANTILE = 0.995;

/**
 * A figure that is drawn again whenever its width changes.
 * @param {string} label @param {number} height @param {number} left
 * @param {(frame: Frame) => Element[]} draw
 */
export function figure(label, height, left, draw) {
  const picture = svg("svg", { class: "chart", height: height + AXIS_HEIGHT, role: "img", "aria-label": label });
  new ResizeObserver(([{ contentRect }]) => {
    const width = contentRect.width - left - 8;
    if (width > 0) picture.replaceChildren(...draw({ left, width, top: 6, height: height - 6 }));
  }).observe(picture);
  return picture;
}

/** @param {Frame} frame @param {Scale} scale */
export const xOf = (frame, scale) => (/** @type {number} */ value) => frame.left + scale.place(value) * frame.width;
/** @param {Frame} frame @param {Scale} scale */
export const yOf = (frame, scale) => (/** @type {number} */ value) => frame.top + (1 - scale.place(value)) * frame.height;

/** @param {Frame} frame @param {Scale} scale @param {(value: number, step: number) => string} label */
export function bottomAxis(frame, scale, label) {
  const bottom = frame.top + frame.height;
  return scale.ticks(frame.width / 80).flatMap(({ value, step }) => {
    const x = xOf(frame, scale)(value);
    const anchor = x < 24 ? "start" : x > frame.left + frame.width - 24 ? "end" : "middle";
    return [
      svg("line", { class: "grid", x1: x, x2: x, y1: frame.top, y2: bottom + 4 }),
      svg("text", { x, y: bottom + 16, "text-anchor": anchor }, label(value, step)),
    ];
  });
}

/** @param {Frame} frame @param {Scale} scale @param {(value: number, step: number) => string} label */
export function sideAxis(frame, scale, label) {
  return scale.ticks(frame.height / 22).flatMap(({ value, step }) => {
    const y = yOf(frame, scale)(value);
    return [
      svg("line", { class: "grid", x1: frame.left, x2: frame.left + frame.width, y1: y, y2: y }),
      svg("text", { x: frame.left - 6, y: y + 4, "text-anchor": "end" }, label(value, step)),
    ];
  });
}

/** @param {Samples} samples */
const population = (samples) => samples.reduce((sum, [, times]) => sum + times, 0);

/** @param {Samples} samples @param {number} fraction */
function quantile(samples, fraction) {
  let left = Math.ceil(population(samples) * fraction);
  return samples.find(([, times]) => (left -= times) <= 0)?.[0] ?? 0;
}

/** @typedef {{label: string, samples: Samples, median_ns: number, colour: string}} Series */

/** @param {Series} series @param {Frame} frame @param {Scale} scale @param {number} binCount */
function bars({ label, samples, median_ns, colour }, frame, scale, binCount) {
  const bins = new Array(binCount).fill(0);
  for (const [ns, times] of samples) {
    const bin = Math.floor(scale.place(ns) * binCount);
    if (bin < binCount) bins[bin] += times;
  }
  const [tallest, all] = [Math.max(...bins), population(samples)];
  const [width, bottom, x] = [frame.width / binCount, frame.top + frame.height, xOf(frame, scale)(median_ns)];
  const drawn = bins.flatMap((times, bin) => {
    const height = Math.max(1.5, (times / tallest) * (frame.height - 18));
    const range = `${time(scale.value(bin / binCount))} to ${time(scale.value((bin + 1) / binCount))}`;
    const place = { x: frame.left + bin * width, y: bottom - height, width: Math.max(1, width - 1), height };
    const tip = svg("title", {}, `${range}: ${count(times)} (${percent(times / all)})`);
    return times > 0 ? [svg("rect", { class: "bar", ...place, fill: `var(${colour})` }, tip)] : [];
  });
  const isRight = x > frame.left + frame.width / 2;
  const caption = { class: "strong", x: x + (isRight ? -5 : 5), y: frame.top + 12, "text-anchor": isRight ? "end" : "start" };
  return [
    ...drawn,
    svg("line", { class: "base", x1: frame.left, x2: frame.left + frame.width, y1: bottom, y2: bottom }),
    svg("line", { class: "median", x1: x, x2: x, y1: frame.top + 3, y2: bottom }),
    svg("text", caption, `${label} ${time(median_ns)}`),
  ];
}

/**
 * One histogram under another, on one axis.
 * @param {Series[]} all @param {number} rowHeight
 */
export function histograms(all, rowHeight) {
  const high = Math.max(...all.map(({ samples }) => quantile(samples, LAST_QUANTILE)));
  const scale = durations(Math.min(...all.map(({ samples }) => samples[0][0])), high);
  const isShown = (/** @type {Samples[0]} */ [ns]) => scale.place(ns) < 1;
  // A clock has steps, and bins that are finer would show them as a comb.
  const distinct = new Set(all.flatMap(({ samples }) => samples.filter(isShown).map(([ns]) => ns))).size;
  const binCount = Math.max(24, Math.min(all.length > 1 ? 96 : 56, distinct));
  const beyond = all.flatMap(({ samples }) => samples.filter((it) => !isShown(it)));
  const picture = figure("Histogram of durations", rowHeight * all.length, 4, (frame) => [
    ...bottomAxis(frame, scale, moment),
    ...all.flatMap((series, row) => {
      const height = frame.height / all.length;
      return bars(series, { ...frame, top: frame.top + row * height, height }, scale, binCount);
    }),
  ]);
  const note = `${count(population(beyond))} took longer than the axis shows.`;
  return el("div", {}, picture, beyond.length > 0 && el("p", { class: "note" }, note));
}

/**
 * A scatter plot of durations against start times.
 * @param {Float64Array} starts @param {Float64Array} lengths @param {Scale} run @param {string} colour
 * @param {(at: number) => void} pick
 */
export function scatter(starts, lengths, run, colour, pick) {
  const scale = durations(Math.min(...lengths), Math.max(...lengths));
  return figure("Duration over time", 120, AXIS_WIDTH, (frame) => {
    const [x, y] = [xOf(frame, run), yOf(frame, scale)];
    const dots = Array.from(starts, (start, at) =>
      svg(
        "circle",
        { cx: x(start), cy: y(lengths[at]), r: starts.length > 200 ? 1.8 : 2.8, onclick: () => pick(at) },
        svg("title", {}, `${time(lengths[at])} at ${time(start)}`),
      ),
    );
    const cloud = svg("g", { class: "dots", fill: `var(${colour})` }, dots);
    return [...bottomAxis(frame, run, moment), ...sideAxis(frame, scale, moment), cloud];
  });
}

/**
 * A step chart: each level holds until the next one.
 * @param {{levels: [number, number][], colour: string}[]} all @param {Scale} run
 */
export function steps(all, run) {
  const peak = Math.max(1, ...all.map(({ levels }) => Math.max(...levels.map(([, bytes]) => bytes))));
  const scale = linear(0, peak * 1.08, 1024 ** Math.floor(Math.log2(peak) / 10));
  return figure("Memory over time", 170, AXIS_WIDTH + 8, (frame) => {
    const [x, y] = [xOf(frame, run), yOf(frame, scale)];
    const lines = all.map(({ levels, colour }) => {
      const moves = levels.map(([at, bytes]) => `H${x(at).toFixed(1)}V${y(bytes).toFixed(1)}`);
      const d = `M${frame.left},${y(0)}${moves.join("")}H${frame.left + frame.width}`;
      return svg("g", { color: `var(${colour})` }, svg("path", { class: "area", d: `${d}V${y(0)}` }), svg("path", { class: "level", d }));
    });
    return [...bottomAxis(frame, run, moment), ...sideAxis(frame, scale, size), ...lines];
  });
}

/** @typedef {{label: string, ns: number, colour: string, hint?: string, pick?: () => void}} Part */

/**
 * One bar that `parts` share, above a list of them.
 * @param {Part[]} parts
 */
export function breakdown(parts) {
  const whole = parts.reduce((sum, part) => sum + part.ns, 0);
  const shown = parts.filter((part) => part.ns > 0);
  const segments = shown.map(({ label, ns, colour }) =>
    el("i", { style: `flex:${ns / whole};background:var(${colour})`, title: `${label}: ${percent(ns / whole)}` }),
  );
  const entries = shown.map(({ label, ns, colour, hint, pick }) =>
    el(
      "li",
      { title: hint ?? label },
      swatch(colour),
      pick ? el("button", { class: "link name", onclick: pick }, label) : el("span", { class: "name" }, label),
      el("span", { class: "muted" }, time(ns)),
      el("b", {}, percent(ns / whole)),
    ),
  );
  return [el("div", { class: "stack", "aria-hidden": "true" }, segments), el("ul", { class: "parts" }, entries)];
}
