// The source view: one function's lines, each with its cost.
import { addTo, byId, emptyNote, fill, make, makeTable } from "../shared/dom.mjs";
import { costCell } from "./cells.mjs";
import { frames, header, strings } from "./model/data.mjs";
import { whyAbsent } from "./empty.mjs";
import {
  chosenFunction,
  drawFunctionTable,
  leadingCost,
  leadingTitle,
  listedFunctions,
} from "./function_table.mjs";
import { functionHeading } from "./functions.mjs";
import { SOURCE_NOTES } from "../shared/source_notes.mjs";
import { linesOf } from "./model/stacks.mjs";
import { state } from "./model/state.mjs";

/** @typedef {import("./model/selection.mjs").Selection} Selection */
/** @typedef {(import("./model/stacks.mjs").Cost & {file: number, line: number})[]} Lines */

const CONTEXT_LINES = 3;
/** A shorter gap between sampled lines is shown, where the page has its text. */
const SHORT_GAP = 12;
const SOURCE_FILES = new Map(header.sources?.map((source) => [source.file, source]));

/**
 * @param {Lines} lines
 * @param {Record<number, string>} text
 */
function numbersShown(lines, text) {
  const numbers = new Set();
  lines.forEach(({ line }, i) => {
    const gap = line - (lines[i - 1]?.line ?? -Infinity);
    const first = line - (gap <= SHORT_GAP ? gap : CONTEXT_LINES);
    for (let number = first; number <= line + CONTEXT_LINES; number++) {
      if (number === line || number in text) numbers.add(number);
    }
  });
  return [...numbers].sort((a, b) => a - b);
}

/**
 * @param {Pick<Selection, "total" | "format">} scale
 * @param {number} file
 * @param {Lines} lines
 * @param {ReturnType<typeof linesOf>} [variances]
 */
function fileListing(scale, file, lines, variances) {
  const source = SOURCE_FILES.get(file);
  const note = SOURCE_NOTES.get(header.sources ? (source?.status ?? "missing") : "omitted");
  const text = source?.lines ?? {};
  const costs = new Map(lines.map((cost) => [cost.line, cost]));
  const most = lines.reduce((largest, { total }) => Math.max(largest, total), 0);
  const rows = numbersShown(lines, text).map((number, i, numbers) => {
    const cost = costs.get(number);
    const cell = (/** @type {"own" | "self" | "total"} */ part) =>
      costCell(
        cost?.[part] ?? 0,
        scale,
        variances && (variances.get(`${file}:${number}`)?.[part] ?? 0),
      );
    const row = make(
      "tr",
      { style: `--heat:${(cost?.total ?? 0) / scale.total}` },
      ...(cost ? [cell(leadingCost()), cell("total")] : []),
      !cost && make("td", { colspan: "2" }),
      make("td.line", {}, number ? String(number) : "?"),
      make("td.text", {}, text[number] ?? ""),
    );
    row.classList.toggle("after-gap", !!source?.lines && i > 0 && number > numbers[i - 1] + 1);
    row.classList.toggle("hottest", cost?.total === most);
    row.classList.toggle("context", !cost);
    return row;
  });
  return make(
    "section.listing",
    {},
    make("h3", {}, strings[file]),
    note && make("p.notice", {}, note),
    makeTable([`#${leadingTitle()}`, "#Total", "#Line", ""], rows),
  );
}

/** @param {Selection} selection */
export function drawSource(selection) {
  const listed = listedFunctions(selection);
  const cost = state.fn
    ? chosenFunction(selection)
    : (listed.find(({ frame }) => SOURCE_FILES.get(frames[frame].file)?.lines) ?? listed[0]);
  const detail = byId("source-detail");
  drawFunctionTable(byId("source-list"), selection, cost, false);
  if (!cost) return fill(detail, ...(state.fn ? whyAbsent(selection) : []));
  /** @type {Map<number, Lines>} */
  const files = new Map();
  for (const line of linesOf(selection, cost.name).values())
    if (line.file) addTo(files, line.file, line);
  const variances = selection.noise && linesOf(selection.noise, cost.name);
  const scale = { total: cost.total, format: selection.format };
  fill(
    detail,
    functionHeading(selection, cost, "functions", "Callers and callees"),
    ...[...files].map(([file, lines]) => fileListing(scale, file, lines, variances)),
    !files.size &&
      emptyNote("This code has no line numbers. Build it with -g, or install its debug symbols."),
  );
  const hottest = detail.querySelector(".hottest")?.getBoundingClientRect().top ?? 0;
  const offset = hottest - detail.getBoundingClientRect().top;
  if (offset < 0 || offset > detail.clientHeight - 30) {
    detail.scrollTop += offset - detail.clientHeight / 2;
  }
}
