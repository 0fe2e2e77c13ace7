// The boxes of a flame graph. A box gathers the nodes that have the same names on their path, and
// finds its children only when asked, so the cost follows what is on screen.
import { formatError, formatPlace, formatShare } from "../shared/format.mjs";
import {
  ADMISSION,
  INLINED,
  PROGRAM,
  RUNTIME,
  frames,
  labelOf,
  labelSets,
  strings,
} from "./model/data.mjs";
import { THREAD_STATES, legendKey, shadeOf } from "./palette.mjs";
import { weighNodes } from "./model/stacks.mjs";

/**
 * @typedef {import("./model/selection.mjs").Selection} Selection
 * @typedef {import("./model/stacks.mjs").Weights} Weights
 * @typedef {ReturnType<typeof weighGraph>} Graph what the boxes of one graph share
 */

/**
 * @param {Selection} selection
 * @param {import("./model/fold.mjs").Tree} tree
 * @param {boolean} inverted
 */
function weighGraph(selection, tree, inverted) {
  const { id, profile } = selection.metric;
  const stateOf = labelSets.map((_, set) => (id === "wall" ? labelOf(set, "state") : ""));
  const states = [...THREAD_STATES.keys()]
    .filter((name) => stateOf.includes(name))
    .map((name) => ({
      name,
      ...weighNodes(selection, tree, (i) => stateOf[profile.labels[i]] === name),
    }));
  const noise = selection.noise && weighNodes(selection.noise, tree);
  return { selection, tree, inverted, weights: weighNodes(selection, tree), states, noise };
}

/** A box that spends less than this in its main state is drawn pale. */
const PURE_STATE = 0.8;

/** @param {Selection} selection */
export const ownColour = ({ metric }) => (metric.countName === "Blocks" ? "heap" : "own");

export class FlameBox {
  value = 0;
  /** @type {number[]} */
  nodes = [];
  /** For each node, the one whose weight it carries: itself, or if inverted its stack's leaf. */
  origins = /** @type {number[]} */ ([]);
  /** @type {FlameBox[] | undefined} */
  found;
  /** @type {{name: string, value: number}[] | undefined} */
  foundStates;

  /**
   * @param {Graph} graph
   * @param {FlameBox | null} parent
   * @param {number} name
   */
  constructor(graph, parent, name) {
    this.graph = graph;
    this.parent = parent;
    this.name = name;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
  }

  get text() {
    return this.parent ? strings[this.name] : "all";
  }

  get frame() {
    return this.parent ? frames[this.graph.tree.frame[this.nodes[0]]] : undefined;
  }

  get kind() {
    const {
      frame,
      states: [main],
    } = this;
    if (!frame || frame.flags & PROGRAM) return "root";
    if (frame.flags & ADMISSION) return "unseen";
    if (main) return main.value < this.value * PURE_STATE ? `${main.name} mixed` : main.name;
    return (
      (frame.flags & RUNTIME ? "lib" : ownColour(this.graph.selection)) + shadeOf(this.text, 4)
    );
  }

  get figure() {
    return formatShare(this.value, this.graph.selection.total);
  }

  get facts() {
    const { selection, weights, noise } = this.graph;
    const variance = noise && this.totalOf(noise);
    const amounts = (/** @type {number} */ value, variance = 0) => [
      selection.format(value) + formatError(value, variance),
      formatShare(value, selection.total),
    ];
    const { frame, states } = this;
    const self = this.selfOf(weights);
    const place = frame && formatPlace(strings[frame.file], 0);
    return [
      ["Total", ...amounts(this.value, this.parent ? variance : selection.noise?.total)],
      ...(self ? [["Self", ...amounts(self, noise && this.selfOf(noise))]] : []),
      ...states.map(({ name, value }) => [legendKey(name, name), ...amounts(value)]),
      ...(place ? [[frame.flags & INLINED ? "Inlined from" : "File", place]] : []),
    ];
  }

  /** @param {Weights} weights */
  totalOf(weights) {
    const side = weights[this.graph.inverted && this.parent ? "self" : "total"];
    return this.origins.reduce((sum, node) => sum + side[node], 0);
  }

  /** @param {Weights} weights */
  selfOf(weights) {
    if (this.graph.inverted) return this.depth === 1 ? this.totalOf(weights) : 0;
    return this.nodes.reduce((sum, node) => sum + weights.self[node], 0);
  }

  /** The widest first. */
  get children() {
    return (this.found ??= this.findChildren());
  }

  /** From the root's child down to this one. */
  get path() {
    const names = [];
    for (let box = /** @type {FlameBox} */ (this); box.parent; box = box.parent)
      names.push(box.name);
    return names.reverse().join(".");
  }

  /** Of a wall profile: its time in each state, the longest first. */
  get states() {
    return (this.foundStates ??= this.graph.states
      .map((weights) => ({ name: weights.name, value: this.totalOf(weights) }))
      .filter(({ value }) => value > 0)
      .sort((a, b) => b.value - a.value));
  }

  findChildren() {
    const { tree, inverted } = this.graph;
    const weights = this.graph.weights[inverted ? "self" : "total"];
    /** @type {Map<number, FlameBox>} */
    const boxes = new Map();
    const add = (/** @type {number} */ node, /** @type {number} */ origin) => {
      if (!node || !weights[origin]) return;
      const name = tree.name[node];
      let box = boxes.get(name);
      if (!box) boxes.set(name, (box = new FlameBox(this.graph, this, name)));
      box.value += weights[origin];
      box.nodes.push(node);
      box.origins.push(origin);
    };
    if (!inverted) {
      for (const node of this.nodes) {
        for (let next = tree.firstChild[node]; next; next = tree.nextSibling[next]) add(next, next);
      }
    } else if (this.parent) {
      this.nodes.forEach((node, i) => add(tree.parent[node], this.origins[i]));
    } else {
      for (let node = 1; node < tree.count; node++) add(node, node);
    }
    return [...boxes.values()].sort((a, b) => b.value - a.value);
  }
}

/** @type {FlameBox | undefined} */
let lastRoot;

/**
 * The same box until an argument changes.
 * @param {Selection} selection
 * @param {import("./model/fold.mjs").Tree} tree
 * @param {boolean} inverted
 */
export function flameRoot(selection, tree, inverted) {
  const last = lastRoot?.graph;
  if (
    !lastRoot ||
    last?.selection !== selection ||
    last.tree !== tree ||
    last.inverted !== inverted
  ) {
    lastRoot = new FlameBox(weighGraph(selection, tree, inverted), null, 0);
    Object.assign(lastRoot, { value: selection.total, nodes: [0], origins: [0] });
  }
  return lastRoot;
}

/**
 * The box at a path, or the nearest above it that the selection has.
 * @param {FlameBox} root
 * @param {string} path
 */
export function boxAt(root, path) {
  let box = root;
  for (const name of path.split(".")) {
    const child = box.children.find((other) => String(other.name) === name);
    if (!child) break;
    box = child;
  }
  return box;
}
