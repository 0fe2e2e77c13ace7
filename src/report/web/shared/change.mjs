// Words for a change between two sides, in the flame graph's file and on the page.
import { formatShare } from "./format.mjs";

/** @typedef {(value: number) => string} Format */

/**
 * @param {number} growth
 * @param {Format} format
 */
export const formatGrowth = (growth, format) =>
  (growth > 0 ? "+" : growth < 0 ? "-" : "") + format(Math.abs(growth));

/**
 * @param {number} before
 * @param {number} after
 */
export function formatChange(before, after) {
  if (before !== after && !(before && after)) return after ? "new" : "removed";
  return formatGrowth(after - before, (size) => formatShare(size, before));
}

/**
 * What follows a frame's name; src/report/svg/flame_change.c has the same.
 * @param {number} before
 * @param {number} after
 * @param {Format} format
 */
export function changeFigure(before, after, format) {
  if (before === after) return format(after);
  if (!before || !after) return `${formatChange(before, after)}, ${format(before + after)}`;
  return `${formatGrowth(after - before, format)} (${formatChange(before, after)})`;
}

/**
 * The rows of a frame's tooltip.
 * @param {number} before
 * @param {number} after
 * @param {Format} format
 */
export const changeFacts = (before, after, format) => [
  ["Before", format(before)],
  ["After", format(after)],
  ["Change", formatGrowth(after - before, format), formatChange(before, after)],
];

/**
 * What a search has found on each side, for a status line.
 * @param {number} before
 * @param {number} after
 * @param {Format} format
 */
export function describeChangedMatches(before, after, format, verb = "Matches") {
  if (!before && !after) return "No match";
  if (!before) return `${verb} ${format(after)}, all new`;
  if (!after) return `${verb} ${format(before)}, all removed`;
  return `${verb} ${format(before)} → ${format(after)} (${formatChange(before, after)})`;
}
