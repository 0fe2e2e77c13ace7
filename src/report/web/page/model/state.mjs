// The whole view, which lives in the URL's fragment: so a link, a reload and Back all keep it.
import { timeline } from "./data.mjs";
import { metrics } from "./metrics.mjs";

export const VIEWS = ["findings", "flame", "functions", "source", "labels"];

const DEFAULT_STATE = {
  view: "findings",
  metric: metrics[0]?.id ?? "",
  count: "", // "1" to count samples, blocks or calls
  range: "", // FIRST-END, in buckets
  search: "",
  find: "", // the search for labels
  inverted: "",
  folded: "", // "1" to draw recursion once
  trimmed: "", // "1" to draw only the system code that the user's own calls
  system: "", // "1" to rank system code as any other
  idle: "", // "1" to count the wall time of threads that idled
  zoom: "", // the path from the root, as indexes of names
  fn: "",
  sort: "cost", // with "-" before it for the other way round
  ranks: "", // the key by which a job's ranks are sorted
  theme: "",
  timeline: "", // "off" hides it, and "tall" gives the lanes more room
};

/** @typedef {typeof DEFAULT_STATE & {filters: Map<string, string>}} State */

/** @type {State} */
export const state = { ...DEFAULT_STATE, filters: new Map() };
const STATE_KEYS = /** @type {(keyof typeof DEFAULT_STATE)[]} */ (Object.keys(DEFAULT_STATE));
const FILTER_PREFIX = "where.";
let redraw = () => {};

function readAddress() {
  const words = new URLSearchParams(location.hash.slice(1));
  for (const key of STATE_KEYS) state[key] = words.get(key) ?? DEFAULT_STATE[key];
  if (!VIEWS.includes(state.view)) state.view = DEFAULT_STATE.view;
  if (!metrics.some(({ id }) => id === state.metric)) state.metric = DEFAULT_STATE.metric;
  state.filters = new Map();
  for (const [key, value] of words) {
    if (key.startsWith(FILTER_PREFIX)) state.filters.set(key.slice(FILTER_PREFIX.length), value);
  }
  redraw();
}

/**
 * @param {Partial<State>} changes
 * @param {boolean} isStep whether Back should undo it, rather than pass over it
 */
export function update(changes, isStep = true) {
  const words = new URLSearchParams();
  Object.assign(state, changes);
  for (const key of STATE_KEYS) if (state[key] !== DEFAULT_STATE[key]) words.set(key, state[key]);
  for (const [key, value] of state.filters) words.set(FILTER_PREFIX + key, value);
  try {
    if (location.hash.slice(1) !== String(words)) {
      history[isStep ? "pushState" : "replaceState"](null, "", `#${words}`);
    }
  } catch {
    // A mail program's preview has no address of its own, and some browsers limit the rate.
  }
  redraw();
}

/** @param {() => void} draw is called now, and after every change */
export function followState(draw) {
  redraw = draw;
  addEventListener("popstate", readAddress);
  readAddress();
}

/**
 * Filters on a label, or stops doing so.
 * @param {string} key
 * @param {string} value
 * @param {Partial<State>} others
 */
export function toggleFilter(key, value, others = {}) {
  const filters = new Map(state.filters);
  if (filters.get(key) === value) filters.delete(key);
  else filters.set(key, value);
  update({ filters, ...others });
}

/** @returns {[number, number] | null} */
export function chosenRange() {
  const [from, to] = (/^(\d+)-(\d+)$/.exec(state.range) ?? []).slice(1).map(Number);
  return from < to && to <= timeline.buckets ? [from, to] : null;
}

/** @param {number} bucket */
export const bucketTime = (bucket) => timeline.start + bucket * timeline.bucketLength;
