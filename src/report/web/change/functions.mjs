// The table of functions by their change, and beside it one function's callers and callees.
import { formatChange, formatGrowth } from "../shared/change.mjs";
import { byId, choiceRow, emptyNote, fill, make, makeTable } from "../shared/dom.mjs";
import { outermost } from "../shared/flame.mjs";
import { counted } from "../shared/format.mjs";
import { taggedNameCell } from "../shared/name_cell.mjs";
import { findNames } from "../shared/names.mjs";
import { data } from "./data.mjs";
import { state, update } from "./state.mjs";

/** @typedef {import("./data.mjs").Breakdown} Breakdown */
/** @typedef {import("./data.mjs").Change} Change */
/** @typedef {import("./data.mjs").Row} Row */

const MOST_NEIGHBOURS = 100;
const COSTS = /** @type {const} */ (["own", "self", "total"]);
const TITLES = { own: "Own", self: "Self", total: "Total" };
let rowLimit = 150;

/** @param {{before: number, after: number}} change */
const sizeOf = ({ before, after }) => Math.abs(after - before);

/** @param {Change} change */
function styleOf({ before, after, isReal }) {
  if (!isReal || before === after) return "faint";
  return after > before ? "grew" : "shrank";
}

/**
 * @param {Change} change
 * @param {Breakdown} breakdown
 */
function growthCell(change, { format }) {
  const { before, after, isReal } = change;
  const text = before === after ? "" : formatGrowth(after - before, format) + (isReal ? "" : " ~");
  return make(`td.number.${styleOf(change)}`, { title: formatChange(before, after) }, text);
}

/**
 * Old, new and the difference.
 * @param {Change} change
 * @param {Breakdown} breakdown
 */
export const changeCells = (change, breakdown) => [
  make("td.number", {}, change.before ? breakdown.format(change.before) : ""),
  make("td.number", {}, change.after ? breakdown.format(change.after) : ""),
  growthCell(change, breakdown),
];

/** @param {Row} row */
export const noveltyOf = ({ total }) =>
  total.isReal && !(total.before && total.after) ? formatChange(total.before, total.after) : "";

/**
 * Those that the search finds: real changes first, and the largest of them first.
 * @param {Breakdown} breakdown
 */
export function listedFunctions({ functions }) {
  const found = findNames(
    functions.map(({ name }) => name),
    state.search,
  );
  const key = COSTS.find((cost) => cost === state.sort) ?? "own";
  const rank = (/** @type {Row} */ row) => (row[key].isReal ? 2 : +row.self.isReal);
  return functions
    .filter((_, i) => found[i])
    .sort((a, b) => rank(b) - rank(a) || sizeOf(b[key]) - sizeOf(a[key]));
}

/** @param {Breakdown} breakdown */
export const chosenFunction = ({ functions }) => functions.find(({ name }) => name === state.fn);

/** @param {(typeof COSTS)[number]} key */
function sortHeading(key) {
  const title = `${TITLES[key]} change`;
  return make(
    "th.number",
    { "aria-sort": state.sort === key ? "descending" : undefined },
    make("button", { click: () => update({ sort: key }), "data-key": `sort ${key}` }, title),
  );
}

/**
 * @param {HTMLElement} parent
 * @param {Breakdown} breakdown
 * @param {Row | undefined} chosen
 * @param {boolean} isWide
 */
