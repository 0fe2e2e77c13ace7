// The view that the page opens on: the verdict, the totals, and what explains them.
import { byId, choiceRow, fill, make, makeTable } from "../shared/dom.mjs";
import { taggedNameCell } from "../shared/name_cell.mjs";
import { breakdowns, data } from "./data.mjs";
import { changeCells, noveltyOf } from "./functions.mjs";
import { update } from "./state.mjs";

/** @param {string} text with commands in backquotes */
const sentence = (text) =>
  make("p", {}, ...text.split("`").map((part, i) => (i % 2 ? make("code", {}, part) : part)));

/** @param {import("./data.mjs").Measure} measure */
function measureTile({ name, missing, before, after, change, interval, direction }) {
  const title = make("span", {}, name);
  if (missing) {
    return make("div", {}, title, make("b", {}, "unknown"), make("p", {}, `Vigil ${missing}`));
  }
  const style = direction > 0 ? "b.grew" : direction < 0 ? "b.shrank" : "b.faint";
  const range = data.knowsVariation ? "95% interval" : "Sampling alone allows";
  return make(
    "div",
    {},
    title,
    make(style, {}, change, !direction && change !== "0%" && make("small", {}, "within noise")),
    make("p", {}, `${before} → ${after}`),
    interval && make("p", {}, interval === "exact" ? "Exact" : `${range}: ${interval}`),
  );
}

/** @param {import("./data.mjs").Breakdown} breakdown */
function causeCard(breakdown) {
  const rows = breakdown.causes.flatMap(({ name, under, inside, isTotal }) => {
    const row = breakdown.functions.find((each) => each.name === name);
    if (!row) return [];
    const isNamed = !under || name.includes(under);
    const tag = [noveltyOf(row), isTotal && "with its callees"].filter(Boolean).join(", ");
    return choiceRow(
      `cause ${breakdown.id} ${row.id}`,
      () => update({ view: "functions", metric: breakdown.id, fn: name, zoom: "", search: "" }),
      ...changeCells(isTotal ? row.total : row.own, breakdown),
      taggedNameCell(name, tag, [
        [", in ", inside],
        [", under ", !isNamed && under],
      ]),
    );
  });
  const flame = () => update({ view: "flame", metric: breakdown.id, zoom: "" });
  const link = make("small", {}, make("button.link", { click: flame }, "Flame graph"));
  return make(
    "section.card",
    {},
    make("h2", {}, `What changed in ${breakdown.name}`, link),
    makeTable(["#Old", "#New", "#Change", ""], rows),
  );
}

export function drawVerdict() {
  const explained = breakdowns.filter(({ causes }) => causes.length);
  const { verdict, outcome, remedy, basis, doubt } = data;
  const warning = `These runs cannot really be compared: ${doubt}`;
  fill(
    byId("findings"),
    doubt && make("p.notice.warning", {}, make("b", {}, "Warning"), make("span", {}, warning)),
    make(
      "section.card",
      { id: "verdict", "data-verdict": verdict ?? "" },
      make("h2", {}, verdict ? `${verdict}: ${outcome}` : outcome),
      remedy && sentence(remedy),
      sentence(basis),
    ),
    make("section.totals", {}, ...data.measures.map(measureTile)),
    ...explained.map(causeCard),
    make(
      "p.faint",
      {},
      `${explained.length ? "~ within" : "No function changed by more than"} ${data.noise}`,
    ),
  );
}
