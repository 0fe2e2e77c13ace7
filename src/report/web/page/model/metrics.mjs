// What can be measured: each profile gives one metric, and the heap gives two.
import { TASK, labelSets, profiles } from "./data.mjs";

/**
 * @typedef {object} Metric
 * @property {string} id
 * @property {string} name
 * @property {string} meaning
 * @property {import("./data.mjs").Profile} profile
 * @property {number} column its count is in the column before
 * @property {string} amountName
 * @property {string} countName
 * @property {boolean} [isRunningTime] whether it takes only a wall profile's time on a CPU
 * @property {string} [untimed] why it cannot follow a range of time
 */

/** @type {Record<string, Partial<Metric>[]>} */
const KNOWN_METRICS = {
  cpu: [{ name: "CPU", meaning: "CPU time" }],
  wall: [{ name: "Wall", meaning: "wall time, summed over threads" }],
  blame: [{ name: "Blame", meaning: "waiting time, by the stack that caused it" }],
  heap: [
    {
      id: "live",
      name: "Heap live",
      meaning: "heap live when each process ended",
      countName: "Blocks",
      untimed: "Live heap is one moment, the end of each process",
    },
    {
      id: "allocated",
      name: "Allocated",
      meaning: "heap allocated",
      column: 1,
      countName: "Blocks",
    },
  ],
  peak: [
    {
      name: "At peak",
      meaning: "heap held at the run's peak",
      countName: "Blocks",
      untimed: "The peak is one moment",
    },
  ],
  lost: [
    {
      name: "Lost",
      meaning: "heap that nothing points to",
      countName: "Blocks",
      untimed: "A scan for lost memory is one moment",
    },
  ],
  touched: [{ name: "Made resident", meaning: "memory made resident, by its page faults" }],
  gpu: [{ name: "GPU", meaning: "GPU time", countName: "Calls" }],
};

/** @type {Record<string, string>} */
const AMOUNT_NAMES = { nanoseconds: "Time", bytes: "Bytes" };

/** @type {Metric[]} */
export const metrics = profiles.flatMap((profile) =>
  (Object.hasOwn(KNOWN_METRICS, profile.id) ? KNOWN_METRICS[profile.id] : [{}]).map((known) => ({
    id: profile.id,
    name: profile.id.replace("_", " ").replace(/^./, (first) => first.toUpperCase()),
    meaning: profile.id.replace("_", " "),
    profile,
    column: profile.units.length - 1,
    amountName: AMOUNT_NAMES[profile.units[profile.units.length - 1]] ?? "Events",
    countName: "Samples",
    ...known,
  })),
);

/**
 * Labels that only one profile has. A filter on them leaves the others whole.
 * @type {Map<string, string>}
 */
const LABEL_OWNERS = new Map([
  ["state", "wall"],
  ["descriptor", "wall"],
  [TASK, "wall"],
  ["idle", "wall"],
  ["cause", "blame"],
  ["lock", "blame"],
  ["waiter", "blame"],
  ["waiter_thread", "blame"],
  ["mode", "cpu"],
  ["stream", "gpu"],
  ["device", "gpu"],
]);

/**
 * @param {string} key
 * @param {import("./data.mjs").Profile} profile
 */
export const labelApplies = (key, profile) => (LABEL_OWNERS.get(key) ?? profile.id) === profile.id;

/**
 * CPU samples know their thread and not their task, but a wall profile knows how long each
 * task ran. Returns the metric that can follow the filters.
 * @param {Metric} metric
 * @param {Map<string, string>} filters
 * @returns {Metric}
 */
export function metricFor(metric, filters) {
  const wall = metrics.find(({ id }) => id === "wall");
  const isChosen = (/** @type {Map<string, string>} */ labels) =>
    labels.has(TASK) && labels.get("thread") === filters.get("thread");
  const isNeeded =
    metric.id === "cpu" &&
    (filters.has(TASK) || (filters.has("thread") && labelSets.some(isChosen)));
  return isNeeded && wall ? { ...metric, profile: wall.profile, isRunningTime: true } : metric;
}
