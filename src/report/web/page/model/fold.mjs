// Trees of stacks with some frames left out, by the rules of src/report/svg/flame_tree.c. They keep
// the numbers of the whole tree's nodes, and say which node has taken each one's place.
import { PROGRAM, frames, tree } from "./data.mjs";
import { owners } from "./stacks.mjs";

/** @typedef {typeof tree & {into?: Int32Array}} Tree */

const LONGEST_CYCLE = 32;

/**
 * The node above from which a node's calls repeat, as the first b of a;b;a;b; or else itself.
 * @param {Int32Array} parent
 * @param {number} node
 */
function withoutRepeat(parent, node) {
  for (let cycle = 1, start = parent[node]; start && cycle <= LONGEST_CYCLE; cycle++) {
    let [same, low, high] = [0, node, start];
    for (; same < cycle && high && tree.name[low] === tree.name[high]; same++) {
      [low, high] = [parent[low], parent[high]];
    }
    if (same === cycle) return start;
    start = parent[start];
  }
  return node;
}

/** For each node, whether it is system code that the user's own does not call directly. */
function findIndirect() {
  const leadsToOwn = new Uint8Array(tree.count);
  for (let node = tree.count - 1; node > 0; node--) {
    leadsToOwn[tree.parent[node]] |= leadsToOwn[node] | Number(owners[node] === node);
  }
  return leadsToOwn.map((leads, node) => {
    const owner = owners[node];
    if (owner) return Number(owner !== node && owner !== tree.parent[node]);
    return frames[tree.frame[node]].flags & PROGRAM ? 0 : leads;
  });
}

/**
 * @param {boolean} recursion whether to fold it
 * @param {boolean} system likewise
 * @returns {Tree}
 */
function fold(recursion, system) {
  const isLeftOut = system ? findIndirect() : [];
  const [parent, into, firstChild, nextSibling] = [0, 1, 2, 3].map(
    () => new Int32Array(tree.count),
  );
  for (let node = 1; node < tree.count; node++) {
    const above = (parent[node] = into[tree.parent[node]]);
    into[node] = isLeftOut[node] ? above : recursion ? withoutRepeat(parent, node) : node;
    if (into[node] !== node) continue;
    nextSibling[node] = firstChild[above];
    firstChild[above] = node;
  }
  return { ...tree, parent, into, firstChild, nextSibling };
}

/** @type {Tree[]} */
const trees = [tree];

/**
 * @param {boolean} recursion
 * @param {boolean} system
 */
export const foldedTree = (recursion, system) =>
  (trees[Number(recursion) + 2 * Number(system)] ??= fold(recursion, system));
