// The flame graph, with its root on top. The canvas is as tall as the window's share of it and
// stays put, while a spacer behind it gives the scroll bar the depth of the stacks.
import { ADMISSION, INLINED, PROGRAM, RUNTIME, strings, tree } from "./data.mjs";
import { byId, fill, prepareCanvas } from "./dom.mjs";
import { boxAt, flameRoots } from "./flame_tree.mjs";
import { fitName, formatPlace, formatShare } from "./format.mjs";
import { legendKey, readTheme, shadeOf } from "./palette.mjs";
import { sumOnce, weightsOf } from "./stacks.mjs";
import { searchMatcher, state, update } from "./state.mjs";
import { hideTip, showTip } from "./tooltip.mjs";

/** @typedef {import("./flame_tree.mjs").FlameBox} FlameBox */
/** @typedef {{box: FlameBox, x: number, width: number}} Placed */

const FLAME_ROW = 20;
const NARROWEST_BOX = 0.6;
const MOSTLY = 0.8;
const NEARLY_ALL = 0.95;

/** @type {Placed[][]} */
let flameRows = [];
/** @type {FlameBox} */
let zoomed;
/** @type {FlameBox | undefined} */
let flameCursor;
/** @type {FlameBox | undefined} */
let hoveredBox;
/** @type {boolean[]} */
let nameMatches = [];

/** @param {number} width */
function layOutFlame(width) {
  const scale = width / zoomed.value;
  flameRows = [];
  for (let box = /** @type {FlameBox | null} */ (zoomed); box; box = box.parent) {
    flameRows[box.depth] = [{ box, x: 0, width }];
  }
  for (let depth = zoomed.depth; flameRows[depth]; depth++) {
    for (const placed of flameRows[depth]) {
      let { x } = placed;
      for (const box of placed.box.children) {
        if (box.value * scale < NARROWEST_BOX) break;
        (flameRows[depth + 1] ??= []).push({ box, x, width: box.value * scale });
        x += box.value * scale;
      }
    }
  }
}

/** @param {FlameBox} box */
function kindOfCode({ frame, text, selection }) {
  if (!frame || frame.flags & PROGRAM) return "root";
  if (frame.flags & ADMISSION) return "unseen";
  return (frame.flags & RUNTIME ? "lib" : ownColour(selection)) + shadeOf(text, 4);
}

/** @param {import("./selection.mjs").Selection} selection */
const ownColour = ({ metric }) => (metric.countName === "Blocks" ? "heap" : "own");

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {(name: string) => string} theme
 * @param {Placed} placed
 * @param {number} y
 */
function drawBox(pen, theme, { box, x, width }, y) {
  const { states } = box;
  const isMixed = states.length > 0 && states[0].value < box.value * NEARLY_ALL;
  const isMatch = !!box.parent && nameMatches[box.name];
  const colour = isMatch ? "match" : isMixed ? "root" : (states[0]?.name ?? kindOfCode(box));
  const drawn = width > 3 ? width - 1 : width;
  pen.globalAlpha = box.depth < zoomed.depth || (state.search && !isMatch) ? 0.5 : 1;
  pen.fillStyle = theme(colour);
  pen.beginPath();
  pen.roundRect(x, y, drawn, FLAME_ROW - 1, width > 8 ? 2 : 0);
  pen.fill();
  let left = x;
  for (const { name, value } of isMixed ? states : []) {
    pen.fillStyle = theme(name);
    pen.fillRect(left, y + FLAME_ROW - 4, (drawn * value) / box.value, 3);
    left += (drawn * value) / box.value;
  }
  pen.globalAlpha = 1;
  const columns = Math.floor((width - 8) / pen.measureText("m").width);
  if (columns < 3) return;
  const amount = `  ${box.selection.format(box.value)}`;
  const text = fitName(box.text, columns);
  pen.fillStyle = theme(isMatch ? "on-match" : "on-box");
  pen.fillText(text, x + 4, y + FLAME_ROW / 2);
  if (text.length + amount.length > columns) return;
  pen.globalAlpha = 0.62;
  pen.fillText(amount, x + 4 + pen.measureText(text).width, y + FLAME_ROW / 2);
}

/** @param {FlameBox | undefined} box */
const placeOf = (box) => box && flameRows[box.depth]?.find((placed) => placed.box === box);

function paintFlame() {
  const { clientWidth, clientHeight, scrollTop } = byId("flame-scroll");
  if (!clientHeight) return;
  const pen = prepareCanvas(byId("flame-canvas"), clientWidth, clientHeight);
  const theme = readTheme();
  const first = Math.floor(scrollTop / FLAME_ROW);
  pen.font = `11.5px ${theme("code")}`;
  for (const row of flameRows.slice(first, first + clientHeight / FLAME_ROW + 2)) {
    for (const placed of row) drawBox(pen, theme, placed, placed.box.depth * FLAME_ROW - scrollTop);
  }
  const isTyping = byId("flame-canvas").matches(":focus-visible");
  const cursor = placeOf(hoveredBox ?? (isTyping ? flameCursor : undefined));
  if (!cursor) return;
  const y = cursor.box.depth * FLAME_ROW - scrollTop;
  Object.assign(pen, { globalAlpha: 1, lineWidth: 1.5, strokeStyle: theme("ink") });
  pen.strokeRect(cursor.x + 1, y + 1, Math.max(cursor.width - 3, 1), FLAME_ROW - 3);
}

