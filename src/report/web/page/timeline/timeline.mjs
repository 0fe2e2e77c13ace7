// The timeline: fixed tracks on one canvas, and below them the lanes on another, which scrolls.
// Dragging chooses a range, and a click filters on the phase, thread or stream under it.
import { TASK, summary, timeline } from "../model/data.mjs";
import { byId, fill, prepareCanvas } from "../../shared/dom.mjs";
import { counted, formatTime, visible } from "../../shared/format.mjs";
import { pathTracks, withPathMarks } from "./critical_path.mjs";
import { laneStates, shownLanes } from "./lanes.mjs";
import { THREAD_STATES, legendKey, readTheme } from "../palette.mjs";
import { bucketTime, chosenRange, state, toggleFilter, update } from "../model/state.mjs";
import { laneTrack, overviewTracks, paintAxis } from "./timeline_draw.mjs";
import { hideTip, showTip } from "../../shared/tooltip.mjs";

/** @typedef {import("./timeline_draw.mjs").Track} Track */

const GUTTER = 148;
const LANE_HEIGHT = 18;
/** The part of the window's height that lanes may take. */
const LANES_SHARE = { usual: 0.14, tall: 0.7 };
const SHORTEST_DRAG = 4;

/** @type {Map<HTMLElement, {track: Track, y: number}[]>} */
const paintedTracks = new Map();
/** @type {import("./lanes.mjs").Lane[]} */
let lanes = [];
let plotWidth = 1;
let laneCursor = 0;
let paintedFor = "";
/** @type {MouseEvent | undefined} Where the pointer last was on the plot. */
let pointer;

/**
 * It is the start that goes if that is a package, or if another name begins the same.
 * @param {string} name
 * @param {(text: string) => boolean} fits
 */
