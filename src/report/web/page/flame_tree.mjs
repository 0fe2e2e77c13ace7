// The boxes of a flame graph. A box gathers the nodes that have the same names on their path, and
// finds its children only when asked, so the cost follows what is on screen.
import { formatPlace, formatShare } from "../shared/format.mjs";
import { ADMISSION, INLINED, PROGRAM, RUNTIME } from "./data.mjs";
import { frames, labelOf, labelSets, strings, tree } from "./data.mjs";
import { THREAD_STATES, legendKey, shadeOf } from "./palette.mjs";
import { perSelection } from "./selection.mjs";
import { weighNodes, weightsOf } from "./stacks.mjs";

/** @typedef {import("./selection.mjs").Selection} Selection */

const stateWeightsOf = perSelection((selection) => {
  const { labels } = selection.metric.profile;
  const states = labelSets.map((_, set) => labelOf(set, "state"));
  return [...THREAD_STATES.keys()]
    .filter((name) => states.includes(name))
    .map((name) => ({ name, ...weighNodes(selection, (i) => states[labels[i]] === name) }));
});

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
   * @param {Selection} selection
   * @param {boolean} inverted
   * @param {FlameBox | null} parent
   * @param {number} name
   */
  constructor(selection, inverted, parent, name) {
    this.selection = selection;
    this.inverted = inverted;
    this.parent = parent;
    this.name = name;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
  }

  get text() {
    return this.parent ? strings[this.name] : "all";
  }

  get frame() {
    return this.parent ? frames[tree.frame[this.nodes[0]]] : undefined;
  }

  get kind() {
    const {
      frame,
      states: [main],
    } = this;
    if (!frame || frame.flags & PROGRAM) return "root";
    if (frame.flags & ADMISSION) return "unseen";
    if (main) return main.value < this.value * PURE_STATE ? `${main.name} mixed` : main.name;
    return (frame.flags & RUNTIME ? "lib" : ownColour(this.selection)) + shadeOf(this.text, 4);
  }

  get figure() {
    return formatShare(this.value, this.selection.total);
  }

  get facts() {
    const { format, total } = this.selection;
    const amounts = (/** @type {number} */ value) => [format(value), formatShare(value, total)];
    const { frame, self, states } = this;
    const place = frame && formatPlace(strings[frame.file], 0);
    return [
      ["Total", ...amounts(this.value)],
      ...(self ? [["Self", ...amounts(self)]] : []),
      ...states.map(({ name, value }) => [legendKey(name, name), ...amounts(value)]),
      ...(place ? [[frame.flags & INLINED ? "Inlined from" : "File", place]] : []),
    ];
  }

  /** What its own function spent, not its callees. */
  get self() {
    const { self } = weightsOf(this.selection);
    if (this.inverted) return this.depth === 1 ? this.value : 0;
    return this.nodes.reduce((sum, node) => sum + self[node], 0);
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
    return (this.foundStates ??= this.selection.metric.id === "wall" ? this.findStates() : []);
  }

  findStates() {
    const side = this.inverted && this.parent ? "self" : "total";
    return stateWeightsOf(this.selection)
      .map((of) => ({
        name: of.name,
        value: this.origins.reduce((sum, i) => sum + of[side][i], 0),
      }))
      .filter(({ value }) => value > 0)
      .sort((a, b) => b.value - a.value);
  }

  findChildren() {
    const weights = weightsOf(this.selection)[this.inverted ? "self" : "total"];
    /** @type {Map<number, FlameBox>} */
    const boxes = new Map();
    const add = (/** @type {number} */ node, /** @type {number} */ origin) => {
      if (!node || !weights[origin]) return;
      const name = tree.name[node];
      let box = boxes.get(name);
      if (!box) boxes.set(name, (box = new FlameBox(this.selection, this.inverted, this, name)));
      box.value += weights[origin];
      box.nodes.push(node);
      box.origins.push(origin);
    };
    if (!this.inverted) {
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

/** The root from the top down, and the inverted one. */
export const flameRoots = perSelection((selection) =>
  [false, true].map((inverted) => {
    const root = new FlameBox(selection, inverted, null, 0);
    return Object.assign(root, { value: selection.total, nodes: [0], origins: [0] });
  }),
);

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
