// The flame graph's view: the shared graph, with its search, legend and buttons.
import { byId, fill } from "../shared/dom.mjs";
import { FlameGraph, describeMatches } from "../shared/flame.mjs";
import { tree } from "./data.mjs";
import { boxAt, flameRoots, ownColour } from "./flame_tree.mjs";
import { legendKey } from "./palette.mjs";
import { functionsFound, isFunction, sumOnce, weightsOf } from "./stacks.mjs";
import { state, update } from "./state.mjs";

/** @typedef {import("./flame_tree.mjs").FlameBox} FlameBox */

/** @type {FlameBox} */
let zoomed;
const graph = new FlameGraph(byId("flame-scroll"), (/** @type {FlameBox} */ box) =>
  update({ zoom: box.path, fn: isFunction(box.nodes[0]) ? box.text : state.fn }),
);

/** @param {import("./selection.mjs").Selection} selection */
export function drawFlame(selection) {
  const found = state.search ? functionsFound(state.search) : [];
  const isMatch = (/** @type {number} */ node) => isFunction(node) && found[tree.name[node]];
  const [sum] = state.search
    ? sumOnce(weightsOf(selection).total, 1, (node) => (isMatch(node) ? 0 : -1))
    : [0];
  zoomed = boxAt(flameRoots(selection)[Number(!!state.inverted)], state.zoom);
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
    state.search && describeMatches(sum, selection.total, selection.format),
  );
  fill(byId("flame-legend"), ...keys);
  byId("invert").setAttribute("aria-pressed", String(!!state.inverted));
  byId("unzoom").toggleAttribute("disabled", !zoomed.parent);
  byId("inspect").toggleAttribute("disabled", !zoomed.parent);
  graph.show(zoomed, (box) => isMatch(box.nodes[0]));
}

export const invertFlame = () => update({ inverted: state.inverted ? "" : "1", zoom: "" });

export function connectFlame() {
  byId("invert").addEventListener("click", invertFlame);
  byId("unzoom").addEventListener("click", () => update({ zoom: "" }));
  byId("inspect").addEventListener("click", () => update({ view: "functions", fn: zoomed.text }));
}
