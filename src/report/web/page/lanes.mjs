// The timeline's lanes: a thread's states or a GPU stream's work, by bucket. A lane is summed
// only while it is in sight, so ten thousand cost no more than ten.
import { labelOf, labelSets, profiles, timeline } from "./data.mjs";
import { addTo } from "../shared/dom.mjs";
import { passingSets } from "./selection.mjs";
import { state } from "./state.mjs";

/**
 * @typedef {object} Lane
 * @property {import("./data.mjs").Profile} profile
 * @property {string} key the label that a click on it filters on
 * @property {string} value
 * @property {string} pid
 * @property {string} title
 * @property {number[]} samples
 *
 * @typedef {Map<string, {chosen: Float64Array, all: Float64Array}>} Activity by state
 */

/** As a part of the run. */
const BRIEF = 0.03;

/** @param {string} id */
const profileCalled = (id) => profiles.find((profile) => profile.id === id);

/**
 * @param {import("./data.mjs").Profile | undefined} profile
 * @param {string} key
 * @returns {Lane[]}
 */
function lanesBy(profile, key) {
  if (!profile) return [];
  // Streams and goroutines are numbered within their process.
  const identities = labelSets.map((_, set) => {
    const value = labelOf(set, key);
    return (
      value && `${labelOf(set, "pid")} ${value} ${key === "tid" ? "" : labelOf(set, "device")}`
    );
  });
  /** @type {Map<string, number[]>} */
  const groups = new Map();
  profile.labels.forEach((set, i) => identities[set] && addTo(groups, identities[set], i));
  return [...groups.values()]
    .map((samples) => {
      const set = profile.labels[samples[samples.length - 1]];
      const [value, pid] = [labelOf(set, key), labelOf(set, "pid")];
      const title = key === "stream" ? "GPU stream" : labelOf(set, "thread") || key;
      return { profile, key, value, pid, title, samples };
    })
    .sort(
      (a, b) =>
        Number(a.pid) - Number(b.pid) || (Number(a.value) || 1e18) - (Number(b.value) || 1e18),
    );
}

/** @param {Lane} lane */
function isBrief({ profile, samples }) {
  const times = profile.columns[profile.columns.length - 1];
  const time = samples.reduce((sum, sample) => sum + times[sample], 0);
  return profile.id !== "gpu" && time < BRIEF * timeline.buckets * timeline.bucketLength;
}

/** Brief ones come last, so that a script's helpers do not push the work out of sight. */
const ALL_LANES = [
  ...lanesBy(profileCalled("gpu"), "stream"),
  ...lanesBy(profileCalled("wall"), "goroutine"),
  ...lanesBy(profileCalled("wall") ?? profileCalled("cpu"), "tid"),
]
  .map((lane) => ({ ...lane, rank: Number(isBrief(lane)) }))
  .sort((a, b) => a.rank - b.rank);

/** Those of the chosen process, program or thread name. */
export function shownLanes() {
  const filters = [...state.filters].filter(([key]) => ["pid", "process", "thread"].includes(key));
  const passes = (/** @type {number} */ set) =>
    filters.every(([key, value]) => labelOf(set, key) === value);
  return ALL_LANES.filter(({ profile, samples }) => samples.some((i) => passes(profile.labels[i])));
}

/** @type {{filters: unknown, sets: Map<import("./data.mjs").Profile, boolean[]>}} */
let passing = { filters: null, sets: new Map() };

/**
 * Each state's time in each bucket: all of it, and what passes the filters.
 * @param {import("./data.mjs").Profile} profile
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
  const cpu = profileCalled("cpu");
  return cpu && activityOf(cpu, cpu.labels.keys()).get("running");
}

/** The states that any lane has. */
export function laneStates() {
  return new Set(labelSets.map((_, set) => labelOf(set, "state")));
}
