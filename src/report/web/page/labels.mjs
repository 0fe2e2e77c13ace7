// The breakdown view: the metric by phase, process, thread and every other label. Choosing a value
// filters the other views; its own list stays whole, so that another can be chosen.
import { labelOf, labelSets, strings } from "./data.mjs";
import { byId, choiceRow, emptyNote, fill, make, makeTable } from "../shared/dom.mjs";
import { formatCount } from "../shared/format.mjs";
import { findNames } from "../shared/names.mjs";
import { costCell, nameCell } from "./function_table.mjs";
import { select } from "./selection.mjs";
import { state, toggleFilter } from "./state.mjs";

const MOST_VALUES = 100;
/** In this order, after the user's own. */
const LABEL_TITLES = new Map([
  ["phase", "Phase"],
  ["state", "State"],
  ["process", "Program"],
  ["pid", "Process"],
  ["thread", "Thread name"],
  ["tid", "Thread"],
  ["goroutine", "Goroutine"],
  ["stream", "GPU stream"],
  ["device", "GPU device"],
  ["descriptor", "Waited on"],
  ["mode", "CPU mode"],
  ["rank", "Rank"],
  ["host", "Host"],
]);

/** @param {string} key */
export const labelTitle = (key) => LABEL_TITLES.get(key) ?? key;

/** @type {Map<string, Map<string, string>>} */
const namesOfIds = new Map();

/**
 * A label's value as people know it: ids come with their names.
 * @param {string} key
 * @param {string} value
 */
export function labelText(key, value) {
  if (!value) return "(none)";
  if (!["pid", "tid", "goroutine"].includes(key)) return value;
  if (!namesOfIds.has(key)) {
    const named = key === "pid" ? "process" : "thread";
    namesOfIds.set(key, new Map(labelSets.map((_, i) => [labelOf(i, key), labelOf(i, named)])));
  }
  return `${namesOfIds.get(key)?.get(value) ?? ""} ${value}`.trim();
}

/**
 * @param {import("./selection.mjs").Selection} chosen
 * @param {string} key
 */
function labelCard(chosen, key) {
  const selection = state.filters.has(key) ? select(chosen.metric, !!state.count, [key]) : chosen;
  const valueOfSet = labelSets.map((_, set) => labelOf(set, key));
  /** @type {Map<string, number>} */
  const sums = new Map();
  selection.values.forEach((value, sample) => {
    const text = valueOfSet[selection.metric.profile.labels[sample]];
    if (value) sums.set(text, (sums.get(text) ?? 0) + value);
  });
  const matches = findNames(
    [...sums.keys()].map((value) => labelText(key, value)),
    state.search,
  );
  const found = [...sums].filter((_, i) => matches[i]);
  if (!found.some(([value]) => value)) return [];
  found.sort((a, b) => b[1] - a[1]);
  const rows = found.slice(0, MOST_VALUES).map(([value, sum]) => {
    const cells = [costCell(sum, selection), nameCell(labelText(key, value))];
    const row = choiceRow(`${key}=${value}`, () => toggleFilter(key, value), ...cells);
    row.setAttribute("aria-current", String(state.filters.get(key) === value));
    row.tabIndex = value === found[0][0] ? 0 : -1;
    return row;
  });
  const rest = found.length - rows.length;
  return make(
    "section.card",
    { "data-label": key },
    make("h2", {}, labelTitle(key), make("small", {}, formatCount(found.length))),
    make("div.values", {}, makeTable([], rows)),
    rest > 0 && make("p.faint", {}, `And ${formatCount(rest)} more; search finds them.`),
  );
}

/** @param {import("./selection.mjs").Selection} selection */
export function drawLabels(selection) {
  const keys = new Set();
  for (const set of new Set(selection.metric.profile.labels)) {
    labelSets[set].forEach((text, i) => i % 2 || keys.add(strings[text]));
  }
  const order = [...LABEL_TITLES.keys()];
  const cards = [...keys]
    .sort((a, b) => order.indexOf(a) - order.indexOf(b))
    .flatMap((key) => labelCard(selection, key));
  fill(byId("labels"), ...cards, !cards.length && emptyNote("No label matches."));
}
