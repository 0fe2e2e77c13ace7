// The cards of the findings view, made from summary.json. Each row leads to its evidence.
import { TASK, header, summary } from "./model/data.mjs";
import { choiceRow, make, makeTable } from "../shared/dom.mjs";
import {
  counted,
  formatBytes,
  formatCount,
  formatError,
  formatPlace,
  formatShare,
  formatTime,
} from "../shared/format.mjs";
import { costCell, nameCell } from "./cells.mjs";
import { legendKey } from "./palette.mjs";
import { update } from "./model/state.mjs";

/** @typedef {import("../shared/dom.mjs").Child} Child */

export const CARD_ROWS = 6;
const GROUP_WAITS = 2;
const LIST_ROWS = 10;
/** Smaller parts of a whole are not findings. */
const WORTH_SAYING = 0.01;

/**
 * @param {string} title
 * @param {string} subtitle
 * @param {Child[]} children
 */
export function card(title, subtitle, ...children) {
  const heading = make("h2", {}, title, make("small", {}, subtitle));
  return make("section.card", { "data-card": title }, heading, ...children);
}

/** @param {Partial<import("./model/state.mjs").State>} changes */
export const showWholeRun = (changes) => () =>
  update({
    filters: new Map(),
    range: "",
    search: "",
    zoom: "",
    count: "",
    system: "",
    ...changes,
  });

/** @param {{file: string | null, line: number}} place */
const placeCell = ({ file, line }) => make("td.place", {}, formatPlace(file, line));

/** @param {(string | null)[]} names a function, then its callers */
const chainCell = ([first, ...callers]) =>
  nameCell(
    first ?? "",
    0,
    callers.map((name) => [" ← ", name]),
  );

/** @param {string} text */
export const numberCell = (text) => make("td.number", {}, text);

/** @param {{bytes: number, standard_error: number}} estimate */
export const formatEstimate = ({ bytes, standard_error: error }) =>
  formatBytes(bytes) + formatError(bytes, error ** 2);

/**
 * A bar of parts, and its legend.
 * @param {[string, string, number][]} parts a colour, a name and a value
 * @param {(value: number, total: number) => string} format
 */
function partsBar(parts, format) {
  const total = parts.reduce((sum, [, , value]) => sum + value, 0);
  const shown = parts.filter(([, , value]) => value > total * WORTH_SAYING);
  shown.sort((a, b) => b[2] - a[2]);
  const pieces = shown.map(([colour, , value]) =>
    make("i", { style: `flex:${value / total};background:var(--${colour})` }),
  );
  const keys = shown.map(([colour, name, value]) =>
    legendKey(colour, `${name} ${format(value, total)}`),
  );
  return [make("div.parts", {}, ...pieces), make("p.legend", {}, ...keys)];
}

/** @param {{states_ns: Record<string, number>}} group */
const statesBar = ({ states_ns: states }) =>
  partsBar(
    Object.entries(states).map(([name, time]) => [name, name, time]),
    formatShare,
  );

/** @param {any} cpu */
function cpuCard(cpu) {
  const scale = { total: cpu.total_ns, format: formatTime };
  const rows = cpu.hotspots
    .filter((/** @type {any} */ row) => row.own_ns > cpu.total_ns * WORTH_SAYING)
    .slice(0, CARD_ROWS + 2)
    .map((/** @type {any} */ row) => {
      const name = nameCell(row.name, 0, [
        [", inlined in ", row.inlined_in],
        [" ← ", row.named_caller],
        [", mostly in ", row.mostly_in],
      ]);
      const show = showWholeRun({ view: "functions", metric: "cpu", fn: row.name });
      const costs = [costCell(row.own_ns, scale), costCell(row.total_ns, scale)];
      return choiceRow(`cpu ${row.name} ${row.inlined_in}`, show, ...costs, name, placeCell(row));
    });
  const quality =
    cpu.complete_stacks === null
      ? "No stack was sampled."
      : `${formatShare(cpu.complete_stacks, 1)} of stacks are complete, and ` +
        `${formatShare(cpu.named_frames, 1)} of frames are named.`;
  return card(
    "CPU",
    `${formatTime(cpu.total_ns)} in ${counted(cpu.samples, "sample")}`,
    rows.length > 0 && makeTable(["#Own", "#Total", "Function", ""], rows),
    make("p.faint", {}, quality),
  );
}

/** @param {any} group */
const memberWord = (group) => (`${TASK}s` in group ? TASK : "thread");
/** @param {any} group */
const memberCount = (group) => group[`${TASK}s`] ?? group.threads;
/** @param {any} group */
const members = (group) => counted(memberCount(group), memberWord(group));

/**
 * @param {any} group
 * @param {any[]} waits its longest
 */
