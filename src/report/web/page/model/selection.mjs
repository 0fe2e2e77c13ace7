// Applies the range and the filters: each sample's selected value, from which every view is made.
import { labelOf, labelSets, summary } from "./data.mjs";
import { formatValue } from "../../shared/format.mjs";
import { labelApplies, metricFor, metrics } from "./metrics.mjs";
import { chosenRange, state } from "./state.mjs";

/**
 * @typedef {object} Selection
 * @property {import("./metrics.mjs").Metric} metric
 * @property {Float64Array} values for each sample
 * @property {number} total
 * @property {number} whole the total with nothing chosen
 * @property {(value: number) => string} format
 * @property {Selection} [noise] of estimates: their variances, which add up as the values do
 */

/**
 * For each label set, whether it passes the filters.
 * @param {import("./data.mjs").Profile} profile
 * @param {string[]} ignored keys
 */
export function passingSets(profile, ignored = []) {
  const filters = [...state.filters].filter(
    ([key]) => labelApplies(key, profile) && !ignored.includes(key),
  );
  return labelSets.map((_, set) => filters.every(([key, value]) => labelOf(set, key) === value));
}

/**
 * The part of a sample that lies in the range.
 * @param {import("./data.mjs").Stretches} stretches
 * @param {number} sample
 * @param {[number, number]} range
 */
function partWithin({ begin, first, length, value }, sample, [from, to]) {
  let [inside, all] = [0, 0];
  for (let i = begin[sample]; i < begin[sample + 1]; i++) {
    inside += value[i] * Math.max(Math.min(first[i] + length[i], to) - Math.max(first[i], from), 0);
    all += value[i] * length[i];
  }
  return all ? inside / all : 0;
}

export const hasIdleThreads = labelSets.some((labels) => labels.has("idle"));

/**
 * Whoever chooses a thread or a process gets it, idle or not.
 * @param {import("./metrics.mjs").Metric} metric
 */
export const putsIdleAside = ({ id }) =>
  id === "wall" &&
  hasIdleThreads &&
  !state.idle &&
  [...state.filters.keys()].every((key) => key === "state" || key === "phase");

/**
 * @param {import("./metrics.mjs").Metric} wanted
 * @param {boolean} byCount
 * @param {string[]} ignored the keys of filters to leave out
 * @returns {Selection}
 */
export function select(wanted, byCount, ignored = []) {
  const metric = metricFor(wanted, state.filters);
  const { profile } = metric;
  const column = Math.max(metric.column - Number(byCount), 0);
  const range = metric.untimed ? null : chosenRange();
  const passes = passingSets(profile, ignored);
  const withIdle = !putsIdleAside(metric);
  const counts = labelSets.map((labels) =>
    metric.isRunningTime ? labels.get("state") === "running" : withIdle || !labels.has("idle"),
  );
  let [total, whole] = [0, 0];
  const values = profile.columns[column].map((value, sample) => {
    const set = profile.labels[sample];
    const share = Number(passes[set] && counts[set]);
    const part = value * (share && range ? partWithin(profile.stretches, sample, range) : share);
    whole += counts[set] ? value : 0;
    total += part;
    return part;
  });
  const format = (/** @type {number} */ value) => formatValue(value, profile.units[column]);
  const selection = { metric, values, total, whole, format };
  // A count is as uncertain as its amount, and part of a sample has that part of the variance.
  const variances = profile.errors[metric.column]?.map(
    (error, i) =>
      values[i] &&
      error &&
      (error / profile.columns[metric.column][i]) ** 2 * profile.columns[column][i] * values[i],
  );
  if (!variances) return selection;
  // The samples' errors cancel in a total that was measured.
  const measured = total === whole && summary.heap?.[metric.id]?.standard_error;
  const variance =
    typeof measured === "number"
      ? (measured * (total / summary.heap[metric.id].bytes || 0)) ** 2
      : variances.reduce((sum, part) => sum + part, 0);
  return { ...selection, noise: { ...selection, values: variances, total: variance } };
}

/** @type {{key: string, selection: Selection} | undefined} */
let lastSelection;

/** The same object until the state changes what it holds. */
export function currentSelection() {
  const { count, idle, range, filters } = state;
  const key = JSON.stringify([state.metric, count, idle, range, [...filters]]);
  if (lastSelection?.key !== key) {
    const metric = metrics.find(({ id }) => id === state.metric) ?? metrics[0];
    lastSelection = { key, selection: select(metric, !!state.count) };
  }
  return lastSelection.selection;
}

/**
 * Makes a function compute once for each selection.
 * @template T
 * @param {(selection: Selection) => T} compute
 * @returns {(selection: Selection) => T}
 */
export function perSelection(compute) {
  const results = new WeakMap();
  return (selection) => {
    if (!results.has(selection)) results.set(selection, compute(selection));
    return results.get(selection);
  };
}

export const isFiltered = () => state.filters.size > 0 || !!chosenRange();

/**
 * Whether a metric can follow every part of the selection.
 * @param {import("./metrics.mjs").Metric} metric
 */
export const followsSelection = ({ untimed, profile }) =>
  !(untimed && chosenRange()) &&
  [...state.filters.keys()].every((key) => labelApplies(key, profile));
