// The cells that every table has: costs, and names that fit their column.
import { make } from "../shared/dom.mjs";
import { formatError, formatShare, visible } from "../shared/format.mjs";
import { fitAmong, fitName } from "../shared/names.mjs";
import { ADMISSION, INLINED } from "./model/data.mjs";

/** Of the font of names, rounded up. */
const GLYPH = 7.3;
const WIDEST_NOTE = 36;
const SHORTEST_NOTE = 18;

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
 * It has its whole name until fitNames() has seen it.
 * @param {string} name
 * @param {[string, string | null | undefined][]} notes a lead, and another name if there is one
 */
export function nameCell(name, flags = 0, notes = []) {
  const given = notes.flatMap(([lead, other]) => (other ? lead + fitName(other, WIDEST_NOTE) : []));
  return make(
    flags & ADMISSION ? "td.name.admission" : "td.name",
    { title: name },
    make("span", {}, name),
    !!(flags & INLINED) && make("small.tag", {}, "inlined"),
    given.length > 0 && make("span.faint", {}, given.join("")),
  );
}

/**
 * Shortens the names in each table to their column. The browser would cut off their ends, which
 * are what tells.
 * @param {Element} view
 */
export function fitNames(view) {
  const tables = [...view.querySelectorAll("tbody")].map((body) => {
    const cells = [...body.querySelectorAll("td.name")];
    return { cells, columns: Math.floor(((cells[0]?.clientWidth ?? 0) - 16) / GLYPH) };
  });
  for (const { cells, columns } of tables) {
    const names = cells.map((cell) => cell.getAttribute("title") ?? "");
    cells.forEach((cell, i) => {
      const first = /** @type {Element} */ (cell.firstChild);
      const notes = (cell.textContent?.length ?? 0) - (first.textContent?.length ?? 0);
      const room = Math.max(columns - notes - 1, Math.min(columns, Math.max(columns * 0.6, 28)), 8);
      first.textContent = visible(fitAmong(names[i], Math.floor(room), names));
      const note = cell.querySelector(".faint");
      if (columns - first.textContent.length < Math.min(notes, SHORTEST_NOTE)) note?.remove();
    });
  }
}
