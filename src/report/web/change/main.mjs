// Draws the page of a comparison from the state, again whenever that changes.
import { describeChangedMatches } from "../shared/change.mjs";
import { byId, fill, inputById, make } from "../shared/dom.mjs";
import { FlameGraph, outermost } from "../shared/flame.mjs";
import { fitNames } from "../shared/name_cell.mjs";
import { findNames } from "../shared/names.mjs";
import { hideTip } from "../shared/tooltip.mjs";
import { breakdowns, data } from "./data.mjs";
import { drawFunctions } from "./functions.mjs";
import { drawSource } from "./source.mjs";
import { VIEWS, currentBreakdown, followState, state, update } from "./state.mjs";
import { drawVerdict } from "./verdict.mjs";

/** @typedef {import("./data.mjs").Breakdown} Breakdown */
/** @typedef {import("./data.mjs").Frame} Frame */

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const graph = new FlameGraph(byId("flame-scroll"), (/** @type {Frame} */ frame) =>
  update({ zoom: frame.parent ? `${frame.index}` : "", fn: frame.parent ? frame.text : state.fn }),
);

/** @param {Breakdown} breakdown */
function drawFlame({ frames, opening, format, isPruned }) {
  const found = state.search ? findNames(data.strings, state.search) : [];
  const zoomed = frames[Number(state.zoom)] ?? frames[0];
  let [before, after] = [0, 0];
  for (const frame of outermost(frames, ({ name }) => found[name])) {
    [before, after] = [before + frame.before, after + frame.after];
  }
  const verb = isPruned ? "Matches at least" : "Matches";
  fill(byId("flame-status"), state.search && describeChangedMatches(before, after, format, verb));
  for (const id of ["unzoom", "inspect"]) byId(id).toggleAttribute("disabled", !zoomed.parent);
  graph.opening = opening;
  graph.show(zoomed, (frame) => found[frame.name]);
}

/** @type {Record<string, (breakdown: Breakdown) => void>} */
const PAINTERS = {
  findings: drawVerdict,
  flame: drawFlame,
  functions: drawFunctions,
  source: drawSource,
};

/** @param {Breakdown} breakdown */
function drawTools({ id: chosen, name, frames: [root], format }) {
  const hasTools = state.view !== "findings";
  const option = (/** @type {Breakdown} */ { id, name: text }) => {
    const click = () => update({ metric: id, zoom: "" });
    return make("button", { "aria-pressed": id === chosen, "data-key": id, click }, text);
  };
  const total = make("b", {}, `${format(root.before)} → ${format(root.after)}`);
  const meaning = ` ${name}${data.knowsVariation ? ", the mean of a run" : ""}`;
  byId("tools").hidden = !hasTools;
  byId("metrics").hidden = breakdowns.length < 2;
  inputById("search").value = state.search;
  fill(byId("metrics"), ...breakdowns.map(option));
  fill(byId("selection"), hasTools && make("p", { id: "total" }, total, meaning));
}

function drawPage() {
  const breakdown = currentBreakdown();
  const isEmpty = state.view !== "findings" && !breakdown.frames[0].value;
  const focusKey = document.activeElement?.getAttribute("data-key") ?? "";
  document.documentElement.dataset.theme = state.theme || (systemIsDark.matches ? "dark" : "light");
  hideTip();
  drawTools(breakdown);
  for (const view of VIEWS) {
    byId(view).hidden = isEmpty || view !== state.view;
    byId(`tab-${view}`).setAttribute("aria-selected", String(view === state.view));
  }
  byId("nothing").hidden = !isEmpty;
  if (!isEmpty) PAINTERS[state.view](breakdown);
  fitNames(byId(state.view));
  const again = document.querySelector(
    `:is(nav, #${state.view}) [data-key="${CSS.escape(focusKey)}"]`,
  );
  if (again instanceof HTMLElement) again.focus();
}

function switchTheme() {
  update({ theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" }, false);
}

function startSearch() {
  if (state.view === "findings") update({ view: "flame" });
  byId("search").focus();
}

function nextMetric() {
  const next = breakdowns[(breakdowns.indexOf(currentBreakdown()) + 1) % breakdowns.length];
  update({ metric: next.id, zoom: "" });
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { target, key } = event;
  if (!(target instanceof HTMLElement) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (target instanceof HTMLInputElement && key !== "Escape") return;
  const focus = (/** @type {Element | null} */ row) => row instanceof HTMLElement && row.focus();
  /** @type {Record<string, () => unknown>} */
  const actions = {
    "/": startSearch,
    m: nextMetric,
    d: switchTheme,
    Escape: () => update(state.search ? { search: "" } : { zoom: "" }, false),
    ...Object.fromEntries(VIEWS.map((view, i) => [i + 1, () => update({ view })])),
    ...(target.matches(".choice") && {
      Enter: () => target.click(),
      ArrowDown: () => focus(target.nextElementSibling),
      ArrowUp: () => focus(target.previousElementSibling),
    }),
  };
  if (!Object.hasOwn(actions, key)) return;
  event.preventDefault();
  if (target instanceof HTMLInputElement) target.blur();
  actions[key]();
}

byId("loading").remove();
byId("page").hidden = false;
fill(byId("program"), data.program);
fill(byId("ending"), "before and after");
fill(byId("old"), make("span", { title: data.old }, `Old: ${data.old}`));
fill(byId("new"), make("span", { title: data.new }, `New: ${data.new}`));
fill(byId("facts"), `Vigil ${data.version}`);
for (const view of VIEWS) byId(`tab-${view}`).addEventListener("click", () => update({ view }));
byId("search").addEventListener("input", () =>
  update({ search: inputById("search").value }, false),
);
byId("theme").addEventListener("click", switchTheme);
byId("unzoom").addEventListener("click", () => update({ zoom: "" }));
byId("inspect").addEventListener("click", () => update({ view: "functions" }));
addEventListener("keydown", onKey);
addEventListener("resize", drawPage);
systemIsDark.addEventListener("change", drawPage);
followState(drawPage);
