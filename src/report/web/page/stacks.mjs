// Sums over the tree of stacks. A sample counts once for a function, a call or a line, however
// often its stack repeats it.
import { findNames } from "../shared/names.mjs";
import { PROGRAM, frames, strings, tree } from "./data.mjs";
import { perSelection } from "./selection.mjs";

/**
 * @typedef {import("./selection.mjs").Selection} Selection
 * @typedef {{self: Float64Array, total: Float64Array}} Weights for each node
 * @typedef {{name: number, self: number, total: number, frame: number}} FunctionCost
 */

/**
 * @param {Selection} selection
 * @param {(sample: number) => boolean} [wanted]
 * @returns {Weights}
 */
export function weighNodes({ metric, values }, wanted) {
  const self = new Float64Array(tree.count);
  for (let i = 0; i < values.length; i++) {
    if (!wanted || wanted(i)) self[metric.profile.nodes[i]] += values[i];
  }
  const total = self.slice();
  for (let node = tree.count - 1; node > 0; node--) total[tree.parent[node]] += total[node];
  return { self, total };
}

export const weightsOf = perSelection(weighNodes);

/** @param {number} node */
export const isFunction = (node) => node > 0 && !(frames[tree.frame[node]].flags & PROGRAM);

const functionNames = [...new Set(frames.map(({ name, flags }) => (flags & PROGRAM ? 0 : name)))];

/**
 * For each string, whether it names a function that the search finds.
 * @param {string} search
 */
export function functionsFound(search) {
  const found = strings.map(() => !search);
  const names = search ? functionNames.map((name) => strings[name]) : [];
  findNames(names, search).forEach((isFound, i) => (found[functionNames[i]] = isFound));
  return found;
}

/**
 * For each key below `limit`, the value of the samples that have a node with that key.
 * @param {Float64Array} total
 * @param {number} limit
 * @param {(node: number) => number} keyOf -1 for none
 */
export function sumOnce(total, limit, keyOf) {
  const sums = new Float64Array(limit);
  const open = new Int32Array(limit);
  // A node to enter, or the complement of a key to leave.
  const work = [0];
  for (let node; (node = work.pop()) !== undefined;) {
    if (node < 0) {
      open[~node]--;
      continue;
    }
    const key = node ? keyOf(node) : -1;
    if (key >= 0) {
      if (!open[key]++) sums[key] += total[node];
      work.push(~key);
    }
    for (let child = tree.firstChild[node]; child; child = tree.nextSibling[child]) {
      if (total[child] > 0) work.push(child);
    }
  }
  return sums;
}

/** Each function's `frame` is its costliest. */
export const functionsOf = perSelection((selection) => {
  const { self, total } = weightsOf(selection);
  const totals = sumOnce(total, strings.length, (node) =>
    isFunction(node) ? tree.name[node] : -1,
  );
  const frameSelf = new Float64Array(frames.length);
  const frameTotal = new Float64Array(frames.length);
  for (let node = 1; node < tree.count; node++) {
    frameSelf[tree.frame[node]] += self[node];
    frameTotal[tree.frame[node]] += total[node];
  }
  /** @type {Map<number, FunctionCost>} */
  const costs = new Map();
  frames.forEach(({ name, flags }, frame) => {
    if (!frameTotal[frame] || flags & PROGRAM) return;
    const cost = costs.get(name) ?? { name, self: 0, total: totals[name], frame };
    const lead = frameSelf[frame] - frameSelf[cost.frame];
    if ((lead || frameTotal[frame] - frameTotal[cost.frame]) > 0) cost.frame = frame;
    cost.self += frameSelf[frame];
    costs.set(name, cost);
  });
  return [...costs.values()].sort((a, b) => b.self - a.self || b.total - a.total);
});

/**
 * The functions that call one, or that it calls, the costliest first.
 * @param {Selection} selection
 * @param {number} name
 * @param {"callers" | "callees"} side
 */
export function neighbours(selection, name, side) {
  const sums = sumOnce(weightsOf(selection).total, strings.length, (node) => {
    const parent = tree.parent[node];
    const [own, other] = side === "callers" ? [node, parent] : [parent, node];
    return tree.name[own] === name && isFunction(parent) ? tree.name[other] : -1;
  });
  /** @type {{name: number, value: number}[]} */
  const found = [];
  sums.forEach((value, other) => value > 0 && found.push({ name: other, value }));
  return found.sort((a, b) => b.value - a.value);
}

/**
 * A function's lines, in order.
 * @param {Selection} selection
 * @param {number} name
 */
export function linesOf(selection, name) {
  const { self, total } = weightsOf(selection);
  /** @type {{file: number, line: number, self: number, total: number}[]} */
  const lines = [];
  const indexes = new Map();
  const indexOfFrame = frames.map(({ name: own, file, line, flags }) => {
    if (own !== name || flags & PROGRAM) return -1;
    const place = `${file}:${line}`;
    if (!indexes.has(place)) indexes.set(place, lines.push({ file, line, self: 0, total: 0 }) - 1);
    return indexes.get(place);
  });
  const totals = sumOnce(total, lines.length, (node) => {
    const index = indexOfFrame[tree.frame[node]];
    if (index >= 0) lines[index].self += self[node];
    return index;
  });
  return lines
    .map((line, index) => ({ ...line, total: totals[index] }))
    .filter((line) => line.total > 0)
    .sort((a, b) => a.line - b.line);
}
