// The breakdown view: the metric by phase, process, thread and every other label. Choosing a value
// filters the other views; its own list stays whole, so that another can be chosen.
import { TASK, labelOf, labelSets, processCount, profiles, summary } from "./model/data.mjs";
import { byId, choiceRow, emptyNote, fill, make, makeTable } from "../shared/dom.mjs";
import { formatCount } from "../shared/format.mjs";
import { findNames } from "../shared/names.mjs";
import { costCell, nameCell } from "./cells.mjs";
import { select } from "./model/selection.mjs";
import { state, toggleFilter } from "./model/state.mjs";

const MOST_VALUES = 100;
/** In this order, after the user's own. */
const LABEL_TITLES = new Map([
  ["phase", "Phase"],
  ["state", "State"],
  ["cause", "Cause"],
  ["lock", "Lock"],
  ["waiter", "Waiter"],
  ["waiter_thread", "Waiting thread"],
  ["process", "Program"],
  ["command", "Command"],
  ["title", "Title"],
  ["pid", "Process"],
  ["thread", "Thread name"],
  ["tid", "Thread"],
  [TASK, TASK[0].toUpperCase() + TASK.slice(1)],
  ["stream", "GPU stream"],
  ["device", "GPU device"],
  ["descriptor", "Waited on"],
  ["idle", "Idle"],
  ["mode", "CPU mode"],
  ["rank", "Rank"],
  ["host", "Host"],
]);

/** @param {string} key */
export const labelTitle = (key) => LABEL_TITLES.get(key) ?? key;

/** @type {Map<string, string>} The part of each command that tells it from the others. */
const briefs = new Map(
  [summary.critical_path ?? [], summary.commands ?? []]
    .flat()
    .map((row) => [row.command, row.brief]),
);

/**
 * In a run of several processes, each is known by its command, as is its first thread.
 * @param {number} set
 * @param {string} key
 */
function nameIn(set, key) {
  const isProcess = key === "pid" || (key === "tid" && labelOf(set, "tid") === labelOf(set, "pid"));
  const brief = labelOf(set, "title") || briefs.get(labelOf(set, "command"));
  const name = labelOf(set, key === "pid" ? "process" : "thread");
  return (isProcess && processCount > 1 && brief) || name;
}

/** @type {Map<string, Map<string, string>>} */
const namesOfIds = new Map();

/**
 * The name that each id had last: a process begins under that of its parent, before exec.
 * @param {string} key
 */
function lastNames(key) {
  /** @type {Map<string, {name: string, end: number, cost: number}>} */
  const last = new Map();
  for (const { labels, stretches, id } of profiles) {
    const { begin, first, length, value } = stretches;
    labels.forEach((set, sample) => {
      const i = begin[sample + 1] - 1;
      const isTimed = i >= begin[sample] && (id === "cpu" || id === "wall");
      const [end, cost] = isTimed ? [first[i] + length[i], value[i]] : [0, 0];
      const known = last.get(labelOf(set, key));
      if (known && (end - known.end || cost - known.cost) <= 0) return;
      last.set(labelOf(set, key), {
        name: nameIn(set, key),
        end,
        cost,
      });
    });
  }
  return new Map([...last].map(([id, { name }]) => [id, name]));
}

/**
 * @param {string} key
 * @param {string} id
 */
export function nameOfId(key, id) {
  if (!namesOfIds.has(key)) namesOfIds.set(key, lastNames(key));
  return namesOfIds.get(key)?.get(id) ?? "";
}

/**
 * A label's value as people know it: ids come with their names.
 * @param {string} key
 * @param {string} value
 */
export function labelText(key, value) {
  if (!value) return key === "mode" ? "user" : "(none)";
  if (key === "command") return briefs.get(value) ?? value;
  const isId = ["pid", "tid", TASK].includes(key) && /^\d+$/.test(value);
  return isId ? `${nameOfId(key, value)} ${value}`.trim() : value;
}

/**
 * @param {import("./model/selection.mjs").Selection} selection
 * @param {string} key
 */
function sumsBy({ values, metric }, key) {
  /** @type {Map<string, number>} */
  const sums = new Map();
  values.forEach((value, sample) => {
    const text = labelOf(metric.profile.labels[sample], key);
    if (value) sums.set(text, (sums.get(text) ?? 0) + value);
  });
  return sums;
}

/**
 * @param {import("./model/selection.mjs").Selection} chosen
 * @param {string} key
 */
function labelCard(chosen, key) {
  const selection = state.filters.has(key) ? select(chosen.metric, !!state.count, [key]) : chosen;
  const sums = sumsBy(selection, key);
  const variances = selection.noise && sumsBy(selection.noise, key);
  const matches = findNames(
    [...sums.keys()].map((value) => labelText(key, value)),
    state.find,
  );
  const found = [...sums].filter((_, i) => matches[i]);
  if (!found.some(([value]) => value)) return [];
  found.sort((a, b) => b[1] - a[1]);
  const rows = found
    .filter(([value], i) => i < MOST_VALUES || value === state.filters.get(key))
    .map(([value, sum]) => {
      const cells = [
        costCell(sum, selection, variances && (variances.get(value) ?? 0)),
        nameCell(labelText(key, value)),
      ];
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

/** @param {import("./model/selection.mjs").Selection} selection */
export function drawLabels(selection) {
  const keys = new Set();
  for (const set of new Set(selection.metric.profile.labels)) {
    for (const key of labelSets[set].keys()) keys.add(key);
  }
  const order = [...LABEL_TITLES.keys()];
  const cards = [...keys]
    .sort((a, b) => order.indexOf(a) - order.indexOf(b))
    .flatMap((key) => labelCard(selection, key));
  const tellsLittle = (/** @type {Element} */ card) => Number(!card.querySelector("tr + tr"));
  cards.sort((a, b) => tellsLittle(a) - tellsLittle(b));
  fill(byId("labels"), ...cards, !cards.length && emptyNote("No label matches."));
  for (const row of byId("labels").querySelectorAll("[aria-current=true]")) {
    const list = /** @type {Element} */ (row.closest(".values"));
    list.scrollTop =
      row.getBoundingClientRect().top - list.getBoundingClientRect().top - list.clientHeight / 2;
  }
}
