// Places values along an axis, and picks round ones to label.

/**
 * @typedef {object} Scale
 * @property {(value: number) => number} place From 0 at the axis's start to 1 at its end.
 * @property {(place: number) => number} value
 * @property {(most: number) => {value: number, step: number}[]} ticks
 */

/** @param {number} low @param {number} high @param {number} unit Ticks are round in this unit. @returns {Scale} */
export function linear(low, high, unit = 1) {
  const width = Math.max(high - low, 1);
  return {
    place: (value) => (value - low) / width,
    value: (place) => low + place * width,
    ticks(most) {
      const least = Math.max(width / Math.max(most, 1), 1) / unit;
      const decade = 10 ** Math.floor(Math.log10(least));
      const step = decade * ([1, 2, 5].find((it) => it * decade >= least) ?? 10) * unit;
      const first = Math.ceil(low / step);
      const length = Math.floor((low + width) / step) - first + 1;
      return Array.from({ length }, (_, at) => ({ value: (first + at) * step, step }));
    },
  };
}

/** @param {number} low @param {number} high @returns {Scale} */
export function logarithmic(low, high) {
  const width = Math.log(high / low);
  return {
    place: (value) => Math.log(Math.max(value, low) / low) / width,
    value: (place) => low * Math.exp(place * width),
    ticks(most) {
      const first = Math.floor(Math.log10(low));
      const decades = Array.from({ length: Math.ceil(Math.log10(high)) - first + 1 }, (_, at) => 10 ** (first + at));
      const choices = [[1, 2, 5], [1, 3], [1]].map((factors) =>
        decades
          .flatMap((step) => factors.map((factor) => ({ value: factor * step, step })))
          .filter(({ value }) => value >= low && value <= high),
      );
      const fitting = choices.find((ticks) => ticks.length <= most);
      return fitting ?? choices[2].filter((_, at, all) => at % Math.ceil(all.length / most) === 0);
    },
  };
}

/**
 * An axis for durations, with a little room at each end. A wide range is logarithmic.
 * @param {number} low @param {number} high
 */
export function durations(low, high) {
  if (high > 10 * Math.max(low, 1)) return logarithmic(Math.max(low, 1) / 1.15, high * 1.15);
  const room = Math.max((high - low) * 0.05, high * 0.005, 1);
  return linear(Math.max(0, low - room), high + room);
}