export function drawFunctionTable(parent, breakdown, chosen, isWide) {
  const listed = listedFunctions(breakdown);
  const lead = state.sort === "self" ? "self" : "own";
  const others = COSTS.filter((key) => key !== lead && (isWide || key === "total"));
  const rows = listed.slice(0, rowLimit).map((row) => {
    const element = choiceRow(
      `function ${row.id}`,
      () => update({ fn: row.name }),
      ...changeCells(row[lead], breakdown).slice(isWide ? 0 : 2),
      ...others.map((key) => growthCell(row[key], breakdown)),
      taggedNameCell(row.name, noveltyOf(row)),
    );
    element.setAttribute("aria-current", String(row === chosen));
    return element;
  });
  const amounts = isWide ? ["Old", "New"].map((text) => make("th.number", {}, text)) : [];
  const changes = [sortHeading(lead), ...others.map(sortHeading)];
  const headings = [...amounts, ...changes, make("th", {}, "Function")];
  const showMore = () => {
    rowLimit *= 4;
    update({}, false);
  };
  const rest = listed.length - rows.length;
  const absent = breakdown.functionCount - breakdown.functions.length;
  fill(
    parent,
    make("table", {}, make("thead", {}, make("tr", {}, ...headings)), make("tbody", {}, ...rows)),
    !listed.length && emptyNote("No function matches the search."),
    rest > 0 && make("button.more", { click: showMore }, `${counted(rest, "more function")}…`),
    !rest && absent > 0 && emptyNote(`${counted(absent, "function")} with less change left out.`),
  );
}

/**
 * A function's name and change, with ways to its other views.
 * @param {Breakdown} breakdown
 * @param {Row} row
 * @param {string} view
 * @param {string} title
 */
export function functionHeading({ format }, { name, own, total }, view, title) {
  const figure = (/** @type {string} */ word, /** @type {Change} */ change) =>
    make(
      "span",
      {},
      `${word} `,
      make("b", {}, `${format(change.before)} → ${format(change.after)} `),
      make(`span.${styleOf(change)}`, {}, formatChange(change.before, change.after)),
    );
  const link = (/** @type {string} */ text, /** @type {Partial<typeof state>} */ changes) =>
    make("button.link", { click: () => update({ fn: name, ...changes }) }, text);
  const search = `^${name.replace(/[^\w\s:]/g, "\\$&")}$`;
  const links = [link(title, { view }), link("Flame graph", { view: "flame", search, zoom: "" })];
  const figures = make("p", {}, figure("Own", own), figure("Total", total), ...links);
  return make("header.function", {}, make("h2", {}, name), figures);
}

/**
 * What passes between a function and each of its neighbours, in its outermost calls.
 * @param {Breakdown} breakdown
 * @param {Row} row
 * @param {boolean} areCallers
 */
function neighbourList(breakdown, row, areCallers) {
  /** @type {Map<string, Change>} */
  const found = new Map();
  for (const frame of outermost(breakdown.frames, ({ name }) => name === row.id)) {
    for (const part of areCallers ? [frame] : frame.children) {
      const other = areCallers ? frame.parent : part;
      if (!other?.parent) continue;
      const { before = 0, after = 0, isReal = false } = found.get(other.text) ?? {};
      found.set(other.text, {
        before: before + part.before,
        after: after + part.after,
        isReal: isReal || part.kind !== "same",
      });
    }
  }
  const rows = [...found]
    .sort(([, a], [, b]) => sizeOf(b) - sizeOf(a))
    .slice(0, MOST_NEIGHBOURS)
    .map(([fn, change]) =>
      choiceRow(
        `${areCallers} ${fn}`,
        () => update({ fn }),
        ...changeCells(change, breakdown),
        taggedNameCell(fn),
      ),
    );
  return make(
    "section",
    { id: areCallers ? "callers" : "callees" },
    make("h3", {}, areCallers ? "Called by" : "Calls"),
    rows.length
      ? makeTable(["#Old", "#New", "#Change", ""], rows)
      : make("p.faint", {}, "No function in the samples."),
  );
}

/** @param {Breakdown} breakdown */
export function drawFunctions(breakdown) {
  const row = chosenFunction(breakdown) ?? listedFunctions(breakdown)[0];
  drawFunctionTable(byId("function-list"), breakdown, row, true);
  if (!row) return fill(byId("function-detail"));
  fill(
    byId("function-detail"),
    functionHeading(breakdown, row, "source", "Source"),
    neighbourList(breakdown, row, true),
    neighbourList(breakdown, row, false),
    make("h3.faint", {}, `~ within ${data.noise}`),
  );
}
