// Marks the critical path: a track of its steps, and a line under each lane while it is on it.
import { summary, timeline } from "../model/data.mjs";
import { formatTime } from "../../shared/format.mjs";
import { fitName } from "../../shared/names.mjs";
import { state } from "../model/state.mjs";

/**
 * @typedef {import("./timeline_draw.mjs").Track} Track
 * @typedef {{brief: string, thread: string, pid: number, tid: number, start_ns: number,
 *   end_ns: number}} Step
 */

const RUN_LENGTH = timeline.buckets * timeline.bucketLength;
/** @type {Step[]} */
const steps = summary.critical_path ?? [];

/** @param {Step} step */
export const stepName = ({ brief, thread, pid, tid }) =>
  tid === pid ? brief : `${thread} ${tid || ""}`.trim();

/** A path that the main thread has nearly to itself says nothing. */
export const hasPath =
  steps.reduce(
    (sum, step) => sum + (step.tid && step.tid !== steps[0].pid ? step.end_ns - step.start_ns : 0),
    0,
  ) >
  RUN_LENGTH / 5;

/**
 * Its left edge and its length.
 * @param {Step} step
 * @param {number} width
 */
const extentOf = ({ start_ns: start, end_ns: end }, width) =>
  [start - timeline.start, end - start].map((time) => (time / RUN_LENGTH) * width);

/** @param {number} at */
const stepAt = (at) => steps.find((step) => step.end_ns > timeline.start + at * RUN_LENGTH);

/** @param {import("./timeline_draw.mjs").Band} band */
function paintSteps({ pen, theme, width, height }) {
  const chosen = state.filters.get("tid");
  for (const step of steps) {
    const [left, length] = extentOf(step, width);
    pen.globalAlpha = chosen === undefined || chosen === String(step.tid) ? 0.35 : 0.12;
    pen.fillStyle = theme("accent");
    pen.fillRect(left, 2, length > 3 ? length - 1 : length, height - 4);
    pen.globalAlpha = 1;
    pen.fillStyle = theme("ink");
    if (length > 32)
      pen.fillText(fitName(stepName(step), Math.floor(length / 7) - 1), left + 6, height / 2);
  }
}

/** @returns {Track[]} */
export function pathTracks() {
  /** @type {Track} */
  const track = {
    name: "Critical path",
    height: 22,
    paint: paintSteps,
    explain: (at) => {
      const step = stepAt(at);
      return step ? [[stepName(step), formatTime(step.end_ns - step.start_ns)]] : [];
    },
    filterAt: (at) => {
      const tid = stepAt(at)?.tid;
      return tid ? ["tid", String(tid)] : undefined;
    },
  };
  return hasPath ? [track] : [];
}

/**
 * @param {Track} lane
 * @returns {Track}
 */
export function withPathMarks(lane) {
  const own = hasPath ? steps.filter(({ tid }) => String(tid) === lane.id) : [];
  const paint = (/** @type {import("./timeline_draw.mjs").Band} */ band) => {
    lane.paint(band);
    band.pen.globalAlpha = 1;
    band.pen.fillStyle = band.theme("accent");
    for (const [left, length] of own.map((step) => extentOf(step, band.width)))
      band.pen.fillRect(left, band.height - 2, length, 2);
  };
  return { ...lane, paint };
}
