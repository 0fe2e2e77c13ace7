// The flame graph of the page and of the SVG files, with its root on top. It fills a scrolling
// element, and draws the rows in and near its view.
import { fill, makeShape } from "./dom.mjs";
import { formatShare } from "./format.mjs";
import { fitAmong } from "./names.mjs";
import { hideTip, showTip } from "./tooltip.mjs";

/**
 * @typedef {object} Box
 * @property {Box | null} parent
 * @property {Box[]} children the widest first
 * @property {number} depth
 * @property {string} text
 * @property {string} kind classes of flame.css
 * @property {number} value its width
 * @property {string} figure what follows its name where there is room
 * @property {{name: string, value: number}[]} states of a wall profile, the longest first
 * @property {import("./dom.mjs").Child[][]} facts the rows of its tooltip
 *
 * @typedef {{box: Box, x: number, width: number}} Placed
 */

const ROW = 19;
const PADDING = 4;
const GLYPH = 11 * 0.605;
const NARROWEST = 0.75;
const SPARE_ROWS = 20;
const NAME_BESIDE_FIGURE = 24;
const MOST_SIBLINGS = 50;
const MOSTLY = 0.8;

/**
 * What a search has found, for a status line.
 * @param {number} sum
 * @param {number} whole
 * @param {(value: number) => string} format
 */
export const describeMatches = (sum, whole, format, verb = "Matches") =>
  sum ? `${verb} ${format(sum)} (${formatShare(sum, whole)})` : "No match";

/**
 * The matches that lie in no other, so that their values add up. The root is none.
 * @template {Box} B
 * @param {B[]} boxes depth first
 * @param {(box: B) => boolean} isMatch
 */
export function outermost(boxes, isMatch) {
  let inside = Infinity;
  return boxes.filter((box) => {
    if (!box.parent || box.depth > inside) return false;
    inside = isMatch(box) ? box.depth : Infinity;
    return inside === box.depth;
  });
}

/** @template {Box} B */
export class FlameGraph {
  /** @type {Placed[][]} */
  rows = [];
  /** @type {WeakMap<Element, Placed>} */
  drawn = new WeakMap();
  /** @type {Box | undefined} */
  zoomed;
  /** @type {Placed | undefined} */
  cursor;
  isMatch = (/** @type {B} */ box) => !box;
  firstRow = 0;
  /** The row at which the whole graph opens, if its owner knows a better one than the first. */
  opening = 1;
  layer = makeShape("svg", { id: "frames", width: "100%" });

  /**
   * @param {HTMLElement} scroller
   * @param {(box: B) => void} zoom is asked to show a box
   */
  constructor(scroller, zoom) {
    this.scroller = scroller;
    this.zoom = /** @type {(box: Box) => void} */ (zoom);
    const under = (/** @type {Event} */ { target }) =>
      this.drawn.get(/** @type {Element} */ (target).closest("g") ?? this.layer);
    fill(scroller, this.layer);
    scroller.tabIndex = 0;
    scroller.setAttribute("role", "application");
    scroller.setAttribute("aria-label", "Flame graph. Arrows move, Enter zooms in, Backspace out.");
    scroller.addEventListener("mousemove", (event) => {
      const box = under(event)?.box;
      return box ? showTip(event, box.text, box.facts) : hideTip();
    });
    scroller.addEventListener("click", (event) => {
      const box = under(event)?.box;
      if (box) this.zoom(box);
    });
    scroller.addEventListener("keydown", (event) => this.onKey(event));
    scroller.addEventListener("mouseleave", hideTip);
    scroller.addEventListener("blur", hideTip);
    scroller.addEventListener("wheel", hideTip, { passive: true });
    scroller.addEventListener("scroll", () => {
      if (Math.abs(scroller.scrollTop / ROW - this.firstRow) > SPARE_ROWS / 2) this.paint();
    });
  }

  /**
   * @param {B} zoomed
   * @param {(box: B) => boolean} isMatch
   */
  show(zoomed, isMatch) {
    const isNew = zoomed !== this.zoomed;
    Object.assign(this, { zoomed, isMatch });
    // The rows decide whether there is a scroll bar, which decides their width.
    for (let width = -1, tries = 2; tries-- && width !== this.scroller.clientWidth;) {
      this.layOut(zoomed, (width = this.scroller.clientWidth));
    }
    this.cursor = this.placeOf(this.cursor?.box) ?? this.placeOf(zoomed);
    if (isNew) this.scrollPastTrunk(zoomed);
    this.paint();
  }