function waitsTable({ total_ns: total, group = "" }, waits) {
  const rows = waits
    .filter((wait) => wait.total_ns > total * WORTH_SAYING)
    .map((wait) => {
      const [call = "", caller] = wait.calls;
      return choiceRow(
        `wait ${group} ${wait.state} ${wait.calls}`,
        showWholeRun({ view: "functions", metric: "wall", fn: caller ?? call }),
        costCell(wait.total_ns, { total, format: formatTime }),
        make("td", {}, legendKey(wait.state, `${wait.state} ${wait.descriptor ?? ""}`)),
        nameCell(caller ?? call, 0, [[", in ", caller && call]]),
        placeCell(wait),
      );
    });
  return rows.length > 0 && makeTable([], rows);
}

/** @param {any} wall */
function wallCard({ main_thread: main, waits, other_threads: others, ...wall }) {
  const idle = [wall.idle_threads, wall[`idle_${TASK}s`]].map((group) => ({
    ...group,
    name: "Idle throughout",
  }));
  const isLong = (/** @type {any} */ part) => part.total_ns > main.total_ns * WORTH_SAYING;
  const groups = [...others.filter(isLong).slice(0, 2), ...idle]
    .filter(memberCount)
    .flatMap((group) => [
      make("h3", {}, group.group ?? group.name, make("small.tag", {}, members(group))),
      ...statesBar(group),
      waitsTable(group, group.waits?.slice(0, GROUP_WAITS) ?? []),
    ]);
  const owner = wall.main_program ? ` of ${wall.main_program}` : "";
  return card(
    "Wall time",
    `main ${memberWord(main)}${owner}, ${formatTime(main.total_ns)}`,
    ...statesBar(main),
    waitsTable(main, waits.slice(0, CARD_ROWS)),
    ...groups,
    wall.machine_was_busy &&
      make("p.faint", {}, "The machine was busy: runnable time is time spent waiting for a CPU."),
  );
}

/** @param {any} heap */
function heapCard(heap) {
  /**
   * @param {any[]} list
   * @param {string} tag
   * @param {string} metric
   * @param {(row: any) => string | false} amountOf false for one too small to name
   */
  const rowsOf = (list, tag, metric, amountOf, most = 3) =>
    list
      .filter(amountOf)
      .slice(0, most)
      .map((row) =>
        choiceRow(
          `${tag} ${row.function} ${row.line}`,
          showWholeRun({ view: "functions", metric, fn: row.function }),
          make(tag === "lost" ? "td.alarm" : "td.faint", {}, tag),
          numberCell(amountOf(row) || ""),
          chainCell([row.function, row.caller]),
          placeCell(row),
        ),
      );
  const sized = (/** @type {string} */ key) => (/** @type {any} */ row) =>
    row[key].bytes > heap.peak.bytes * WORTH_SAYING && formatEstimate(row[key]);
  const rows = [
    ...rowsOf(summary.lost?.leaks ?? [], "lost", "lost", (row) => formatEstimate(row.lost)),
    ...rowsOf(heap.likely_leaks, "growing", "live", (row) => formatEstimate(row.growth)),
    ...rowsOf(heap.peak_holders, "at the peak", "peak", sized("at_peak"), 4),
    // What was live in several processes at different times has no meaningful sum.
    ...rowsOf(
      summary.process_count > 1 ? [] : heap.end_holders,
      "at the end",
      "live",
      sized("at_end"),
      2,
    ),
    ...rowsOf(
      heap.churn,
      "short-lived",
      "allocated",
      (row) => counted(row.short_lived_blocks, "block"),
      2,
    ),
  ];
  if (heap.not_recorded) {
    return card("Heap", "", make("p.faint", {}, `Not recorded, because ${heap.not_recorded}.`));
  }
  if (!heap.samples) return card("Heap", "", make("p.faint", {}, "No allocation was sampled."));
  return card(
    "Heap",
    `peak ${formatEstimate(heap.peak)} at ${formatTime(heap.peak_at_ns)}`,
    makeTable([], rows),
    make(
      "p.faint",
      {},
      `${formatEstimate(heap.allocated)} allocated in ${counted(heap.blocks, "block")}.`,
    ),
  );
}

/** @param {any[]} processes */
function residentCard(processes) {
  const [largest] = processes
    .filter(({ resident }) => resident)
    .sort((a, b) => b.resident.bytes - a.resident.bytes);
  if (!largest) return null;
  const { resident } = largest;
  const rows = resident.own_mappings
    .filter((/** @type {any} */ row) => row.resident_bytes > resident.bytes * WORTH_SAYING)
    .slice(0, CARD_ROWS)
    .map((/** @type {any} */ row) => {
      const cells = [
        numberCell(formatBytes(row.resident_bytes)),
        chainCell([row.function, row.caller]),
      ];
      return make("tr", {}, make("td.faint", {}, "own mapping"), ...cells, placeCell(row));
    });
  /** @type {[string, string, number][]} */
  const parts = [
    ["heap", "heap", resident.heap_bytes],
    ["child", "own mappings", resident.own_mapping_bytes],
    ["lib", "files", resident.file_bytes],
    ["unseen", largest.heap_at_end ? "the rest" : "heap and the rest", resident.other_bytes],
  ];
  return card(
    "Resident memory",
    `${formatBytes(resident.bytes)} in ${largest.name}, at its largest reading`,
    ...partsBar(parts, formatBytes),
    rows.length > 0 && makeTable([], rows),
  );
}

