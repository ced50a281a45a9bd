// Merges the page's stacks into the tree that a flame graph draws.

/**
 * @typedef {object} Call
 * @property {number} id Its position among the calls of its tree.
 * @property {"root" | "own" | "library" | "kernel" | "transfer" | "other"} kind
 * @property {string} label
 * @property {string} whole What a search looks in.
 * @property {number | null} kernel Its rank in the table of kernels.
 * @property {number} ns
 * @property {number} count
 * @property {Call | null} parent
 * @property {Call[]} children Costliest first.
 */

/**
 * Every call, with the root first and each one after its parent.
 * @param {import("./model").FlameData} flame @param {import("./model").Kernel[]} kernels
 * @param {{libraries: boolean, only: number | null}} options `only` is the rank of the one kernel to include.
 */
export function mergeCalls({ frames, nodes, leaves, samples }, kernels, { libraries, only }) {
  /** @type {Call[]} */
  const calls = [{ id: 0, kind: "root", label: "All", whole: "", kernel: null, ns: 0, count: 0, parent: null, children: [] }];
  /** @type {Map<string, Call>} */
  const known = new Map();
  /** @typedef {[key: string, kind: Call["kind"], label: string, whole: string, kernel?: number | null]} Step */

  /** @param {number | null} leaf @returns {Step} */
  function lastStep(leaf) {
    if (leaf === null) return ["cheaper", "other", "(cheaper stacks)", ""];
    const { kernel, name, is_transfer } = leaves[leaf];
    const { short, whole } = kernel === null ? { short: name ?? "", whole: name ?? "" } : kernels[kernel].name;
    return [`leaf ${leaf}`, is_transfer ? "transfer" : "kernel", short, whole, kernel];
  }

  for (const [node, leaf, caller, ns, count] of samples) {
    if (only !== null && (leaf === null || leaves[leaf].kernel !== only)) continue;
    const steps = [lastStep(leaf)];
    if (node === null && leaf !== null) steps.push(["none", "other", "(no stack)", "(no stack)"]);
    for (let at = node; at !== null; at = nodes[at][0]) {
      const frame = nodes[at][1];
      const { label, whole, is_library } = frames[frame];
      if (libraries || !is_library || frame === caller) steps.push([`frame ${frame}`, is_library ? "library" : "own", label, whole]);
    }
    let parent = calls[0];
    parent.ns += ns;
    parent.count += count;
    for (const [key, kind, label, whole, kernel = null] of steps.reverse()) {
      let call = known.get(`${parent.id} ${key}`);
      if (!call) {
        call = { id: calls.length, kind, label, whole, kernel, ns: 0, count: 0, parent, children: [] };
        known.set(`${parent.id} ${key}`, call);
        calls.push(call);
        parent.children.push(call);
      }
      call.ns += ns;
      call.count += count;
      parent = call;
    }
  }
  for (const call of calls) call.children.sort((a, b) => b.ns - a.ns);
  return calls;
}

/**
 * The calls that contain every word, and their time. A match inside another adds no time.
 * @param {Call[]} calls @param {string[]} words In lower case.
 */
export function findCalls(calls, words) {
  /** @type {Set<Call>} */
  const found = new Set();
  /** @type {Set<Call | null>} */
  const covered = new Set();
  let ns = 0;
  for (const call of words.length > 0 ? calls.slice(1) : []) {
    const text = `${call.label} ${call.whole}`.toLowerCase();
    if (words.every((word) => text.includes(word))) found.add(call);
    if (covered.has(call.parent) || found.has(call)) covered.add(call);
    if (found.has(call) && !covered.has(call.parent)) ns += call.ns;
  }
  return { found, ns };
}
