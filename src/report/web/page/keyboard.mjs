// The keys that work anywhere, and those of tables. index.html lists them for the reader.
import { byId } from "../shared/dom.mjs";
import { invertFlame } from "./flame.mjs";
import { metrics } from "./metrics.mjs";
import { VIEWS, state, update } from "./state.mjs";
import { toggleTimeline } from "./timeline.mjs";
import { clearSelection, showKeys, switchTheme } from "./toolbar.mjs";

/** @param {number} step */
function nextMetric(step) {
  const index = metrics.findIndex(({ id }) => id === state.metric) + step + metrics.length;
  update({ metric: metrics[index % metrics.length].id });
}

/** @param {string} view */
function openView(view) {
  update({ view });
  const stops = [...byId(view).querySelectorAll("[aria-current=true], [tabindex='0']")];
  const first = stops.find((stop) => stop.ariaCurrent === "true") ?? stops[0];
  if (first instanceof HTMLElement) first.focus({ preventScroll: true });
}

function startSearch() {
  if (state.view === "findings") update({ view: "flame" });
  byId("search").focus();
}

/** Undoes the narrowest choice first. */
function backOut() {
  if (state.search) update({ search: "" });
  else if (state.zoom && state.view === "flame") update({ zoom: "" });
  else clearSelection();
}

/** @type {Map<string, () => void>} */
const PAGE_KEYS = new Map([
  ["/", startSearch],
  ["m", () => nextMetric(1)],
  ["M", () => nextMetric(-1)],
  ["i", () => void (state.view === "flame" && invertFlame())],
  ["t", toggleTimeline],
  ["d", switchTheme],
  ["?", showKeys],
  ["Escape", backOut],
]);
VIEWS.forEach((view, i) => PAGE_KEYS.set(String(i + 1), () => openView(view)));

/**
 * @param {HTMLElement} row
 * @param {string} key
 */
function rowAction(row, key) {
  const focus = (/** @type {Element | null} */ other) => () =>
    other instanceof HTMLElement && other.focus();
  return new Map([
    ["Enter", () => row.click()],
    [" ", () => row.click()],
    ["ArrowDown", focus(row.nextElementSibling)],
    ["ArrowUp", focus(row.previousElementSibling)],
  ]).get(key);
}

/** @param {KeyboardEvent} event */
export function pageKey(event) {
  const { target, key } = event;
  if (!(target instanceof HTMLElement) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (document.querySelector("dialog[open]")) return;
  if (target instanceof HTMLInputElement) {
    if (key === "Escape") update({ search: "" }, false);
    if (key === "Escape" || key === "Enter") target.blur();
    return;
  }
  const action = (target.matches(".choice") && rowAction(target, key)) || PAGE_KEYS.get(key);
  if (!action) return;
  event.preventDefault();
  action();
}