function cutName(name, fits) {
  if (fits(visible(name))) return visible(name);
  let [start, end] = [visible(name.slice(0, 40)), visible(name.slice(-40))];
  while (start.length > 1 && !fits(`${start}…`)) start = start.slice(0, -1);
  while (end.length > 1 && !fits(`…${end}`)) end = end.slice(1);
  const isShared = lanes.some(({ title }) => title !== name && title.startsWith(start));
  return isShared || /[/.]/.test(start) ? `…${end}` : `${start}…`;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {(name: string) => string} theme
 * @param {Track} track
 */
function paintTrackName(pen, theme, { name, id, scale, height, isChosen }) {
  const note = id ?? scale ?? "";
  const room = GUTTER - 16 - pen.measureText(note).width;
  const text = cutName(name, (cut) => pen.measureText(cut).width <= room);
  pen.fillStyle = theme(isChosen ? "accent" : "ink");
  pen.fillText(text, 0, height / 2);
  pen.fillStyle = theme(isChosen ? "accent" : "faint");
  pen.fillText(note, room + 6, height / 2);
}

/**
 * @param {HTMLElement} canvas
 * @param {Track[]} tracks
 * @param {number} top
 * @param {number} height
 */
function paintTracks(canvas, tracks, top, height) {
  const pen = prepareCanvas(canvas, GUTTER + plotWidth, height);
  const theme = readTheme();
  let y = top;
  pen.font = `11.5px ${theme("sans")}`;
  const placed = tracks.map((track) => {
    pen.save();
    pen.translate(0, y);
    paintTrackName(pen, theme, track);
    pen.translate(GUTTER, 0);
    track.paint({ pen, theme, width: plotWidth, height: track.height });
    pen.restore();
    y += track.height;
    return { track, y: y - track.height };
  });
  paintedTracks.set(canvas, placed);
  return pen;
}

function paintLanes() {
  const { scrollTop, clientHeight } = byId("lane-scroll");
  const first = Math.floor(scrollTop / LANE_HEIGHT);
  const tracks = lanes
    .slice(first, first + clientHeight / LANE_HEIGHT + 2)
    .map((lane) => withPathMarks(laneTrack(lane, LANE_HEIGHT)));
  const pen = paintTracks(byId("lanes"), tracks, first * LANE_HEIGHT - scrollTop, clientHeight);
  if (!byId("timeline-plot").matches(":focus-visible")) return;
  pen.strokeStyle = readTheme()("accent");
  pen.strokeRect(0.5, laneCursor * LANE_HEIGHT - scrollTop + 0.5, GUTTER - 6, LANE_HEIGHT - 1);
}

/** @param {number[] | null} range */
function showRange(range) {
  const box = byId("range");
  box.hidden = !range;
  if (!range) return;
  const [from, to] = range.map((bucket) => (bucket / timeline.buckets) * plotWidth);
  box.style.left = `${GUTTER + from}px`;
  box.style.width = `${to - from}px`;
  // Its shadow veils the rest of the plot.
  box.style.clipPath = `inset(0 ${to - plotWidth}px 0 ${-from}px)`;
}

/** @param {number[]} range */
export const describeRange = ([from, to]) =>
  `${formatTime(bucketTime(from))} to ${formatTime(bucketTime(to))}`;

function countLanes() {
  return Object.entries({ stream: "GPU stream", tid: "thread", [TASK]: `${TASK} lane` })
    .map(([key, noun]) => ({ noun, count: lanes.filter((lane) => lane.key === key).length }))
    .flatMap(({ noun, count }) => (count ? counted(count, noun) : []))
    .join(", ");
}

function scrollToChosenLane() {
  const { scrollTop, clientHeight } = byId("lane-scroll");
  const index = lanes.findIndex(({ key, value }) => state.filters.get(key) === value);
  const y = index * LANE_HEIGHT - scrollTop;
  if (index < 0) return;
  laneCursor = index;
  if (y < -LANE_HEIGHT / 2 || y > clientHeight - LANE_HEIGHT / 2) moveLaneCursor(0);
}

export function drawTimeline() {
  const plot = byId("timeline-plot");
  const scroller = byId("lane-scroll");
  plot.hidden = state.timeline === "off";
  byId("timeline-toggle").setAttribute("aria-expanded", String(!plot.hidden));
  const key = JSON.stringify([
    [...state.filters],
    plot.clientWidth,
    innerHeight,
    state.timeline,
    readTheme()("paper"),
  ]);
  if (key !== paintedFor && !plot.hidden) {
    const isTall = state.timeline === "tall";
    const inSight =
      Math.floor((innerHeight * LANES_SHARE[isTall ? "tall" : "usual"]) / LANE_HEIGHT) + 0.6;
    lanes = shownLanes();
    fill(byId("lane-room"), isTall ? "Show fewer" : "Show more");
    byId("lane-room").hidden = !isTall && lanes.length < inSight;
    laneCursor = Math.min(laneCursor, Math.max(lanes.length - 1, 0));
    scroller.style.height = `${Math.min(lanes.length, inSight) * LANE_HEIGHT}px`;
    byId("lane-depth").style.height = `${lanes.length * LANE_HEIGHT}px`;
    plotWidth = Math.max(scroller.clientWidth - GUTTER, 1);
    const axis = { name: "", height: 18, paint: paintAxis, explain: () => [] };
    const tracks = [axis, ...overviewTracks(), ...pathTracks()];
    paintTracks(
      byId("overview"),
      tracks,
      0,
      tracks.reduce((sum, { height }) => sum + height, 0),
    );
    scrollToChosenLane();
    paintLanes();
    fill(byId("lane-count"), countLanes());
  }
  paintedFor = key;
  showRange(chosenRange());
}

/**
 * The track under the pointer, and how far through the run it is.
 * @param {MouseEvent} event
 */
function trackUnder({ clientX, clientY }) {
  const at = (clientX - byId("overview").getBoundingClientRect().left - GUTTER) / plotWidth;
  for (const [canvas, placed] of paintedTracks) {
    const { top, bottom } = canvas.getBoundingClientRect();
    const offset = clientY - top;
    const found = placed.find(({ track, y }) => offset >= y && offset < y + track.height);
    if (found && offset >= 0 && clientY < bottom) return { at, track: found.track };
  }
  return { at };
}

/** @type {number | undefined} */
let dragStart;

/** @param {number} at */
function draggedRange(at) {
  if (dragStart === undefined || Math.abs(at - dragStart) * plotWidth < SHORTEST_DRAG) return null;
  const [from, to] = [Math.min(at, dragStart), Math.max(at, dragStart)].map((part) =>
    Math.round(Math.min(Math.max(part, 0), 1) * timeline.buckets),
  );
  return [Math.min(from, timeline.buckets - 1), Math.min(Math.max(to, from + 1), timeline.buckets)];
}

/** @param {MouseEvent} event */
function timelineMove(event) {
  pointer = event;
  const { at, track } = trackUnder(event);
  const range = draggedRange(at);
  const time = formatTime(bucketTime(at * timeline.buckets));
  if (range) {
    const length = formatTime((range[1] - range[0]) * timeline.bucketLength);
    showRange(range);
    showTip(event, describeRange(range), [["Length", length]]);
  } else if (track?.id && at < 0) {
    showTip(event, `${track.name} ${track.id}`, []);
  } else if (track?.name && at >= 0 && at < 1) {
    showTip(event, [track.name, track.id, "at", time].filter(Boolean).join(" "), track.explain(at));
  } else {
    hideTip();
  }
}

/** @param {PointerEvent} event */
function timelineRelease(event) {
  const { at, track } = trackUnder(event);
  const range = draggedRange(at);
  const filter = track?.filterAt?.(at);
  if (dragStart === undefined) return;
  dragStart = undefined;
  if (range) update({ range: range.join("-") });
  else if (filter) toggleFilter(...filter);
  else update({ range: "" });
}

/** @param {number} change */
function moveLaneCursor(change) {
  const scroller = byId("lane-scroll");
  laneCursor = Math.max(Math.min(laneCursor + change, lanes.length - 1), 0);
  scroller.scrollTop = (laneCursor + 0.5) * LANE_HEIGHT - scroller.clientHeight / 2;
  paintLanes();
}

/**
 * Arrows move the range, or with Shift its end. The first press chooses the first tenth.
 * @param {number} direction
 * @param {boolean} endOnly
 */
function nudgeRange(direction, endOnly) {
  const { buckets } = timeline;
  const range = chosenRange();
  if (!range) return update({ range: `0-${Math.ceil(buckets / 10)}` });
  const [from, to] = range;
  const wanted = direction * Math.ceil(buckets / 40);
  const change = Math.min(Math.max(wanted, endOnly ? from + 1 - to : -from), buckets - to);
  update({ range: `${endOnly ? from : from + change}-${to + change}` }, false);
}

/** @param {KeyboardEvent} event */
function timelineKey(event) {
  const lane = lanes[laneCursor];
  const action = new Map([
    ["ArrowLeft", () => nudgeRange(-1, event.shiftKey)],
    ["ArrowRight", () => nudgeRange(1, event.shiftKey)],
    ["ArrowUp", () => moveLaneCursor(-1)],
    ["ArrowDown", () => moveLaneCursor(1)],
    ["Enter", () => lane && toggleFilter(lane.key, lane.value)],
  ]).get(event.key);
  if (!action || event.altKey) return;
  event.preventDefault();
  action();
}

export const toggleTimeline = () =>
  update({ timeline: state.timeline === "off" ? "" : "off" }, false);
export const toggleLaneRoom = () =>
  update({ timeline: state.timeline === "tall" ? "" : "tall" }, false);

export function connectTimeline() {
  const plot = byId("timeline-plot");
  const present = laneStates();
  fill(
    byId("timeline-legend"),
    ...[...THREAD_STATES.keys()].map((name) => present.has(name) && legendKey(name, name)),
    summary.gpu?.calls > 0 && legendKey("gpu", "GPU busy"),
    timeline.heap.some(Boolean) && legendKey("heap-line", "heap"),
    timeline.resident.some(Boolean) && legendKey("resident-line", "resident"),
  );
  plot.addEventListener("pointerdown", (event) => {
    if (event.button || !(event.target instanceof HTMLCanvasElement)) return;
    dragStart = trackUnder(event).at;
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", timelineMove);
  plot.addEventListener("pointerup", timelineRelease);
  plot.addEventListener("pointercancel", () => (dragStart = undefined));
  plot.addEventListener("pointerleave", () => {
    pointer = undefined;
    hideTip();
  });
  plot.addEventListener("keydown", timelineKey);
  plot.addEventListener("focus", paintLanes);
  plot.addEventListener("blur", paintLanes);
  byId("lane-scroll").addEventListener("scroll", () => {
    paintLanes();
    if (pointer) timelineMove(pointer);
  });
  byId("lane-room").addEventListener("click", toggleLaneRoom);
  byId("timeline-toggle").addEventListener("click", toggleTimeline);
}
