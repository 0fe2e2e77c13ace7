// The view that the page opens on: the warnings, the totals, and what stands out in each profile.
import { byId, choiceRow, fill, make, makeTable } from "../shared/dom.mjs";
import { counted, formatBytes, formatError, formatShare, formatTime } from "../shared/format.mjs";
import { header, isJob, processCount, strings, summary } from "./model/data.mjs";
import { CARD_ROWS, card, formatEstimate, wholeRunCards } from "./findings_cards.mjs";
import { functionCell, functionNameCell, placeOfFunction } from "./function_table.mjs";
import { jobCards, jobFigures } from "./job.mjs";
import { metrics } from "./model/metrics.mjs";
import { chosenPhase } from "./model/phase_facts.mjs";
import { followsSelection, isFiltered, select } from "./model/selection.mjs";
import { functionsOf } from "./model/stacks.mjs";
import { update } from "./model/state.mjs";
import { deadlockCard, waitingCards } from "./waiting_cards.mjs";

/** @typedef {[string, string, string] | false} Figure a title, an amount and a remark */

/** In pixels: the gap with a card's borders, and the row of .flow. */
const [CARD_GAP, GRID_ROW] = [16, 2];
const WARNINGS_SHOWN = 4;
const PRUNED_WARNING =
  "To keep this page small, the lightest stacks end early in [too small to keep]. " +
  "The pprof files have them whole.";

/** @param {string} text with commands in backquotes */
function warningNote(text) {
  const parts = text.split("`").map((part, i) => (i % 2 ? make("code", {}, part) : part));
  return make("p.notice.warning", {}, make("b", {}, "Warning"), make("span", {}, ...parts));
}

function warningList() {
  const notes = [...summary.warnings, ...(header.isPruned ? [PRUNED_WARNING] : [])].map(
    warningNote,
  );
  const rest = notes.splice(WARNINGS_SHOWN);
  const title = make("summary", {}, counted(rest.length, "more warning"));
  const more = rest.length > 0 && make("details", {}, title, ...rest);
  return notes.length > 0 && make("div", { id: "warnings" }, ...notes, more);
}

function totals() {
  const { cpu, gpu, heap, elapsed_ns: elapsed, user_ns: user, system_ns: system } = summary;
  const busy = cpu?.total_ns ?? user + system;
  return tilesOf([
    [
      "Elapsed",
      formatTime(elapsed),
      counted(processCount || summary.process_count, "process", "processes"),
    ],
    ["CPU time", formatTime(busy), `${(busy / elapsed || 0).toFixed(2)} cores on average`],
    !!system && [
      "In the kernel",
      formatTime(system),
      `${formatShare(system, user + system)} of CPU time`,
    ],
    gpu?.calls > 0 && ["GPU time", formatTime(gpu.total_ns), counted(gpu.calls, "operation")],
    heap?.samples > 0 && [
      "Peak heap",
      formatEstimate(heap.peak),
      `at ${formatTime(heap.peak_at_ns)}`,
    ],
    heap?.samples > 0 && [
      "Allocated",
      formatEstimate(heap.allocated),
      counted(heap.blocks, "block"),
    ],
  ]);
}

/** @param {any} phase */
function phaseTotals({
  elapsed_ns: elapsed,
  count,
  cpu_ns: cpu,
  allocated_bytes: bytes,
  ...phase
}) {
  return tilesOf([
    ["Elapsed", formatTime(elapsed), count > 1 ? `in ${counted(count, "phase")}` : ""],
    cpu !== undefined && [
      "CPU time",
      formatTime(cpu),
      `${(cpu / elapsed || 0).toFixed(2)} cores on average`,
    ],
    bytes !== undefined && ["Peak heap", formatBytes(phase.peak_bytes), "the highest within it"],
    bytes !== undefined && ["Live heap", formatBytes(phase.live_bytes), "at its end"],
    bytes !== undefined && ["Allocated", formatBytes(bytes), counted(phase.blocks, "block")],
  ]);
}

/** @param {Figure[]} figures */
function tilesOf(figures) {
  const tiles = figures.map((figure) => {
    if (!figure) return null;
    const [value, error] = figure[1].split(/ (?=±)/);
    const amount = make("b", {}, value, error && make("small", {}, error));
    return make("div", {}, make("span", {}, figure[0]), amount, make("span", {}, figure[2]));
  });
  return make("section.totals", {}, ...tiles);
}

/**
 * The costliest functions of a metric, within the selection.
 * @param {import("./model/metrics.mjs").Metric} metric
 */
function metricCard(metric) {
  const selection = select(metric, false);
  if (!selection.total || !followsSelection(selection.metric)) return null;
  const rows = [...functionsOf(selection).values()]
    .slice(0, CARD_ROWS)
    .filter(({ own }) => own)
    .map((cost) =>
      choiceRow(
        `${metric.id} ${cost.name}`,
        () =>
          update({
            view: "functions",
            metric: metric.id,
            fn: strings[cost.name],
            search: "",
            system: "",
          }),
        functionCell(selection, cost, "own"),
        functionNameCell(cost),
        make("td.place", {}, placeOfFunction(cost)),
      ),
    );
  const { format, total, whole } = selection;
  const share = isFiltered() ? `, ${formatShare(total, whole)} of the run's` : "";
  const amount = format(total) + formatError(total, selection.noise?.total);
  const isRough = metric.id === "allocated" && chosenPhase();
  return card(
    metric.name,
    isRough ? `its samples come to ${amount}` : amount + share,
    makeTable([], rows),
  );
}

/** Once the cards have their heights, each takes the highest free place, in order. */
export function packCards() {
  const cards = [...byId("findings").querySelectorAll(".flow > .card")];
  const spans = cards.map((each) => Math.ceil((each.clientHeight + CARD_GAP) / GRID_ROW));
  cards.forEach((each, i) => each.setAttribute("style", `grid-row-end: span ${spans[i]}`));
}

export function drawFindings() {
  const heading = (/** @type {string} */ text) => make("h2.divider", {}, text);
  const phase = chosenPhase();
  const summarised = ["cpu", "wall", "heap", "peak", "gpu", ...(isJob ? [] : ["blame"])];
  const chosen = isFiltered() ? metrics.flatMap((metric) => metricCard(metric) ?? []) : [];
  const others = isFiltered()
    ? []
    : metrics.filter(({ profile }) => !summarised.includes(profile.id));
  fill(
    byId("findings"),
    warningList(),
    isFiltered() && heading(chosen.length || phase ? "In the selection" : "The selection is empty"),
    phase && phaseTotals(phase),
    chosen.length > 0 && make("div.flow", {}, ...chosen),
    isFiltered() && heading("In the whole run"),
    isJob ? tilesOf(jobFigures()) : totals(),
    deadlockCard(),
    ...(isJob ? jobCards() : wholeRunCards(waitingCards(), others.map(metricCard))),
  );
}
