// The sortable table of functions, which the functions view and the source view share.
import { choiceRow, emptyNote, fill, make } from "../shared/dom.mjs";
import { counted, formatPlace } from "../shared/format.mjs";
import { costCell, nameCell } from "./cells.mjs";
import { frames, strings } from "./model/data.mjs";
import { functionsFound, functionsOf } from "./model/stacks.mjs";
import { state, update } from "./model/state.mjs";

/** @typedef {import("./model/stacks.mjs").FunctionCost} FunctionCost */
/** @typedef {import("./model/selection.mjs").Selection} Selection */

const ROWS_AT_ONCE = 150;
let rowLimit = ROWS_AT_ONCE;
/** The list and the function that were last scrolled to. */
let scrolledTo = "";

/** The cost that ranks functions and lines. */
export const leadingCost = () => (state.system ? "self" : "own");
export const leadingTitle = () => (state.system ? "Self" : "Own");

/**
 * @param {Selection} selection
 * @param {FunctionCost} cost
 * @param {"own" | "self" | "total"} part
 */
export const varianceOf = ({ noise }, { name }, part) =>
  noise && (functionsOf(noise).get(name)?.[part] ?? 0);

/**
 * @param {Selection} selection
 * @param {FunctionCost} cost
 * @param {"own" | "self" | "total"} part
 */
export const functionCell = (selection, cost, part) =>
  costCell(cost[part], selection, varianceOf(selection, cost, part));

/** @param {FunctionCost} cost */
export const functionNameCell = ({ name, frame, namedCaller, inside }) =>
  nameCell(strings[name], frames[frame].flags, [
    [" ← ", strings[namedCaller]],
    [", mostly in ", state.system ? "" : strings[inside]],
  ]);

/** @param {FunctionCost} cost */
export function placeOfFunction({ frame }) {
  return formatPlace(strings[frames[frame].file], frames[frame].line);
}

/** @type {Map<string, (a: FunctionCost, b: FunctionCost) => number>} */
const ORDERS = new Map([
  ["cost", (a, b) => b[leadingCost()] - a[leadingCost()]],
  ["total", (a, b) => b.total - a.total],
  ["function", (a, b) => (strings[a.name] < strings[b.name] ? -1 : 1)],
  ["where", (a, b) => (placeOfFunction(a) < placeOfFunction(b) ? -1 : 1)],
]);

/**
 * Those that the search finds, in the chosen order.
 * @param {Selection} selection
 */
export function listedFunctions(selection) {
  const found = functionsFound(state.search);
  const costs = [...functionsOf(selection).values()].filter(({ name }) => found[name]);
  costs.sort(ORDERS.get(state.sort.replace("-", "")) ?? (() => 0));
  return state.sort.startsWith("-") ? costs.reverse() : costs;
}

/** @param {Selection} selection */
export const chosenFunction = (selection) => functionsOf(selection).get(strings.indexOf(state.fn));

/** @param {string} title */
function sortHeading(title) {
  const key = title === leadingTitle() ? "cost" : title.toLowerCase();
  const isNumber = key === "cost" || key === "total";
  const isDescending = isNumber === (state.sort === key);
  const direction = isDescending ? "descending" : "ascending";
  const click = () => update({ sort: state.sort === key ? `-${key}` : key });
  return make(
    isNumber ? "th.number" : "th",
    { "aria-sort": state.sort.replace("-", "") === key ? direction : undefined },
    make("button", { click, "data-key": `sort ${key}` }, title),
  );
}

/**
 * @param {HTMLElement} parent
 * @param {Selection} selection
 * @param {FunctionCost | undefined} chosen
 * @param {boolean} withPlaces
 */
export function drawFunctionTable(parent, selection, chosen, withPlaces) {
  const costs = listedFunctions(selection);
  const rows = costs
    .filter((cost, i) => i < rowLimit || cost === chosen)
    .map((cost) => {
      const row = choiceRow(
        `function ${cost.name}`,
        () => update({ fn: strings[cost.name] }),
        functionCell(selection, cost, leadingCost()),
        functionCell(selection, cost, "total"),
        functionNameCell(cost),
        withPlaces && make("td.place", {}, placeOfFunction(cost)),
      );
      row.setAttribute("aria-current", String(cost === chosen));
      row.tabIndex = cost === chosen || cost === costs[0] ? 0 : -1;
      return row;
    });
  const headings = [leadingTitle(), "Total", "Function", ...(withPlaces ? ["Where"] : [])];
  const showMore = () => {
    rowLimit *= 4;
    update({});
  };
  const rest = costs.length - rows.length;
  fill(
    parent,
    make(
      "table",
      {},
      make("thead", {}, make("tr", {}, ...headings.map(sortHeading))),
      make("tbody", {}, ...rows),
    ),
    !costs.length && emptyNote("No function matches the search."),
    rest > 0 && make("button.more", { click: showMore }, `${counted(rest, "more function")}…`),
  );
  const key = JSON.stringify([
    parent.id,
    chosen?.name,
    chosen?.total,
    state.sort,
    state.search,
    state.system,
  ]);
  if (key !== scrolledTo)
    parent.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  scrolledTo = key;
}
