// The cells that every table has: costs, and names that fit their column.
import { make } from "../shared/dom.mjs";
import { formatError, formatShare } from "../shared/format.mjs";
import { taggedNameCell } from "../shared/name_cell.mjs";
import { ADMISSION, INLINED } from "./model/data.mjs";

/**
 * @param {number} value
 * @param {Pick<import("./model/selection.mjs").Selection, "total" | "format">} selection
 * @param {number} [variance] of an estimate
 */
export function costCell(value, { total, format }, variance) {
  if (!value) return make("td");
  const gauge = make(
    "small.gauge",
    { style: `--part:${value / total}` },
    formatShare(value, total),
  );
  const error = variance !== undefined && make("small.error", {}, formatError(value, variance));
  return make("td.number", {}, format(value), error, gauge);
}

/**
 * @param {string} name
 * @param {import("../shared/name_cell.mjs").Note[]} notes
 */
export function nameCell(name, flags = 0, notes = []) {
  const cell = taggedNameCell(name, flags & INLINED ? "inlined" : "", notes);
  cell.classList.toggle("admission", !!(flags & ADMISSION));
  return cell;
}
