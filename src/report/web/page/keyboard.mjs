// The keys that work anywhere, and those of tables. index.html lists them for the reader.
import { byId } from "../shared/dom.mjs";
import { reshapeFlame } from "./flame.mjs";
import { metrics } from "./model/metrics.mjs";
import { VIEWS, state, update } from "./model/state.mjs";
import { toggleLaneRoom, toggleTimeline } from "./timeline/timeline.mjs";
import { clearSelection, searchKey, showKeys, switchTheme } from "./toolbar.mjs";

/** @param {number} step */
function nextMetric(step) {
  const index = metrics.findIndex(({ id }) => id === state.metric) + step + metrics.length;
  update({ metric: metrics[index % metrics.length].id });
}

/** Gives the focus to the view's chosen row, or else its first stop, or else its tab. */
export function focusView() {
  const view = document.querySelector("main > :not([hidden])");
  const stop = ["[aria-current=true]", "[tabindex='0']", "button"].flatMap(
    (kind) => view?.querySelector(kind) ?? [],
  );
  /** @type {HTMLElement} */ (stop[0] ?? byId(`tab-${state.view}`)).focus({ preventScroll: true });
}

/** @param {string} view */
function openView(view) {
  update({ view });
  focusView();
}

function startSearch() {
  if (state.view === "findings") update({ view: "flame" });
  byId("search").focus();
}

/** Undoes the narrowest choice first. */
function backOut() {
  if (state[searchKey()]) update({ [searchKey()]: "" });
  else if (state.zoom && state.view === "flame") update({ zoom: "" });
  else clearSelection();
}

/** @type {Map<string, () => void>} */
const PAGE_KEYS = new Map([
  ["/", startSearch],
  ["m", () => nextMetric(1)],
  ["M", () => nextMetric(-1)],
  ["i", () => void (state.view === "flame" && reshapeFlame("inverted"))],
  ["r", () => void (state.view === "flame" && reshapeFlame("folded"))],
  ["s", () => void (state.view === "flame" && reshapeFlame("trimmed"))],
  ["l", toggleLaneRoom],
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
    if (key === "Escape") update({ [searchKey()]: "" }, false);
    if (key === "Escape" || key === "Enter") {
      event.preventDefault();
      focusView();
    }
    return;
  }
  const action = (target.matches(".choice") && rowAction(target, key)) || PAGE_KEYS.get(key);
  if (!action) return;
  event.preventDefault();
  action();
}