  /**
   * @param {Box} zoomed
   * @param {number} width
   */
  layOut(zoomed, width) {
    const scale = width / zoomed.value;
    this.rows = [];
    for (let box = /** @type {Box | null} */ (zoomed); box; box = box.parent) {
      this.rows[box.depth] = [{ box, x: 0, width }];
    }
    for (let depth = zoomed.depth; this.rows[depth]; depth++) {
      for (const placed of this.rows[depth]) {
        let { x } = placed;
        for (const box of placed.box.children) {
          if (box.value * scale < NARROWEST) break;
          (this.rows[depth + 1] ??= []).push({ box, x, width: box.value * scale });
          x += box.value * scale;
        }
      }
    }
    const isOpenedLow = !zoomed.parent && this.opening > 1;
    const least = isOpenedLow ? this.opening * ROW + this.scroller.clientHeight : 0;
    this.layer.setAttribute("height", `${Math.max(this.rows.length * ROW + 8, least)}`);
  }

  /**
   * Rows of one box say little, so if they would fill the view, it opens where they end.
   * @param {Box} zoomed
   */
  scrollPastTrunk(zoomed) {
    if (!zoomed.parent && this.opening > 1) {
      this.scroller.scrollTop = this.opening * ROW;
      return;
    }
    const trunk = this.rows.filter((row) => row[0].box.value > zoomed.value * MOSTLY).length * ROW;
    const room = this.scroller.clientHeight;
    const start = Math.min(trunk - room / 4, zoomed.parent ? zoomed.depth * ROW : Infinity);
    this.scroller.scrollTop = trunk > room * 0.6 ? start - (start % ROW) : 0;
  }

  /** @param {Box | null | undefined} box */
  placeOf(box) {
    return this.rows[box?.depth ?? -1]?.find((placed) => placed.box === box);
  }

  paint() {
    const first = (this.firstRow = Math.floor(this.scroller.scrollTop / ROW));
    const end = first + this.scroller.clientHeight / ROW + SPARE_ROWS;
    const near = this.rows.slice(Math.max(first - SPARE_ROWS, 0), end).flat();
    this.layer.replaceChildren();
    for (const placed of near) this.layer.append(this.shapeOf(placed));
  }

  /** @param {Placed} placed */
  shapeOf(placed) {
    const { box, x } = placed;
    const [y, width] = [box.depth * ROW, placed.width - Math.min(1, placed.width / 4)];
    const marks = [
      box.kind,
      box.parent && this.isMatch(/** @type {B} */ (box)) && "match",
      box.depth < (this.zoomed?.depth ?? 0) && "above",
      placed === this.cursor && "cursor",
    ];
    const group = makeShape("g", { class: marks.filter(Boolean).join(" ") });
    group.append(makeShape("rect", { x, y, width, height: ROW - 1, rx: 2 }));
    let left = x;
    for (const { name, value } of box.kind.endsWith(" mixed") ? box.states : []) {
      const length = (width * value) / box.value;
      group.append(
        makeShape("path", { class: name, d: `M${left} ${y + ROW - 4}h${length}v3H${left}` }),
      );
      left += length;
    }
    const glyphs = Math.floor((placed.width - 2 * PADDING) / GLYPH);
    if (glyphs >= 4) {
      const at = { x: x + PADDING, y: y + ROW - 6 };
      const { figure } = box;
      const spare = glyphs - figure.length - 1;
      const hasRoom = spare >= Math.min(box.text.length, NAME_BESIDE_FIGURE);
      const siblings = box.parent?.children.slice(0, MOST_SIBLINGS).map(({ text }) => text) ?? [];
      const name = fitAmong(box.text, hasRoom ? spare : glyphs, siblings);
      group.append(makeShape("text", at, name));
      at.x += (name.length + 1) * GLYPH;
      if (hasRoom) group.append(makeShape("text", { ...at, class: "figure" }, figure));
    }
    this.drawn.set(group, placed);
    return group;
  }

  /** @param {Placed | undefined} placed */
  moveCursor(placed) {
    if (!placed) return;
    const { scroller } = this;
    const y = placed.box.depth * ROW;
    const { left, top } = scroller.getBoundingClientRect();
    this.cursor = placed;
    scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, y), y + ROW - scroller.clientHeight);
    this.paint();
    const point = { clientX: left + placed.x, clientY: top + y - scroller.scrollTop + 6 };
    showTip(point, placed.box.text, placed.box.facts);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (!this.cursor || event.altKey) return;
    const { box } = this.cursor;
    const row = this.rows[box.depth];
    const index = row.indexOf(this.cursor);
    const action = new Map([
      ["ArrowLeft", () => this.moveCursor(row[index - 1])],
      ["ArrowRight", () => this.moveCursor(row[index + 1])],
      ["ArrowUp", () => this.moveCursor(this.placeOf(box.parent ?? box))],
      ["ArrowDown", () => this.moveCursor(this.placeOf(box.children[0]))],
      ["Enter", () => this.zoom(box)],
      ["Backspace", () => this.zoomed?.parent && this.zoom(this.zoomed.parent)],
    ]).get(event.key);
    if (action) event.preventDefault();
    action?.();
  }
}