/** @param {any} gpu */
function gpuCard({ total_ns: total, calls, operations, devices }) {
  const rows = operations
    .slice(0, LIST_ROWS)
    .map((/** @type {any} */ row) =>
      choiceRow(
        `gpu ${row.method}`,
        showWholeRun({ view: "functions", metric: "gpu", fn: row.name }),
        costCell(row.total_ns, { total, format: formatTime }),
        numberCell(formatCount(row.calls)),
        numberCell(formatTime(row.mean_ns)),
        numberCell(row.bytes ? `${formatBytes(row.bytes_per_second)}/s` : ""),
        chainCell([row.name, row.launcher]),
        placeCell(row),
      ),
    );
  const shares = devices.map((/** @type {any} */ { name, busy_share: share }) =>
    make("p.faint", {}, `${name} was busy for ${formatShare(share, 1)} of the run.`),
  );
  const headings = ["#Time", "#Calls", "#Mean", "#Bandwidth", "Operation, and its launcher", ""];
  const section = card(
    "GPU",
    `${formatTime(total)} in ${counted(calls, "operation")}`,
    makeTable(headings, rows),
    ...shares,
  );
  section.classList.add("wide");
  return section;
}

/** @param {any[]} groups */
function phasesCard(groups) {
  const longest = new Set(
    [...groups].sort((a, b) => b.elapsed_ns - a.elapsed_ns).slice(0, LIST_ROWS),
  );
  /** @type {[string, string, (value: number) => string][]} */
  const known = [
    ["#CPU", "cpu_ns", formatTime],
    ["#GPU", "gpu_ns", formatTime],
    ["#Allocated", "allocated_bytes", formatBytes],
    ["#Blocks", "blocks", formatCount],
    ["#Live", "live_bytes", formatBytes],
    ["#Peak heap", "peak_bytes", formatBytes],
  ];
  const columns = known.filter(([, key]) => key in groups[0]);
  const rows = groups
    .filter((group) => longest.has(group))
    .map((group) =>
      choiceRow(
        `phase ${group.name}`,
        showWholeRun({ view: "flame", filters: new Map([["phase", group.name]]) }),
        make(
          "td.label",
          {},
          group.name,
          group.count > 1 && make("small.tag", {}, `× ${formatCount(group.count)}`),
        ),
        costCell(group.elapsed_ns, { total: summary.elapsed_ns, format: formatTime }),
        ...columns.map(([, key, format]) => numberCell(format(group[key]))),
        nameCell(group.hottest ?? ""),
      ),
    );
  const headings = [
    "Phase",
    "#Time",
    ...columns.map(([title]) => title),
    summary.cpu ? "Hottest" : "",
  ];
  const among =
    header.phaseNames > groups.length ? ` of the first ${formatCount(groups.length)}` : "";
  const more =
    header.phaseNames > rows.length ? `; these are the longest${among}, and Breakdown has all` : "";
  const section = card(
    "Phases",
    counted(header.phaseNames, "name") + more,
    makeTable(headings, rows),
  );
  section.classList.add("wide");
  return section;
}

/** @param {string[][]} stacks */
function lastStacksCard(stacks) {
  const rows = stacks.map((names) => make("tr", {}, chainCell(names.slice(0, CARD_ROWS))));
  return card(
    "Last stacks",
    "sampled before the end; it need not have failed there",
    makeTable([], rows),
  );
}

export const wasKilled = () => ["signal", "out_of_memory"].includes(summary.ending.kind);

/**
 * @param {{first: Child[], later: Child[]}} waiting
 * @param {Child[]} others the cards of profiles that the summary has no section for
 */
export function wholeRunCards(waiting, others) {
  const cards = [
    ...waiting.first,
    summary.cpu && cpuCard(summary.cpu),
    summary.wall && wallCard(summary.wall),
    ...waiting.later,
    summary.heap && heapCard(summary.heap),
    summary.heap && residentCard(summary.processes),
    ...others,
  ];
  return [
    wasKilled() && summary.cpu?.last_stacks.length > 0 && lastStacksCard(summary.cpu.last_stacks),
    summary.phases.length > 0 && phasesCard(summary.phases),
    summary.gpu?.calls > 0 && gpuCard(summary.gpu),
    make("div.flow", {}, ...cards),
  ];
}
