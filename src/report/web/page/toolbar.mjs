// What surrounds the views: the heading, the tabs, the choice of metric, and the selection's chips.
import { TASK, header, isJob, processCount, summary } from "./model/data.mjs";
import { byId, fill, inputById, make } from "../shared/dom.mjs";
import { wasKilled } from "./findings_cards.mjs";
import { counted, formatBytes, formatError, formatShare, formatTime } from "../shared/format.mjs";
import { labelText, labelTitle } from "./labels.mjs";
import { labelApplies, metrics } from "./model/metrics.mjs";
import { chosenPhase } from "./model/phase_facts.mjs";
import { hasIdleThreads, isFiltered, putsIdleAside } from "./model/selection.mjs";
import { VIEWS, chosenRange, state, toggleFilter, update } from "./model/state.mjs";
import { describeRange } from "./timeline/timeline.mjs";

/** @typedef {import("./model/selection.mjs").Selection} Selection */

export const clearSelection = () => update({ filters: new Map(), range: "" });

/** A search for functions says nothing of labels. */
export const searchKey = () => (state.view === "labels" ? "find" : "search");

export function switchTheme() {
  const isDark = document.documentElement.dataset.theme === "dark";
  update({ theme: isDark ? "light" : "dark" }, false);
}

export const showKeys = () => /** @type {HTMLDialogElement} */ (byId("keys")).showModal();

/**
 * @param {string} text
 * @param {boolean} isChosen
 * @param {Partial<import("./model/state.mjs").State>} changes
 */
function option(text, isChosen, changes, title = text) {
  const click = () => update(changes);
  return make("button", { "aria-pressed": isChosen, "data-key": text, title, click }, text);
}

/**
 * @param {string} title
 * @param {string} text
 * @param {boolean} applies
 * @param {() => void} click
 */
function chip(title, text, applies, click) {
  const attributes = { click, title: "Remove this from the selection" };
  return make(
    applies ? "button.chip" : "button.chip.idle",
    attributes,
    make("small", {}, title),
    text,
  );
}

/**
 * Where a metric does not do what the selection suggests.
 * @param {import("./model/metrics.mjs").Metric} metric
 */
function caveatsOf({ id, name, untimed, profile, isRunningTime }) {
  const range = chosenRange();
  const peak = id === "peak" && chosenPhase()?.peak_bytes;
  const isSum = id === "live" && processCount > 1 && !state.filters.has("pid");
  const idle = [...state.filters.keys()].filter((key) => !labelApplies(key, profile));
  return [
    range && untimed && `${untimed}, so it cannot follow a range. Allocated can.`,
    range && !untimed && state.count && "Counts within a range are estimates.",
    untimed && state.filters.has("phase") && "These blocks were allocated in the phase.",
    peak && `While it lasted, the whole heap peaked at ${formatBytes(peak)}.`,
    isRunningTime && `A ${TASK}'s CPU time is its running time in the wall profile.`,
    isJob && untimed && "This adds up the ranks' own moments, which need not have coincided.",
    isSum && "This adds up processes that ended at different times.",
    ...idle.map((key) => `${name} has no “${key}” label, so that filter does not apply.`),
  ].map((text) => text && make("p.caveat", {}, text));
}

/** @param {Selection} selection */
function totalLine({ metric, total, whole, format, noise }) {
  const error = formatError(total, noise?.total);
  const phase = metric.id === "allocated" && chosenPhase();
  const exact = phase && phase[state.count ? "blocks" : "allocated_bytes"];
  const share = total < whole ? `, ${formatShare(total, whole)} of the run's` : "";
  const rest =
    exact && format(exact) !== format(total)
      ? `, exactly; its samples come to ${format(total)}${error}`
      : share;
  return make(
    "p",
    { id: "total" },
    make("b", {}, format(exact || total)),
    !exact && error,
    meaningOf(metric),
    rest,
  );
}

/** @param {import("./model/metrics.mjs").Metric} metric */
function idleSwitch(metric) {
  const click = () => update({ idle: state.idle ? "" : "1" });
  const link = (/** @type {string} */ text) => make("button.link", { id: "idle", click }, text);
  if (putsIdleAside(metric))
    return make("p.faint", {}, "Idle threads are left out. ", link("Show them"));
  return metric.id === "wall" && hasIdleThreads && !!state.idle && link("Leave idle threads out");
}

function costChoice() {
  const own = option("Own", !state.system, { system: "" }, "System code counts for its caller");
  const self = option("Self", !!state.system, { system: "1" }, "All code counts for itself");
  return make("div.options", { id: "costs", role: "group", "aria-label": "Cost" }, own, self);
}

/** @param {Selection} selection */
function drawChips(selection) {
  const { metric } = selection;
  const hasMetric = state.view !== "findings";
  const range = chosenRange();
  const labelChip = (/** @type {string[]} */ [key, value]) => {
    const applies = !hasMetric || labelApplies(key, metric.profile);
    return chip(labelTitle(key), labelText(key, value), applies, () => toggleFilter(key, value));
  };
  const followsRange = !hasMetric || !metric.untimed;
  fill(
    byId("selection"),
    hasMetric && totalLine(selection),
    range && chip("Time", describeRange(range), followsRange, () => update({ range: "" })),
    ...[...state.filters].map(labelChip),
    isFiltered() && make("button.link", { click: clearSelection }, "Clear"),
    hasMetric && idleSwitch(metric),
    ...(hasMetric ? caveatsOf(metric) : []),
    ["functions", "source"].includes(state.view) && costChoice(),
  );
}

/** @param {import("./model/metrics.mjs").Metric} metric */
function meaningOf({ countName, meaning }) {
  return state.count ? ` ${countName.toLowerCase()} of ${meaning}` : ` ${meaning}`;
}

/** @param {Selection} selection */
export function drawToolbar(selection) {
  const { metric } = selection;
  for (const view of VIEWS) {
    byId(`tab-${view}`).setAttribute("aria-selected", String(view === state.view));
  }
  byId("tools").hidden = state.view === "findings";
  fill(
    byId("metrics"),
    ...metrics.map(({ id, name, meaning }) =>
      option(name, id === metric.id, { metric: id }, meaning),
    ),
  );
  fill(
    byId("units"),
    option(metric.amountName, !state.count, { count: "" }),
    option(metric.countName, !!state.count, { count: "1" }),
  );
  inputById("search").value = state[searchKey()];
  inputById("search").placeholder = state.view === "labels" ? "Search labels" : "Search functions";
  drawChips(selection);
}

export function connectToolbar() {
  const started = new Date(summary.started_unix_ns / 1e6);
  const when = started.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const ending = isJob
    ? `a job of ${counted(summary.ranks.length, "rank")}`
    : `${summary.ending.text} after ${formatTime(summary.elapsed_ns)}`;
  const facts = [summary.host, when, `${summary.engine} engine`, `Vigil ${header.version}`];
  fill(byId("program"), header.program);
  fill(byId("ending"), ending);
  byId("ending").classList.toggle("alarm", !isJob && wasKilled());
  fill(byId("command"), make("span", { title: summary.command }, summary.command));
  fill(byId("facts"), facts.filter(Boolean).join(" · "));
  fill(byId("warning-count"), summary.warnings.length > 0 && String(summary.warnings.length));
  for (const view of VIEWS) byId(`tab-${view}`).addEventListener("click", () => update({ view }));
  byId("search").addEventListener("input", () =>
    update({ [searchKey()]: inputById("search").value }, false),
  );
  byId("theme").addEventListener("click", switchTheme);
  byId("help").addEventListener("click", showKeys);
}
