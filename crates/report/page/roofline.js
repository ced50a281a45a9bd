// The roofline: the rate of arithmetic against the arithmetic for each byte, under the device's peaks.

import { AXIS_WIDTH, bottomAxis, figure, sideAxis, xOf, yOf } from "./charts.js";
import { el, notes, svg, swatch } from "./dom.js";
import { isMemory } from "./findings.js";
import { logarithmic } from "./scale.js";
import { flopRate, rate } from "./units.js";

/** The kernel, or one of its edits. @typedef {{name: string, colour: string, explanation: import("./model").Explanation}} Version */
/** @typedef {{version: Version, intensity: number, speed: number}} Point */

/** @param {number} intensity */
const intensityText = (intensity) => intensity.toLocaleString("en-US", { maximumSignificantDigits: 3 });

/** A version's point, or the reason why it has none. @param {Version} version @returns {Point | string} */
function pointOf(version) {
  const { counts, limits, time_ns } = version.explanation;
  const bytes = limits.find(isMemory)?.amount;
  if (counts.flops === null) return "its flops are unknown";
  if (counts.flops === 0) return "it does no floating-point arithmetic";
  if (bytes === undefined) return "its bytes, or the peak for them, are unknown";
  if (bytes === 0) return "it moves no bytes";
  if (time_ns === 0) return "it is too short to time";
  return { version, intensity: counts.flops / bytes, speed: (counts.flops * 1e9) / time_ns };
}

/** @param {Point} point */
const pointText = ({ version, intensity, speed }) => `${version.name}: ${flopRate(speed)} at ${intensityText(intensity)} FLOP/byte`;

/** @param {Point[]} points @param {Version} shown @param {number} bandwidth @param {number} ceiling */
function rooflineChart(points, shown, bandwidth, ceiling) {
  const ridge = ceiling / bandwidth;
  const intensities = [ridge, ...points.map((point) => point.intensity)];
  const low = Math.min(...intensities) / 8;
  const high = Math.max(...intensities) * 8;
  const speeds = [low * bandwidth, ceiling, ...points.map((point) => point.speed)];
  const across = logarithmic(low, high);
  const up = logarithmic(Math.min(...speeds) / 2, Math.max(...speeds) * 3);
  const resource = shown.explanation.limits.find(isMemory)?.resource ?? "memory";
  return figure("Roofline", 300, AXIS_WIDTH + 24, (frame) => {
    const x = xOf(frame, across);
    const y = yOf(frame, up);
    const startY = y(low * bandwidth);
    const slope = (Math.atan2(y(ceiling) - startY, x(ridge) - x(low)) * 180) / Math.PI;
    const alongSlope = `translate(${x(low)},${startY}) rotate(${slope})`;
    const dots = points.map((point) => {
      const look = { class: point.version === shown ? "point shown" : "point", fill: `var(${point.version.colour})` };
      return svg("circle", { ...look, cx: x(point.intensity), cy: y(point.speed), r: 6 }, svg("title", {}, pointText(point)));
    });
    return [
      ...bottomAxis(frame, across, intensityText),
      ...sideAxis(frame, up, flopRate),
      svg("path", { class: "roof", d: `M${x(low)},${startY}L${x(ridge)},${y(ceiling)}H${x(high)}` }),
      svg("text", { class: "strong", x: 12, y: -7, transform: alongSlope }, `${resource} ${rate(bandwidth)}`),
      svg("text", { class: "strong", x: x(high) - 4, y: y(ceiling) - 7, "text-anchor": "end" }, `arithmetic ${flopRate(ceiling)}`),
      ...dots,
    ];
  });
}

/** Every version as a point, under the roofs of the one that is shown. @param {Version[]} versions @param {Version} shown */
export function rooflineCard(versions, shown) {
  const { bytes_per_second, flops_per_second } = shown.explanation.peak;
  const placed = versions.map(pointOf);
  const points = placed.filter((point) => typeof point !== "string");
  const remarks = placed.flatMap((reason, at) => (typeof reason === "string" ? [`${versions[at].name} has no point on the roofline, since ${reason}.`] : []));
  if (points.length === 0) return el("div", { class: "card" }, notes(remarks));
  if (!bytes_per_second || !flops_per_second) {
    return el("div", { class: "card" }, notes(["There is no roofline, since a peak of the device is unknown."]));
  }
  const peaks = points.map(({ version }) => version.explanation.peak);
  if (peaks.some((peak) => peak.bytes_per_second !== bytes_per_second || peak.flops_per_second !== flops_per_second)) {
    remarks.push(`The roofs are those of ${shown.name}. Other peaks apply to some of the other points.`);
  }
  return el(
    "div",
    { class: "card" },
    el("h4", {}, "FLOP/s against FLOP for each byte that the kernel must move"),
    rooflineChart(points, shown, bytes_per_second, flops_per_second),
    el("div", { class: "legend" }, points.map((point) => el("span", {}, swatch(point.version.colour), pointText(point)))),
    notes(remarks),
  );
}
