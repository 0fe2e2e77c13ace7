// One function's lines, each with its change. An edit moves lines, so they are paired by their
// text. Where the old text is gone, the sides are shown apart rather than paired by guess.
import { formatGrowth } from "../shared/change.mjs";
import { addTo, byId, emptyNote, fill, make, makeTable } from "../shared/dom.mjs";
import { formatPlace } from "../shared/format.mjs";
import { SOURCE_NOTES } from "../shared/source_notes.mjs";
import { data } from "./data.mjs";
import {
  chosenFunction,
  drawFunctionTable,
  functionHeading,
  listedFunctions,
} from "./functions.mjs";

/** @typedef {import("./data.mjs").Breakdown} Breakdown */
/** @typedef {import("./data.mjs").Row} Row */
/**
 * @typedef {{number: number, cost: number, text: string | undefined}} Line
 * @typedef {{path: string, status: string, lines: Line[]}} Listing One side's lines in one file.
 * @typedef {[Line | undefined, Line | undefined]} Pair
 */

const CONTEXT_LINES = 3;
/** Pairing takes the product of the two sides' lines. */
const MOST_PAIRINGS = 4e6;
const APART_NOTE =
  "Lines can be paired only if each side's source is still as it was built, as in two checkouts.";

/**
 * @param {Breakdown} breakdown
 * @param {Row} row
 * @param {number} side
 * @returns {Listing[]}
 */
function listingsOf(breakdown, row, side) {
  /** @type {Map<string, [number, number][]>} */
  const files = new Map();
  for (const [name, file, line, total] of breakdown.lines[side]) {
    if (name === row.id) addTo(files, data.strings[file], [line, total]);
  }
  return [...files].map(([path, sampled]) => {
    const texts = data.texts?.[side];
    const source = texts?.sources.find(({ file }) => texts.paths[file] === path);
    const status = texts ? (source?.status ?? "missing") : "omitted";
    // A file that is newer than the old program is most likely the new program's.
    const text = (status === "whole" || side || data.isSameBuild ? source?.lines : null) ?? {};
    const costs = new Map(sampled);
    for (const [line] of sampled) {
      for (let near = line - CONTEXT_LINES; near <= line + CONTEXT_LINES; near++) {
        if (near in text && !costs.has(near)) costs.set(near, 0);
      }
    }
    const lines = [...costs].map(([number, cost]) => ({ number, cost, text: text[number] }));
    return { path, status, lines: lines.sort((a, b) => a.number - b.number) };
  });
}

/**
 * By their longest common subsequence.
 * @param {Line[]} old
 * @param {Line[]} now
 */
function pairLines(old, now) {
  const keyOf = (/** @type {Line} */ line) => (data.isSameBuild ? line.number : line.text?.trim());
  const [oldKeys, newKeys] = [old.map(keyOf), now.map(keyOf)];
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let i = old.length; i--; ) {
    for (let j = now.length; j--; ) {
      common[i][j] =
        oldKeys[i] === newKeys[j]
          ? common[i + 1][j + 1] + 1
          : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  /** @type {Pair[]} */
  const pairs = [];
  for (let i = 0, j = 0; i < old.length || j < now.length; ) {
    const hasBoth = i < old.length && j < now.length;
    const isOldFirst = () =>
      data.isSameBuild ? old[i].number < now[j].number : common[i + 1][j] >= common[i][j + 1];
    if (hasBoth && oldKeys[i] === newKeys[j]) pairs.push([old[i++], now[j++]]);
    else if (hasBoth ? isOldFirst() : i < old.length) pairs.push([old[i++], undefined]);
    else pairs.push([undefined, now[j++]]);
  }
  return pairs;
}

/**
 * @param {Breakdown} breakdown
 * @param {Row} row
 * @param {Listing} listing gives the title and the note
 * @param {Pair[]} pairs
 * @param {boolean} arePaired
 */
function drawListing({ format }, { own, self, total }, { path, status }, pairs, arePaired) {
  const scale = Math.max(total.before, total.after);
  const rows = pairs.map(([old, now]) => {
    const growth = (now?.cost ?? 0) - (old?.cost ?? 0);
    const isMarked = arePaired && (own.isReal || self.isReal || total.isReal);
    const element = make(
      growth > 0 ? "tr.up" : "tr.down",
      { style: `--heat:${isMarked ? Math.sqrt(Math.abs(growth) / scale) : 0}` },
      ...[old, now].map((line) => make("td.number", {}, line?.cost ? format(line.cost) : "")),
      make("td.number", {}, arePaired && growth ? formatGrowth(growth, format) : ""),
      ...[old, now].map((line) => make("td.line", {}, line ? String(line.number) : "")),
      make("td.text", {}, now?.text ?? old?.text ?? ""),
    );
    element.dataset.size = String(Math.abs(growth));
    element.classList.toggle("context", !old?.cost && !now?.cost);
    return element;
  });
  const note = SOURCE_NOTES.get(status);
  return make(
    "section.listing",
    {},
    make("h3", {}, path),
    note && make("p.notice", {}, note),
    makeTable(["#Old", "#New", arePaired ? "#Change" : "", "#Was", "#Line", ""], rows),
  );
}

/**
 * @param {Breakdown} breakdown
 * @param {Row} row
 */
function drawListings(breakdown, row) {
  const [olds, news] = [0, 1].map((side) => listingsOf(breakdown, row, side));
  const names = new Set([...news, ...olds].map(({ path }) => formatPlace(path, 0)));
  return [...names].flatMap((name) => {
    const [old, now] = [olds, news].map((listings) =>
      listings.filter(({ path }) => formatPlace(path, 0) === name),
    );
    const [oldLines, newLines] = [old[0]?.lines ?? [], now[0]?.lines ?? []];
    const isKnown = data.isSameBuild || [...old, ...now].every(({ status }) => status === "whole");
    const isSmall = old.length < 2 && now.length < 2;
    const fits = isSmall && oldLines.length * newLines.length <= MOST_PAIRINGS;
    if (fits && (isKnown || !old.length || !now.length)) {
      return drawListing(breakdown, row, now[0] ?? old[0], pairLines(oldLines, newLines), true);
    }
    const apart = (/** @type {Listing} */ listing) => {
      /** @type {Pair[]} */
      const pairs = listing.lines.map((line) =>
        now.includes(listing) ? [undefined, line] : [line, undefined],
      );
      return drawListing(breakdown, row, listing, pairs, false);
    };
    return [...[...now, ...old].map(apart), make("h3.faint", {}, APART_NOTE)];
  });
}

/** @param {Breakdown} breakdown */
export function drawSource(breakdown) {
  const listed = listedFunctions(breakdown);
  const placed = new Set(breakdown.lines.flat().map(([name]) => name));
  const row = chosenFunction(breakdown) ?? listed.find(({ id }) => placed.has(id)) ?? listed[0];
  drawFunctionTable(byId("source-list"), breakdown, row, false);
  if (!row) return fill(byId("source-detail"));
  fill(
    byId("source-detail"),
    functionHeading(breakdown, row, "functions", "Callers and callees"),
    ...drawListings(breakdown, row),
    !placed.has(row.id) && emptyNote("No line numbers. Build with -g, or install debug symbols."),
  );
  const lines = [...byId("source-detail").querySelectorAll("tr")];
  const sizeOf = (/** @type {HTMLElement} */ line) => Number(line.dataset.size ?? 0);
  const [largest] = lines.sort((a, b) => sizeOf(b) - sizeOf(a));
  if (largest?.getBoundingClientRect().bottom > innerHeight) {
    largest.scrollIntoView({ block: "center" });
  }
}
