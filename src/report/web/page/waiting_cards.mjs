// The cards on who held whom up: deadlocks, blame, the costliest commands and the critical path.
import { summary } from "./model/data.mjs";
import { choiceRow, make, makeTable } from "../shared/dom.mjs";
import { counted, formatPlace, formatTime } from "../shared/format.mjs";
import { costCell, nameCell } from "./cells.mjs";
import { CARD_ROWS, card, numberCell, showWholeRun } from "./findings_cards.mjs";
import { hasPath, stepName } from "./timeline/critical_path.mjs";

const SMALLEST_PART = 0.02;
const MANY_PROCESSES = 4;

/** @param {number} total */
const timeOf = (total) => ({ total, format: formatTime });

export function deadlockCard() {
  /** @type {any[]} */
  const members = summary.deadlocks ?? [];
  const rows = members.map(({ thread, tid, cause, lock, holder_tid: holder, calls, file, line }) =>
    make(
      "tr",
      {},
      make("td.alarm", {}, `${thread} ${tid}`),
      make("td", {}, lock ? `waits for ${cause} ${lock}, held by ${holder}` : `joins ${holder}`),
      nameCell(
        calls[0] ?? "",
        0,
        calls.slice(1).map((/** @type {string} */ name) => [" ← ", name]),
      ),
      make("td.place", {}, formatPlace(file, line)),
    ),
  );
  return rows.length > 0 && card("Deadlock", "these wait for each other", makeTable([], rows));
}

/**
 * A program whose time is spread over many functions is named itself.
 * @param {any} row
 * @param {number} total
 */
function blameRow(row, total) {
  const standsOut = row.function_ns > row.total_ns / 3;
  const isOfPrograms = ["child", "pipe", "socket"].includes(row.cause);
  const choice = standsOut
    ? { fn: row.function }
    : { fn: "", filters: new Map([["process", row.process ?? ""]]) };
  return choiceRow(
    `blame ${row.cause} ${row.lock} ${row.function} ${row.caller} ${row.command}`,
    showWholeRun({ view: "functions", metric: "blame", ...choice }),
    costCell(row.total_ns, timeOf(total)),
    make("td.faint", {}, row.cause),
    nameCell(standsOut ? row.function : (row.process ?? ""), 0, [
      [", of ", standsOut && isOfPrograms && row.process],
      [", by ", row.lock],
      [", holds up ", (!isOfPrograms && row.waiter) || row.waiter_thread],
    ]),
    make("td.place", {}, standsOut && formatPlace(row.file, row.line)),
  );
}

function blameCard() {
  /** @type {any[]} */
  const causes = summary.blame ?? [];
  const total = causes.reduce((sum, row) => sum + row.total_ns, 0);
  const rows = causes
    .filter((row) => row.total_ns > summary.elapsed_ns * SMALLEST_PART)
    .slice(0, CARD_ROWS)
    .map((row) => blameRow(row, total));
  return rows.length > 0 && card("Blame", "who caused the waits", makeTable([], rows));
}

function commandsCard() {
  /** @type {any[]} */
  const commands = summary.commands ?? [];
  const total = summary.cpu?.total_ns ?? 0;
  const rows = commands
    .slice(0, CARD_ROWS)
    .map(({ command, brief, runs, cpu_ns: cpu, elapsed_ns: elapsed }) =>
      choiceRow(
        `command ${command}`,
        showWholeRun({
          view: "functions",
          metric: "cpu",
          filters: new Map([[isTitle(command) ? "title" : "command", command]]),
        }),
        costCell(cpu, timeOf(total)),
        nameCell(brief),
        numberCell(runs > 1 ? counted(runs, "run") : `in ${formatTime(elapsed)}`),
      ),
    );
  const isWorthIt = total > 0 && commands.length > 2 && summary.process_count >= MANY_PROCESSES;
  return isWorthIt && card("Commands", "by CPU time", makeTable([], rows));
}

/** @param {string} text */
const isTitle = (text) => summary.processes.some((/** @type {any} */ { title }) => title === text);

function pathCard() {
  /** @type {Map<number, {name: string, tid: number, start: number, time: number}>} */
  const shares = new Map();
  for (const step of hasPath ? summary.critical_path : []) {
    const known = shares.get(step.tid) ?? { tid: step.tid, start: step.start_ns, time: 0 };
    const time = known.time + step.end_ns - step.start_ns;
    shares.set(step.tid, { ...known, name: stepName(step), time });
  }
  const rows = [...shares.values()]
    .filter(({ time }) => time > summary.elapsed_ns * SMALLEST_PART)
    .sort((a, b) => b.time - a.time)
    .slice(0, CARD_ROWS)
    .sort((a, b) => a.start - b.start)
    .map(({ name, tid, start, time }) =>
      choiceRow(
        `step ${tid}`,
        showWholeRun({
          view: "functions",
          metric: "wall",
          filters: new Map(tid ? [["tid", String(tid)]] : []),
        }),
        costCell(time, timeOf(summary.elapsed_ns)),
        nameCell(name),
        numberCell(`from ${formatTime(start)}`),
      ),
    );
  return (
    rows.length > 0 && card("Critical path", "what decided the elapsed time", makeTable([], rows))
  );
}

/** Where many programs ran, which of them took the time matters more than any function. */
export function waitingCards() {
  const [commands, path, blame] = [commandsCard(), pathCard(), blameCard()];
  if (commands) return { first: [commands, path], later: [blame] };
  return { first: [], later: [blame, path] };
}
