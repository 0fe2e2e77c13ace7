// The findings of a job, from its summary.json: the ranks side by side, and what is uneven.
import { choiceRow, make, makeTable } from "../shared/dom.mjs";
import { counted, formatBytes, formatTime } from "../shared/format.mjs";
import { costCell, nameCell } from "./cells.mjs";
import { card, numberCell, showWholeRun } from "./findings_cards.mjs";
import { summary } from "./model/data.mjs";
import { state, update } from "./model/state.mjs";

const RANKS_AT_FIRST = 8;
const UNEVEN_ROWS = 8;
/** A ratio of most to mean that is worth a mark. */
const UNEVEN = 1.2;

/** @type {[string, string, (value: number) => string][]} */
const RANK_COLUMNS = [
  ["outside_mpi_ns", "Outside MPI", formatTime],
  ["mpi_ns", "In MPI", formatTime],
  ["elapsed_ns", "Elapsed", formatTime],
  ["cpu_ns", "CPU", formatTime],
  ["gpu_ns", "GPU", formatTime],
  ["heap_peak_bytes", "Peak heap", formatBytes],
  ["resident_bytes", "Resident", formatBytes],
];
let rankLimit = RANKS_AT_FIRST;

/**
 * The straggler first, unless another order was chosen.
 * @returns {any[]}
 */
function ranksBy(key = summary.straggler.by) {
  return [...summary.ranks].sort(
    (a, b) => (key === "rank" ? 0 : b[key] - a[key]) || a.rank - b.rank,
  );
}

/** @param {any} rank */
function rankLink({ rank, page }) {
  if (page) return make("a.link", { href: page }, `Rank ${rank}`);
  return make("span", { title: `vigil report on rank-${rank} writes its page` }, `Rank ${rank}`);
}

/**
 * @param {string} key
 * @param {string} title
 * @param {string} chosen
 */
function rankHeading(key, title, chosen) {
  const direction = key === "rank" ? "ascending" : "descending";
  const button = make(
    "button",
    { click: () => update({ ranks: key }), "data-key": `ranks ${key}` },
    title,
  );
  return make(
    key === "rank" ? "th" : "th.number",
    { "aria-sort": key === chosen ? direction : undefined },
    button,
  );
}

function ranksCard() {
  const columns = RANK_COLUMNS.filter(([key]) =>
    summary.ranks.some((/** @type {any} */ rank) => key in rank),
  );
  const isKnown = state.ranks === "rank" || columns.some(([key]) => key === state.ranks);
  const order = isKnown ? state.ranks : summary.straggler.by;
  const ranks = ranksBy(order);
  const rows = ranks
    .slice(0, rankLimit)
    .map((rank) =>
      make(
        "tr",
        {},
        make("td.label", {}, rankLink(rank)),
        ...columns.map(([key, , format]) =>
          key === order && rank[key]
            ? costCell(rank[key], { total: ranks[0][key], format })
            : numberCell(key in rank ? format(rank[key]) : ""),
        ),
        nameCell(rank.hottest ?? ""),
        make("td.place", {}, rank.host),
        make("td.alarm", {}, rank.status !== 0 && rank.ending),
      ),
    );
  const headings = [
    rankHeading("rank", "Rank", order),
    ...columns.map(([key, title]) => rankHeading(key, title, order)),
    ...["Hottest", "Host", ""].map((title) => make("th", {}, title)),
  ];
  const showMore = () => {
    rankLimit *= 16;
    update({});
  };
  const rest = ranks.length - rows.length;
  return card(
    "Ranks",
    "each leads to its own page; the other views add them all up",
    make("table", {}, make("thead", {}, make("tr", {}, ...headings)), make("tbody", {}, ...rows)),
    rest > 0 &&
      make(
        "button.link",
        { click: showMore, "data-key": "more ranks" },
        `${counted(rest, "more rank")}…`,
      ),
  );
}

/**
 * @param {string} title
 * @param {string} subtitle
 * @param {{spread: any, name: HTMLElement, show: () => void}[]} rows
 */
function spreadCard(title, subtitle, rows) {
  const extreme = (/** @type {number} */ time, /** @type {number} */ rank) =>
    make("td.number", {}, formatTime(time), make("small.tag", {}, `rank ${rank}`));
  const body = rows.map(({ spread, name, show }, i) =>
    choiceRow(
      `${title} ${i}`,
      show,
      extreme(spread.least, spread.least_rank),
      numberCell(formatTime(spread.mean)),
      extreme(spread.most, spread.most_rank),
      make(
        spread.most >= UNEVEN * spread.mean ? "td.number.admission" : "td.number",
        {},
        (spread.most / spread.mean || 1).toFixed(2),
      ),
      name,
    ),
  );
  return (
    rows.length > 0 &&
    card(title, subtitle, makeTable(["#Least", "#Mean", "#Most", "#Ratio", ""], body))
  );
}

/** @returns {import("./findings.mjs").Figure[]} */
export function jobFigures() {
  const { elapsed_ns: elapsed, cpu_ns: cpu } = summary.totals;
  const { rank, by } = summary.straggler;
  /** @type {number[]} */
  const times = ranksBy().map((each) => each[by] ?? 0);
  const mean = times.reduce((sum, time) => sum + time) / times.length;
  const [, measure = ""] = RANK_COLUMNS.find(([key]) => key === by) ?? [];
  return [
    ["Elapsed", formatTime(elapsed.most), "the longest rank's"],
    [
      "Straggler",
      `Rank ${rank}`,
      `${measure}: ${formatTime(times[0])}, the mean ${formatTime(mean)}`,
    ],
    !!cpu && ["CPU time", formatTime(cpu.mean * summary.ranks.length), "of all ranks"],
  ];
}

export function jobCards() {
  const metric = summary.totals.cpu_ns ? "cpu" : "wall";
  const functions = summary.hotspots.slice(0, UNEVEN_ROWS).map((/** @type {any} */ row) => ({
    spread: row.own_ns,
    name: nameCell(row.name, 0, [
      [", inlined in ", row.inlined_in],
      [" ← ", row.named_caller],
    ]),
    show: showWholeRun({ view: "functions", metric, fn: row.name }),
  }));
  const phases = [...summary.phases]
    .sort((a, b) => b.elapsed_ns.most - a.elapsed_ns.most)
    .slice(0, UNEVEN_ROWS)
    .map((row) => ({
      spread: row.elapsed_ns,
      name: nameCell(row.name),
      show: showWholeRun({ view: "flame", filters: new Map([["phase", row.name]]) }),
    }));
  return [
    ranksCard(),
    make(
      "div.flow",
      {},
      spreadCard(
        "Functions",
        `own ${metric === "cpu" ? "CPU" : "wall"} time, the most uneven first`,
        functions,
      ),
      spreadCard("Phases", "elapsed time, the longest first", phases),
    ),
  ];
}
