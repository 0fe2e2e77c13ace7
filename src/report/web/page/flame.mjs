// The flame graph's view: the shared graph, with its search, legend and buttons.
import { byId, fill } from "../shared/dom.mjs";
import { FlameGraph, describeMatches } from "../shared/flame.mjs";
import { formatError } from "../shared/format.mjs";
import { tree } from "./model/data.mjs";
import { boxAt, flameRoot, ownColour } from "./flame_tree.mjs";
import { foldedTree } from "./model/fold.mjs";
import { legendKey } from "./palette.mjs";
import { functionsFound, isFunction, sumOnce, weightsOf } from "./model/stacks.mjs";
import { state, update } from "./model/state.mjs";

/** @typedef {import("./flame_tree.mjs").FlameBox} FlameBox */

const SHAPES = /** @type {const} */ (["inverted", "folded", "trimmed"]);

/** @type {FlameBox} */
let zoomed;
const graph = new FlameGraph(byId("flame-scroll"), (/** @type {FlameBox} */ box) =>
  update({ zoom: box.path, fn: isFunction(box.nodes[0]) ? box.text : state.fn }),
);

/** @param {import("./model/selection.mjs").Selection} selection */
export function drawFlame(selection) {
  const found = state.search ? functionsFound(state.search) : [];
  const isMatch = (/** @type {number} */ node) => isFunction(node) && found[tree.name[node]];
  const sumIn = (/** @type {import("./model/selection.mjs").Selection} */ part) =>
    sumOnce(weightsOf(part).total, 1, (node) => (isMatch(node) ? 0 : -1))[0];
  const format = (/** @type {number} */ sum) =>
    selection.format(sum) + formatError(sum, selection.noise && sumIn(selection.noise));
  const shape = foldedTree(!!state.folded, !!state.trimmed);
  zoomed = boxAt(flameRoot(selection, shape, !!state.inverted), state.zoom);
  const keys =
    state.metric === "wall"
      ? zoomed.states.map(({ name }) => legendKey(name, name))
      : [
          legendKey(ownColour(selection), "program"),
          legendKey("lib", "system"),
          legendKey("unseen", "not seen"),
        ];
  fill(
    byId("flame-status"),
    state.search && describeMatches(sumIn(selection), selection.total, format),
  );
  fill(byId("flame-legend"), ...keys);
  for (const key of SHAPES) byId(key).setAttribute("aria-pressed", String(!!state[key]));
  byId("unzoom").toggleAttribute("disabled", !zoomed.parent);
  byId("inspect").toggleAttribute("disabled", !zoomed.parent);
  fill(
    byId("inspect"),
    zoomed.parent && !isFunction(zoomed.nodes[0])
      ? "This program's functions"
      : "Callers and callees",
  );
  graph.show(zoomed, (box) => isMatch(box.nodes[0]));
}

/** @param {(typeof SHAPES)[number]} key */
export const reshapeFlame = (key) => update({ [key]: state[key] ? "" : "1", zoom: "" });

/** A program's frame is no function, so it leads to that program's functions. */
function inspect() {
  if (isFunction(zoomed.nodes[0])) return update({ view: "functions", fn: zoomed.text });
  const filters = new Map([...state.filters, ["process", zoomed.text]]);
  update({ view: "functions", fn: "", filters });
}

export function connectFlame() {
  for (const key of SHAPES) byId(key).addEventListener("click", () => reshapeFlame(key));
  byId("unzoom").addEventListener("click", () => update({ zoom: "" }));
  byId("inspect").addEventListener("click", inspect);
}
