// Brings a flame graph's file to life. It puts the shared graph in place of the drawn frames, below
// a heading and controls that stay in sight, and keeps the view in the address.
import { changeFacts, changeFigure, describeChangedMatches } from "../shared/change.mjs";
import { byId, fill, inputById, make, makeShape } from "../shared/dom.mjs";
import { FlameGraph, describeMatches, outermost } from "../shared/flame.mjs";
import { formatBytes, formatCount, formatShare, formatTime } from "../shared/format.mjs";
import { findNames } from "../shared/names.mjs";
import { hideTip } from "../shared/tooltip.mjs";

/**
 * @typedef {object} FlameData What src/report/svg/flame.c writes.
 * @property {number} nanoseconds How many a value of 1 is, or 0.
 * @property {number} bytes Likewise.
 * @property {boolean} compared
 * @property {number} opening The row at which a comparison opens; else 1.
 * @property {boolean} inverted
 * @property {boolean} pruned Whether the narrowest frames were left out.
 * @property {string[]} states Empty unless coloured by state.
 * @property {number[][]} frames Depth first: depth, name, kind and width; then either before and
 *   after, or self and the time in each state.
 * @property {string[]} names
 * @property {string[]} kinds CSS classes.
 */

/** @type {FlameData} */
const data = JSON.parse(byId("data").textContent ?? "");

/** @param {number} value */
function amount(value) {
  if (data.bytes) return formatBytes(value * data.bytes);
  return data.nanoseconds ? formatTime(value * data.nanoseconds) : formatCount(value);
}

class Frame {
  /** @type {Frame[]} */
  children = [];

  /**
   * @param {number[]} row
   * @param {number} index
   * @param {Frame | null} parent
   */
  constructor([depth, name, kind, width, ...values], index, parent) {
    this.index = index;
    this.parent = parent;
    this.depth = depth;
    this.name = name;
    this.text = data.names[name];
    this.kind = data.kinds[kind];
    this.value = width;
    this.values = values;
    parent?.children.push(this);
  }

  get states() {
    const states = data.states.map((name, i) => ({ name, value: this.values[i + 1] }));
    return states.filter(({ value }) => value).sort((a, b) => b.value - a.value);
  }

  /** @returns {string} */
  get figure() {
    const [before, after] = this.values;
    if (data.compared) return changeFigure(before, after, amount);
    return formatShare(this.value, root.value);
  }

  /** @returns {string[][]} */
  get facts() {
    const [first, after] = this.values;
    if (data.compared) return changeFacts(first, after, amount);
    const self = data.inverted ? [] : [{ name: "Self", value: first }];
    return [{ name: "Total", value: this.value }, ...self, ...this.states].map(
      ({ name, value }) => [name, amount(value), formatShare(value, root.value)],
    );
  }
}

/** @type {Frame[]} */
const path = [];
const frames = data.frames.map(
  (row, i) => (path[row[0]] = new Frame(row, i, path[row[0] - 1] ?? null)),
);
const [root] = frames;
let zoomed = root;

/** @param {boolean[]} matches by name */
function describeSearch(matches) {
  const found = outermost(frames, ({ name }) => matches[name]);
  const sum = (/** @type {(frame: Frame) => number} */ part) =>
    found.reduce((total, frame) => total + part(frame), 0);
  const verb = data.pruned ? "Matches at least" : "Matches";
  const [width, before, after] = [
    sum(({ value }) => value),
    sum(({ values }) => values[0]),
    sum(({ values }) => values[1]),
  ];
  return data.compared
    ? describeChangedMatches(before, after, amount, verb)
    : describeMatches(width, root.value, amount, verb);
}

/** @param {Frame} frame */
function show(frame) {
  const search = inputById("search").value;
  const matches = search ? findNames(data.names, search) : [];
  const status = search && describeSearch(matches);
  const view = new URLSearchParams();
  zoomed = frame;
  hideTip();
  graph.show(frame, ({ name }) => matches[name]);
  fill(byId("status"), status || "Click a frame to zoom");
  byId("reset").toggleAttribute("disabled", frame === root);
  if (frame !== root) view.set("zoom", `${frame.index}`);
  if (search) view.set("search", search);
  // Within another page, a new address would load the file again.
  if (window === top && `${view}` !== location.hash.slice(1)) location.replace(`#${view}`);
}

function showAddress() {
  const view = new URLSearchParams(location.hash.slice(1));
  inputById("search").value = view.get("search") ?? "";
  show(frames[Number(view.get("zoom"))] ?? root);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const search = inputById("search");
  const find = event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey));
  if (event.key === "Escape") {
    search.value = "";
    search.blur();
    show(root);
  } else if (find && document.activeElement !== search) {
    event.preventDefault();
    search.focus();
  }
}

const overlay = makeShape("foreignObject", { id: "overlay", width: "100%", height: "100%" });
const controls = make(
  "div",
  { id: "controls" },
  make("button", { id: "reset", title: "Esc", click: () => show(root) }, "Reset zoom"),
  make("input", {
    id: "search",
    "aria-label": "Search",
    placeholder: "Search ( / )",
    input: () => show(zoomed),
  }),
);
overlay.append(
  make("div", { id: "flame-scroll" }),
  controls,
  make("div", { id: "status", role: "status" }),
  make("div", { id: "tip", hidden: "" }),
);
byId("frames").replaceWith(overlay);
document.documentElement.removeAttribute("viewBox");
document.documentElement.classList.add("live");
const graph = new FlameGraph(byId("flame-scroll"), show);
graph.opening = data.opening;
showAddress();
addEventListener("keydown", onKey);
addEventListener("resize", () => show(zoomed));
addEventListener("hashchange", showAddress);
