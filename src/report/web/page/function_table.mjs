// The sortable table of functions, which the functions view and the source view share.
import { ADMISSION, INLINED, frames, strings } from "./data.mjs";
import { choiceRow, emptyNote, fill, make } from "../shared/dom.mjs";
import { counted, formatPlace, formatShare } from "../shared/format.mjs";
import { fitName } from "../shared/names.mjs";
import { functionsFound, functionsOf } from "./stacks.mjs";
import { state, update } from "./state.mjs";

/** @typedef {import("./stacks.mjs").FunctionCost} FunctionCost */
/** @typedef {import("./selection.mjs").Selection} Selection */

const ROWS_AT_ONCE = 150;
let rowLimit = ROWS_AT_ONCE;

/** @param {FunctionCost} cost */
export function placeOfFunction({ frame }) {
  return formatPlace(strings[frames[frame].file], frames[frame].line);
}

/** @type {Map<string, (a: FunctionCost, b: FunctionCost) => number>} */
const ORDERS = new Map([
  ["self", (a, b) => b.self - a.self],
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
  const costs = functionsOf(selection).filter(({ name }) => found[name]);
  costs.sort(ORDERS.get(state.sort.replace("-", "")) ?? (() => 0));
  return state.sort.startsWith("-") ? costs.reverse() : costs;
}

/** @param {Selection} selection */
export const chosenFunction = (selection) =>
  functionsOf(selection).find(({ name }) => strings[name] === state.fn);

/**
 * @param {number} value
 * @param {Pick<Selection, "total" | "format">} selection
 */
export function costCell(value, { total, format }) {
  if (!value) return make("td");
  const gauge = make(
    "small.gauge",
    { style: `--part:${value / total}` },
    formatShare(value, total),
  );
  return make("td.number", {}, format(value), gauge);
}

/** @param {string} name */
export function nameCell(name, flags = 0) {
  const note = flags & INLINED && make("small.tag", {}, "inlined");
  const tag = flags & ADMISSION ? "td.name.admission" : "td.name";
  return make(tag, { title: name }, fitName(name, 70), note || null);
}

/** @param {string} title */
function sortHeading(title) {
  const key = title.toLowerCase();
  const isNumber = key === "self" || key === "total";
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
  const rows = costs.slice(0, rowLimit).map((cost) => {
    const row = choiceRow(
      `function ${cost.name}`,
      () => update({ fn: strings[cost.name] }),
      costCell(cost.self, selection),
      costCell(cost.total, selection),
      nameCell(strings[cost.name], frames[cost.frame].flags),
      withPlaces && make("td.place", {}, placeOfFunction(cost)),
    );
    row.setAttribute("aria-current", String(cost === chosen));
    row.tabIndex = cost === chosen || cost === costs[0] ? 0 : -1;
    return row;
  });
  const headings = ["Self", "Total", "Function", ...(withPlaces ? ["Where"] : [])];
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
}
