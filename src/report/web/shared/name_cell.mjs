// A table's cell for a name, which is shortened to its column by its structure. The browser would
// cut off its end, which is what tells.
import { make } from "./dom.mjs";
import { visible } from "./format.mjs";
import { fitAmong, fitName } from "./names.mjs";

/** @typedef {[string, string | false | null | undefined]} Note a lead, and a name if any */

/** Of the font of names, rounded up. */
const GLYPH = 7.3;
const WIDEST_NOTE = 36;
const FEWEST_COLUMNS = 8;
/** A name is not cut to less than this for the sake of its notes. */
const READABLE = 28;

/** @type {WeakMap<Element, [string, string][]>} */
const notesOf = new WeakMap();

/**
 * @param {[string, string][]} notes
 * @param {number} columns for each name
 */
const joined = (notes, columns) =>
  notes.map(([lead, name]) => lead + fitName(name, Math.max(columns, FEWEST_COLUMNS))).join("");

/**
 * It has its whole name until fitNames() has seen it.
 * @param {string} name
 * @param {string} tag
 * @param {Note[]} notes
 */
export function taggedNameCell(name, tag = "", notes = []) {
  const given = /** @type {[string, string][]} */ (notes.filter(([, other]) => other));
  const cell = make(
    "td.name",
    { title: name },
    make("span", {}, name),
    tag && make("small.tag", {}, tag),
    given.length > 0 && make("span.faint", {}, joined(given, WIDEST_NOTE)),
  );
  notesOf.set(cell, given);
  return cell;
}

/**
 * Notes that have no room beside the name go below it.
 * @param {Element} cell
 * @param {number} columns
 * @param {string[]} names of its column
 */
function fitCell(cell, columns, names) {
  const [name, note] = [cell.getAttribute("title") ?? "", cell.querySelector(".faint")];
  const room = columns - (cell.querySelector(".tag")?.textContent?.length ?? 0);
  const spare = room - (note?.textContent?.length ?? 0);
  const isBeside = spare >= Math.min(fitName(name, READABLE).length, READABLE);
  const fitted = fitAmong(name, Math.max(isBeside ? spare : room, FEWEST_COLUMNS), names);
  /** @type {Element} */ (cell.firstChild).textContent = visible(fitted);
  if (!note || isBeside) return;
  const notes = notesOf.get(cell) ?? [];
  const below = (/** @type {number} */ each) => joined(notes, each).replace(/^,? /, "");
  let each = WIDEST_NOTE;
  while (each > 2 * FEWEST_COLUMNS && below(each).length > columns) each -= 2;
  note.classList.add("below");
  note.textContent = below(each);
}

/** @param {Element} cell */
function columnsOf(cell) {
  const { paddingLeft, paddingRight } = getComputedStyle(cell);
  const width = cell.clientWidth - parseFloat(paddingLeft) - parseFloat(paddingRight);
  return Math.floor(width / GLYPH);
}

/** @param {Element} view */
export function fitNames(view) {
  const tables = [...view.querySelectorAll("tbody")].map((body) => {
    const cells = [...body.querySelectorAll("td.name")];
    return { cells, columns: cells.length && columnsOf(cells[0]) };
  });
  for (const { cells, columns } of tables) {
    const names = cells.map((cell) => cell.getAttribute("title") ?? "");
    for (const cell of cells) fitCell(cell, columns, names);
  }
}
