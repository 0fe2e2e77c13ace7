// The functions view: the table, and beside it one function's callers and callees.
import { byId, choiceRow, fill, make, makeTable } from "../shared/dom.mjs";
import { formatCount, formatError, formatShare } from "../shared/format.mjs";
import { costCell, nameCell } from "./cells.mjs";
import { strings } from "./model/data.mjs";
import { whyAbsent } from "./empty.mjs";
import {
  chosenFunction,
  drawFunctionTable,
  listedFunctions,
  varianceOf,
} from "./function_table.mjs";
import { neighbours } from "./model/stacks.mjs";
import { state, update } from "./model/state.mjs";

/** @typedef {import("./model/stacks.mjs").FunctionCost} FunctionCost */
/** @typedef {import("./model/selection.mjs").Selection} Selection */

const MOST_NEIGHBOURS = 100;

/**
 * A function's name and cost, with ways to its other views.
 * @param {Selection} selection
 * @param {FunctionCost} cost
 * @param {string} otherView
 * @param {string} otherTitle
 */
export function functionHeading(selection, cost, otherView, otherTitle) {
  const fn = strings[cost.name];
  // As an expression, some names would be taken for plain text.
  const search = /operator|^\[/.test(fn) ? fn : `^${fn.replace(/[^\w\s:<>,]/g, "\\$&")}$`;
  const figure = (/** @type {string} */ title, /** @type {"own" | "self" | "total"} */ part) =>
    make(
      "span",
      {},
      `${title} `,
      make("b", {}, selection.format(cost[part])),
      formatError(cost[part], varianceOf(selection, cost, part)),
      ` ${formatShare(cost[part], selection.total)}`,
    );
  return make(
    "header.function",
    {},
    make("h2", {}, fn),
    make(
      "p",
      {},
      cost.own > cost.self && figure("Own", "own"),
      figure("Self", "self"),
      figure("Total", "total"),
      make("button.link", { click: () => update({ view: otherView, fn }) }, otherTitle),
      make(
        "button.link",
        { click: () => update({ view: "flame", search, zoom: "" }) },
        "Flame graph",
      ),
    ),
  );
}

/**
 * @param {Selection} selection
 * @param {FunctionCost} cost
 * @param {"callers" | "callees"} side
 */
function neighbourList(selection, cost, side) {
  const wanted = side === "callers" && !state.system ? "own callers" : side;
  const found = neighbours(selection, cost.name, wanted);
  const variances = selection.noise && neighbours(selection.noise, cost.name, wanted);
  const direct = wanted === side ? found : neighbours(selection, cost.name, side);
  const rows = [...found]
    .slice(0, MOST_NEIGHBOURS)
    .map(([name, value]) =>
      choiceRow(
        `${side} ${name}`,
        () => update({ fn: strings[name] }),
        costCell(
          value,
          { total: cost.total, format: selection.format },
          variances && (variances.get(name) ?? 0),
        ),
        nameCell(strings[name], 0, [[", through ", direct.has(name) ? "" : "system code"]]),
      ),
    );
  const rest = found.size - rows.length;
  return make(
    "section",
    { id: side },
    make("h3", {}, side === "callers" ? "Called by" : "Calls"),
    rows.length ? makeTable([], rows) : make("p.faint", {}, "No function in the samples."),
    rest > 0 && make("p.faint", {}, `And ${formatCount(rest)} more.`),
  );
}

/** @param {Selection} selection */
export function drawFunctions(selection) {
  const cost = state.fn ? chosenFunction(selection) : listedFunctions(selection)[0];
  drawFunctionTable(byId("function-list"), selection, cost, true);
  if (!cost) return fill(byId("function-detail"), ...(state.fn ? whyAbsent(selection) : []));
  fill(
    byId("function-detail"),
    functionHeading(selection, cost, "source", "Source"),
    neighbourList(selection, cost, "callers"),
    neighbourList(selection, cost, "callees"),
  );
}