/** @param {import("./selection.mjs").Selection} selection */
function describeFlame(selection) {
  const [matched] = state.search
    ? sumOnce(weightsOf(selection).total, 1, (node) => (nameMatches[tree.name[node]] ? 0 : -1))
    : [0];
  const found = `${selection.format(matched)} (${formatShare(matched, selection.total)})`;
  fill(byId("flame-status"), state.search && (matched ? `Matches: ${found}` : "No match"));
  const keys =
    state.metric === "wall"
      ? zoomed.states.map(({ name }) => legendKey(name, name))
      : [
          legendKey(`${ownColour(selection)}0`, "program"),
          legendKey("lib0", "runtime"),
          legendKey("unseen", "not seen"),
        ];
  fill(byId("flame-legend"), ...keys);
  byId("invert").setAttribute("aria-pressed", String(!!state.inverted));
  byId("unzoom").toggleAttribute("disabled", !zoomed.parent);
  byId("inspect").toggleAttribute("disabled", !zoomed.parent);
}

/** @param {import("./selection.mjs").Selection} selection */
export function drawFlame(selection) {
  const scroller = byId("flame-scroll");
  const previous = zoomed;
  zoomed = boxAt(flameRoots(selection)[Number(!!state.inverted)], state.zoom);
  nameMatches = state.search ? strings.map(searchMatcher()) : [];
  describeFlame(selection);
  layOutFlame(scroller.clientWidth);
  byId("flame-depth").style.height = `${flameRows.length * FLAME_ROW + 8}px`;
  if (zoomed !== previous) {
    // Rows of one box say little, so if they would fill the window, it opens where they end.
    const isTrunk = (/** @type {Placed[]} */ row) => row[0].box.value > zoomed.value * MOSTLY;
    const trunk = flameRows.filter(isTrunk).length * FLAME_ROW;
    const room = scroller.clientHeight;
    const start = Math.min(trunk - room / 4, zoomed.parent ? zoomed.depth * FLAME_ROW : Infinity);
    scroller.scrollTop = trunk > room * 0.6 ? start - (start % FLAME_ROW) : 0;
  }
  if (!placeOf(flameCursor)) flameCursor = zoomed;
  paintFlame();
}

/**
 * @param {{clientX: number, clientY: number}} point
 * @param {FlameBox} box
 */
function explainBox(point, box) {
  const { format, total } = box.selection;
  const amounts = (/** @type {number} */ value) => [format(value), formatShare(value, total)];
  const { frame, self, states } = box;
  const place = frame && formatPlace(strings[frame.file], 0);
  showTip(point, box.text, [
    ["Total", ...amounts(box.value)],
    ...(self ? [["Self", ...amounts(self)]] : []),
    ...states.map(({ name, value }) => [legendKey(name, name), ...amounts(value)]),
    ...(place ? [[frame.flags & INLINED ? "Inlined from" : "File", place]] : []),
  ]);
}

/** @param {MouseEvent} event */
function boxUnder({ offsetX, offsetY }) {
  const row = flameRows[Math.floor((offsetY + byId("flame-scroll").scrollTop) / FLAME_ROW)];
  return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.box;
}

/**
 * @param {MouseEvent} event
 * @param {FlameBox | undefined} box
 */
function hoverBox(event, box) {
  byId("flame-canvas").style.cursor = box ? "pointer" : "";
  if (box) explainBox(event, box);
  else hideTip();
  if (box === hoveredBox) return;
  hoveredBox = box;
  paintFlame();
}

/** @param {Placed | undefined} placed */
function moveFlameCursor(placed) {
  if (!placed) return;
  const scroller = byId("flame-scroll");
  const y = placed.box.depth * FLAME_ROW;
  const { left, top } = scroller.getBoundingClientRect();
  flameCursor = placed.box;
  hoveredBox = undefined;
  scroller.scrollTop = Math.max(
    Math.min(scroller.scrollTop, y),
    y + FLAME_ROW - scroller.clientHeight,
  );
  paintFlame();
  explainBox({ clientX: left + placed.x, clientY: top + y - scroller.scrollTop + 6 }, placed.box);
}

/** @param {KeyboardEvent} event */
function flameKey(event) {
  const box = flameCursor ?? zoomed;
  const row = flameRows[box.depth];
  const index = row.findIndex((placed) => placed.box === box);
  const action = new Map([
    ["ArrowLeft", () => moveFlameCursor(row[index - 1])],
    ["ArrowRight", () => moveFlameCursor(row[index + 1])],
    ["ArrowUp", () => moveFlameCursor(placeOf(box.parent ?? box))],
    ["ArrowDown", () => moveFlameCursor(placeOf(box.children[0]))],
    ["Enter", () => update({ zoom: box.path, fn: box.parent ? box.text : state.fn })],
    ["Backspace", () => update({ zoom: zoomed.parent?.path ?? "" })],
  ]).get(event.key);
  if (!action || event.altKey) return;
  event.preventDefault();
  action();
}

export const invertFlame = () => update({ inverted: state.inverted ? "" : "1", zoom: "" });

export function connectFlame() {
  const canvas = byId("flame-canvas");
  canvas.addEventListener("mousemove", (event) => hoverBox(event, boxUnder(event)));
  canvas.addEventListener("mouseleave", (event) => hoverBox(event, undefined));
  canvas.addEventListener("click", (event) => {
    const box = (flameCursor = boxUnder(event));
    if (box) update({ zoom: box.path, fn: box.parent ? box.text : state.fn });
  });
  canvas.addEventListener("keydown", flameKey);
  canvas.addEventListener("focus", paintFlame);
  canvas.addEventListener("blur", paintFlame);
  canvas.addEventListener("blur", hideTip);
  byId("flame-scroll").addEventListener("scroll", paintFlame);
  byId("invert").addEventListener("click", invertFlame);
  byId("unzoom").addEventListener("click", () => update({ zoom: "" }));
  byId("inspect").addEventListener("click", () => update({ view: "functions", fn: zoomed.text }));
}
