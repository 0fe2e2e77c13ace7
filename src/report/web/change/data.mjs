// What src/report/compare/page.c writes, as objects.
import { changeFacts, changeFigure } from "../shared/change.mjs";
import { byId } from "../shared/dom.mjs";
import { formatBytes, formatCount, formatTime } from "../shared/format.mjs";

/**
 * @typedef {object} Measure Its figures are already text.
 * @property {string} name
 * @property {string | null} missing
 * @property {string} before
 * @property {string} after
 * @property {string} change
 * @property {string} interval
 * @property {number} direction 0 unless the change is real
 *
 * @typedef {object} PackedBreakdown Texts in its rows are indexes of `strings`.
 * @property {string} id
 * @property {string} name
 * @property {number} nanoseconds How many a value of 1 is, or 0.
 * @property {number} bytes Likewise.
 * @property {boolean} isPruned Whether the narrowest frames were left out.
 * @property {number} opening The row at which the flame graph opens.
 * @property {number[][]} frames Depth first: depth, name, kind, width, before and after.
 * @property {number} functionCount With those left out.
 * @property {number[][]} functions A name; then before, after and real, for own, self and total.
 * @property {{name: string, under: ?string, inside: ?string, isTotal: boolean}[]} causes
 * @property {number[][][]} lines For each side: function, file, line and total.
 *
 * @typedef {{file: number, status: string, lines?: Record<number, string>}} Source
 *
 * @typedef {object} Data
 * @property {string} program
 * @property {string} version
 * @property {string} old
 * @property {string} new
 * @property {string | null} verdict
 * @property {string} outcome
 * @property {string | null} remedy
 * @property {string} basis
 * @property {string | null} doubt
 * @property {string} noise
 * @property {boolean} knowsVariation
 * @property {boolean} isSameBuild
 * @property {Measure[]} measures
 * @property {PackedBreakdown[]} breakdowns
 * @property {{sources: Source[], paths: string[]}[]} [texts] For each side.
 * @property {string[]} strings
 *
 * @typedef {{before: number, after: number, isReal: boolean}} Change
 * @typedef {{id: number, name: string, own: Change, self: Change, total: Change}} Row
 */

/** @type {Data} */
export const data = JSON.parse(byId("data").textContent ?? "");

export class Frame {
  /** @type {Frame[]} */
  children = [];
  /** @type {never[]} */
  states = [];

  /**
   * @param {number[]} row
   * @param {number} index
   * @param {Frame | null} parent
   * @param {import("../shared/change.mjs").Format} format
   */
  constructor([depth, name, kind, width, before, after], index, parent, format) {
    this.index = index;
    this.parent = parent;
    this.depth = depth;
    this.name = name;
    this.text = data.strings[name];
    this.kind = data.strings[kind];
    this.value = width;
    this.before = before;
    this.after = after;
    this.format = format;
    parent?.children.push(this);
  }

  get figure() {
    return changeFigure(this.before, this.after, this.format);
  }

  get facts() {
    return changeFacts(this.before, this.after, this.format);
  }
}

/** @param {number[]} row */
const changeOf = ([before, after, real]) => ({ before, after, isReal: !!real });

/** @param {PackedBreakdown} packed */
function unpack(packed) {
  const format = (/** @type {number} */ value) => {
    if (packed.bytes) return formatBytes(value * packed.bytes);
    return packed.nanoseconds ? formatTime(value * packed.nanoseconds) : formatCount(value);
  };
  /** @type {Frame[]} */
  const path = [];
  const frames = packed.frames.map(
    (row, i) => (path[row[0]] = new Frame(row, i, path[row[0] - 1] ?? null, format)),
  );
  const functions = packed.functions.map(([id, ...row]) => ({
    id,
    name: data.strings[id],
    own: changeOf(row),
    self: changeOf(row.slice(3)),
    total: changeOf(row.slice(6)),
  }));
  return { ...packed, format, frames, functions };
}

/** @typedef {ReturnType<typeof unpack>} Breakdown */
export const breakdowns = data.breakdowns.map(unpack);
