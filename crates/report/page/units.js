// Numbers as people read them. These agree with the terminal's tables.

/** @param {number} value @param {number} step @param {string[]} units */
function scaled(value, step, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  const decimals = unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${units[unit]}`;
}

const TIME_UNITS = ["ns", "µs", "ms", "s"];

/** @param {number} ns */
export const time = (ns) => scaled(ns, 1000, TIME_UNITS);
/** @param {number} bytes */
export const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
/** @param {number} perSecond */
export const rate = (perSecond) => scaled(perSecond, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
/** @param {number} perSecond */
export const flopRate = (perSecond) => scaled(perSecond, 1000, ["", "k", "M", "G", "T", "P"].map((it) => `${it}FLOP/s`));
/** @param {number} fraction */
export const percent = (fraction) => `${(fraction * 100).toFixed(1)}%`;
/** @param {number} number */
export const count = (number) => number.toLocaleString("en-US");
/** A count to three significant digits: 512, 16.8M. @param {number} number */
export const roughCount = (number) =>
  number < 1e4 ? number.toFixed(0) : scaled(number, 1000, ["", "k", "M", "G", "T"]).replace(" ", "");
/** A number with as many digits as matter: 32, 2.5. @param {number} number */
export const decimal = (number) => number.toFixed(Number(number < 10 && Math.abs(number - Math.round(number)) >= 0.05));

/**
 * The line that launched a row's work, such as `model.py:30 in forward`.
 * @param {{caller_function?: unknown, caller_file?: unknown, caller_line?: unknown}} row
 */
export function callerOf({ caller_function: signature, caller_file: file, caller_line: line }) {
  const name = String(signature ?? "").replace(/^void |(?<=[\w>])\(.*/g, "");
  return line ? `${String(file).split("/").at(-1)}:${line} in ${name}` : name;
}

/**
 * A time with just the digits that distinguish it from one `step` away.
 * @param {number} ns @param {number} step
 */
export function moment(ns, step) {
  const unit = Math.min(3, Math.floor(Math.log10(Math.max(Math.abs(ns), step, 1)) / 3));
  const decimals = Math.max(0, unit * 3 - Math.floor(Math.log10(Math.max(step, 1))));
  return `${(ns / 1000 ** unit).toFixed(decimals)} ${TIME_UNITS[unit]}`;
}

/**
 * A size such as 64×8, without the trailing axes that are 1.
 * @param {(number | null)[]} axes
 */
export function extent(axes) {
  if (axes.includes(null)) return "";
  return axes.slice(0, 1 + Math.max(0, axes.findLastIndex((axis) => axis !== 1))).join("×");
}
