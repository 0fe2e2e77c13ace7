// Sums over the tree of stacks. A sample counts once for a function, a call or a line, however
// often its stack repeats it.
import { findNames, isUnnamed } from "../../shared/names.mjs";
import { ADMISSION, PROGRAM, RUNTIME, frames, strings, tree } from "./data.mjs";
import { perSelection } from "./selection.mjs";

/**
 * @typedef {import("./selection.mjs").Selection} Selection
 * @typedef {{self: Float64Array, total: Float64Array}} Weights for each node
 * @typedef {{self: number, own: number, total: number}} Cost `own` is the self, and that of the
 *   system code that it calls
 *
 * @typedef {object} FunctionFacts
 * @property {number} name
 * @property {number} frame its costliest
 * @property {number} inside the system function under which most of its own lies, or 0
 * @property {number} namedCaller if it has no name itself, the nearest that has one
 * @typedef {Cost & FunctionFacts} FunctionCost
 */

/**
 * @param {Selection} selection
 * @param {import("./fold.mjs").Tree} shape
 * @param {(sample: number) => boolean} [wanted]
 * @returns {Weights}
 */
export function weighNodes({ metric, values }, { into, parent } = tree, wanted) {
  const self = new Float64Array(tree.count);
  metric.profile.nodes.forEach((node, i) => {
    if (!wanted || wanted(i)) self[into ? into[node] : node] += values[i];
  });
  const total = self.slice();
  for (let node = tree.count - 1; node > 0; node--) total[parent[node]] += total[node];
  return { self, total };
}

export const weightsOf = perSelection(weighNodes);

/** @param {number} node */
export const isFunction = (node) => node > 0 && !(frames[tree.frame[node]].flags & PROGRAM);

/** For each node, the nearest at or above it that is the user's own code, or 0. */
export const owners = new Int32Array(tree.count);
/** Likewise, the nearest that also has a name; and the system function that its owner called. */
const [namedOwners, entries] = [owners.slice(), owners.slice()];
/** The nearest that is not one of Vigil's own functions. */
const leaves = owners.slice();
const vigil = strings.map((name) => name.startsWith("[vigil] "));
const unnamed = strings.map(isUnnamed);
for (let node = 1; node < tree.count; node++) {
  const parent = tree.parent[node];
  const isOwn = !(frames[tree.frame[node]].flags & (RUNTIME | ADMISSION | PROGRAM));
  const isVigil = vigil[tree.name[node]];
  owners[node] = isOwn ? node : owners[parent];
  namedOwners[node] = isOwn && !unnamed[tree.name[node]] ? node : namedOwners[parent];
  entries[node] = isOwn || !owners[node] ? 0 : entries[parent] || (isVigil ? 0 : node);
  leaves[node] = isVigil && isFunction(parent) ? leaves[parent] : node;
}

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

/** Each frame's cost. Recursion counts again in these totals, so they serve only to rank. */
const frameCostsOf = perSelection((selection) => {
  const { self, total } = weightsOf(selection);
  const costs = frames.map(() => ({ self: 0, own: 0, total: 0 }));
  for (let node = 1; node < tree.count; node++) {
    costs[tree.frame[node]].self += self[node];
    costs[tree.frame[node]].total += total[node];
    costs[tree.frame[owners[node] || leaves[node]]].own += self[node];
  }
  return costs;
});

/** @type {(a: Cost, b: Cost) => number} */
const ownFirst = (a, b) => b.own - a.own || b.self - a.self || b.total - a.total;

/**
 * For each function, the name that is related to most of its own, and how much that is.
 * @param {Selection} selection
 * @param {(node: number) => number} relatedTo a node, or 0
 */
function mostRelated(selection, relatedTo) {
  /** @type {Map<number, number>} */
  const sums = new Map();
  /** @type {Map<number, {name: number, sum: number}>} */
  const most = new Map();
  weightsOf(selection).self.forEach((value, node) => {
    const name = value && tree.name[relatedTo(node)];
    if (!name) return;
    const owner = tree.name[owners[node] || leaves[node]];
    const sum = (sums.get(owner * strings.length + name) ?? 0) + value;
    sums.set(owner * strings.length + name, sum);
    if (sum > (most.get(owner)?.sum ?? 0)) most.set(owner, { name, sum });
  });
  return most;
}

/** By name, with the user's own code first. */
export const functionsOf = perSelection((selection) => {
  const totals = sumOnce(weightsOf(selection).total, strings.length, (node) =>
    isFunction(node) ? tree.name[node] : -1,
  );
  const frameCosts = frameCostsOf(selection);
  /** @type {Map<number, FunctionCost>} */
  const costs = new Map();
  frames.forEach(({ name, flags }, frame) => {
    if (!frameCosts[frame].total || flags & PROGRAM) return;
    const fresh = { name, self: 0, own: 0, total: totals[name], frame, inside: 0, namedCaller: 0 };
    const cost = costs.get(name) ?? fresh;
    if (ownFirst(frameCosts[frame], frameCosts[cost.frame]) < 0) cost.frame = frame;
    cost.self += frameCosts[frame].self;
    cost.own += frameCosts[frame].own;
    costs.set(name, cost);
  });
  const insides = mostRelated(selection, (node) => entries[node]);
  const callers = mostRelated(selection, (node) =>
    namedOwners[node] === owners[node] ? 0 : namedOwners[node],
  );
  for (const cost of costs.values()) {
    const inside = insides.get(cost.name);
    cost.inside = inside && inside.sum > cost.own / 2 ? inside.name : 0;
    cost.namedCaller = callers.get(cost.name)?.name ?? 0;
  }
  return new Map([...costs].sort(([, a], [, b]) => ownFirst(a, b)));
});

/**
 * The functions that call one, or that it calls, the costliest first.
 * @param {Selection} selection
 * @param {number} name
 * @param {"callers" | "own callers" | "callees"} side the second passes over system code
 */
export function neighbours(selection, name, side) {
  const sums = sumOnce(weightsOf(selection).total, strings.length, (node) => {
    const parent = (side === "own callers" && owners[tree.parent[node]]) || tree.parent[node];
    const [own, other] = side === "callees" ? [parent, node] : [node, parent];
    return tree.name[own] === name && isFunction(parent) ? tree.name[other] : -1;
  });
  /** @type {Map<number, number>} */
  const found = new Map();
  sums.forEach((value, other) => value > 0 && found.set(other, value));
  return new Map([...found].sort((a, b) => b[1] - a[1]));
}

/**
 * A function's lines, in order, by "file:line".
 * @param {Selection} selection
 * @param {number} name
 */
export function linesOf(selection, name) {
  const frameCosts = frameCostsOf(selection);
  /** @type {(Cost & {file: number, line: number})[]} */
  const lines = [];
  /** @type {Map<string, number>} */
  const indexes = new Map();
  const indexOfFrame = frames.map(({ name: other, file, line, flags }, frame) => {
    if (other !== name || flags & PROGRAM || !frameCosts[frame].total) return -1;
    const place = `${file}:${line}`;
    const index = indexes.get(place) ?? lines.push({ file, line, self: 0, own: 0, total: 0 }) - 1;
    indexes.set(place, index);
    lines[index].self += frameCosts[frame].self;
    lines[index].own += frameCosts[frame].own;
    return index;
  });
  const totals = sumOnce(
    weightsOf(selection).total,
    lines.length,
    (node) => indexOfFrame[tree.frame[node]],
  );
  totals.forEach((total, index) => (lines[index].total = total));
  lines.sort((a, b) => a.line - b.line);
  return new Map(lines.map((cost) => [`${cost.file}:${cost.line}`, cost]));
}
