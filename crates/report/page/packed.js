// Decodes the numbers that `src/page/packed.rs` encodes.

/**
 * Reads records of `width` numbers each, and returns one array for each of their fields.
 * @param {import("./model").Packed} text @param {number} width
 */
export function unpack(text, width) {
  const bytes = atob(text);
  let numbers = 0;
  for (let at = 0; at < bytes.length; at++) if (bytes.charCodeAt(at) < 128) numbers++;
  const fields = Array.from({ length: width }, () => new Float64Array(numbers / width));
  let at = 0;
  for (let record = 0; record < numbers / width; record++) {
    for (let field = 0; field < width; field++) {
      // Shifts would cut a number to 32 bits.
      let value = 0;
      for (let weight = 1, byte = 128; byte >= 128; weight *= 128) {
        byte = bytes.charCodeAt(at++);
        value += (byte & 127) * weight;
      }
      fields[field][record] = value;
    }
  }
  return fields;
}

/**
 * Turns deltas into absolute values, starting from `origin`.
 * @param {Float64Array} steps @param {number} origin
 */
export function accumulate(steps, origin) {
  for (let at = 0; at < steps.length; at++) steps[at] = origin += steps[at];
  return steps;
}
