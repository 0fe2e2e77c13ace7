// The functions view: the table, and beside it one function's callers and callees.
import { strings } from "./data.mjs";
import { byId, choiceRow, fill, make, makeTable } from "../shared/dom.mjs";
import { formatCount, formatShare } from "../shared/format.mjs";
import {
  chosenFunction,
  costCell,
  drawFunctionTable,
  listedFunctions,
  nameCell,
} from "./function_table.mjs";
import { neighbours } from "./stacks.mjs";
import { update } from "./state.mjs";

/** @typedef {import("./stacks.mjs").FunctionCost} FunctionCost */
/** @typedef {import("./selection.mjs").Selection} Selection */

const MOST_NEIGHBOURS = 100;

/**
 * A function's name and cost, with ways to its other views.
 * @param {Selection} selection
 * @param {FunctionCost} cost
 * @param {string} otherView
 * @param {string} otherTitle
 */
export function functionHeading({ format, total }, cost, otherView, otherTitle) {
  const fn = strings[cost.name];
  const search = `^${fn.replace(/[^\w\s:]/g, "\\$&")}$`;
  const figure = (/** @type {string} */ title, /** @type {number} */ value) =>
    make("span", {}, `${title} `, make("b", {}, format(value)), ` ${formatShare(value, total)}`);
  return make(
    "header.function",
    {},
    make("h2", {}, fn),
    make(
      "p",
      {},
      figure("Self", cost.self),
      figure("Total", cost.total),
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
  const found = neighbours(selection, cost.name, side);
  const rows = found
    .slice(0, MOST_NEIGHBOURS)
    .map(({ name, value }) =>
      choiceRow(
        `${side} ${name}`,
        () => update({ fn: strings[name] }),
        costCell(value, { total: cost.total, format: selection.format }),
        nameCell(strings[name]),
      ),
    );
  const rest = found.length - rows.length;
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
  const cost = chosenFunction(selection) ?? listedFunctions(selection)[0];
  drawFunctionTable(byId("function-list"), selection, cost, true);
  if (!cost) return fill(byId("function-detail"));
  fill(
    byId("function-detail"),
    functionHeading(selection, cost, "source", "Source"),
    neighbourList(selection, cost, "callers"),
    neighbourList(selection, cost, "callees"),
  );
}
