// The timeline's lanes: a thread's states or a GPU stream's work, by bucket. A lane is summed
// only while it is in sight, so ten thousand cost no more than ten.
import { TASK, labelOf, labelSets, profiles, timeline } from "../model/data.mjs";
import { addTo } from "../../shared/dom.mjs";
import { nameOfId } from "../labels.mjs";
import { metricFor, metrics } from "../model/metrics.mjs";
import { passingSets } from "../model/selection.mjs";
import { state } from "../model/state.mjs";

/**
 * @typedef {object} Lane
 * @property {import("../model/data.mjs").Profile} profile
 * @property {string} key the label that a click on it filters on
 * @property {string} value
 * @property {string} title
 * @property {number[]} samples
 *
 * @typedef {Map<string, {chosen: Float64Array, all: Float64Array}>} Activity by state
 */

/** @param {string} id */
const profileCalled = (id) => profiles.find((profile) => profile.id === id);

/**
 * @param {import("../model/data.mjs").Profile | undefined} profile
 * @param {string} key
 * @returns {Lane[]}
 */
function lanesBy(profile, key) {
  if (!profile) return [];
  // Streams and tasks are numbered within their process.
  const identities = labelSets.map((_, set) => {
    const value = labelOf(set, key);
    return (
      value && `${labelOf(set, "pid")} ${value} ${key === "tid" ? "" : labelOf(set, "device")}`
    );
  });
  /** @type {Map<string, number[]>} */
  const groups = new Map();
  profile.labels.forEach((set, i) => identities[set] && addTo(groups, identities[set], i));
  return [...groups.values()].map((samples) => {
    const set = profile.labels[samples[samples.length - 1]];
    const value = labelOf(set, key);
    const title = key === "stream" ? "GPU stream" : nameOfId(key, value) || key;
    return { profile, key, value, title, samples };
  });
}

/**
 * Its time on a CPU, and all of its time.
 * @param {Lane} lane
 */
function costOf({ profile, samples }) {
  const times = profile.columns[profile.columns.length - 1];
  let [busy, all] = [0, 0];
  for (const sample of samples) {
    const isBusy = profile.id !== "wall" || labelOf(profile.labels[sample], "state") === "running";
    busy += isBusy ? times[sample] : 0;
    all += times[sample];
  }
  // Less than a bucket cannot be seen, and says less than how long it lived.
  return { busy: profile.id === "gpu" ? Infinity : Math.floor(busy / timeline.bucketLength), all };
}

/** GPU streams, then the busiest first. */
const ALL_LANES = [
  ...lanesBy(profileCalled("gpu"), "stream"),
  ...lanesBy(profileCalled("wall"), TASK),
  ...lanesBy(profileCalled("wall") ?? profileCalled("cpu"), "tid"),
]
  .map((lane) => ({ ...lane, ...costOf(lane) }))
  .sort((a, b) => b.busy - a.busy || b.all - a.all);

/** Those of the chosen process, program or thread name. */
export function shownLanes() {
  const filters = [...state.filters].filter(([key]) => ["pid", "process", "thread"].includes(key));
  const passes = (/** @type {number} */ set) =>
    filters.every(([key, value]) => labelOf(set, key) === value);
  return ALL_LANES.filter(({ profile, samples }) => samples.some((i) => passes(profile.labels[i])));
}

/** @type {{filters: unknown, sets: Map<import("../model/data.mjs").Profile, boolean[]>}} */
let passing = { filters: null, sets: new Map() };

/**
 * Each state's time in each bucket: all of it, and what passes the filters.
 * @param {import("../model/data.mjs").Profile} profile
 * @param {Iterable<number>} samples
 * @returns {Activity}
 */
export function activityOf(profile, samples) {
  if (passing.filters !== state.filters) passing = { filters: state.filters, sets: new Map() };
  const passes = passing.sets.get(profile) ?? passingSets(profile);
  const { begin, first, length, value } = profile.stretches;
  const busy = profile.id === "gpu" ? "gpu" : "running";
  /** @type {Activity} */
  const activity = new Map();
  passing.sets.set(profile, passes);
  for (const sample of samples) {
    const set = profile.labels[sample];
    const name = profile.id === "wall" ? labelOf(set, "state") : busy;
    const sums = activity.get(name) ?? {
      chosen: new Float64Array(timeline.buckets),
      all: new Float64Array(timeline.buckets),
    };
    activity.set(name, sums);
    for (let i = begin[sample]; i < begin[sample + 1]; i++) {
      for (let bucket = first[i]; bucket < first[i] + length[i]; bucket++) {
        sums.all[bucket] += value[i];
        if (passes[set]) sums.chosen[bucket] += value[i];
      }
    }
  }
  return activity;
}

/** The CPU time of all threads in each bucket, if it was recorded. */
export function cpuActivity() {
  const cpu = metrics.find(({ id }) => id === "cpu");
  const profile = cpu && metricFor(cpu, state.filters).profile;
  return profile && activityOf(profile, profile.labels.keys()).get("running");
}

/** The states that any lane has. */
export function laneStates() {
  return new Set(labelSets.map((_, set) => labelOf(set, "state")));
}
