// Draws the page from the state, again whenever that changes.
import { byId, fill } from "../shared/dom.mjs";
import { fitNames } from "../shared/name_cell.mjs";
import { whyEmpty } from "./empty.mjs";
import { drawFindings, packCards } from "./findings.mjs";
import { connectFlame, drawFlame } from "./flame.mjs";
import { drawFunctions } from "./functions.mjs";
import { focusView, pageKey } from "./keyboard.mjs";
import { drawLabels } from "./labels.mjs";
import { isJob } from "./model/data.mjs";
import { metrics } from "./model/metrics.mjs";
import { currentSelection } from "./model/selection.mjs";
import { drawSource } from "./source.mjs";
import { VIEWS, followState, state } from "./model/state.mjs";
import { connectTimeline, drawTimeline } from "./timeline/timeline.mjs";
import { connectToolbar, drawToolbar } from "./toolbar.mjs";
import { hideTip } from "../shared/tooltip.mjs";

/** @type {Record<string, (selection: import("./model/selection.mjs").Selection) => void>} */
const PAINTERS = {
  findings: drawFindings,
  flame: drawFlame,
  functions: drawFunctions,
  source: drawSource,
  labels: drawLabels,
};

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function drawView() {
  const selection = currentSelection();
  const isEmpty = !selection.total && state.view !== "findings" && state.view !== "labels";
  drawToolbar(selection);
  for (const view of VIEWS) byId(view).hidden = isEmpty || view !== state.view;
  byId("nothing").hidden = !isEmpty;
  if (isEmpty) fill(byId("nothing"), ...whyEmpty(selection));
  else PAINTERS[state.view](selection);
}

function drawPage() {
  const focused = document.activeElement;
  const focusKey = focused?.getAttribute("data-key");
  document.documentElement.dataset.theme = state.theme || (systemIsDark.matches ? "dark" : "light");
  hideTip();
  if (!isJob) drawTimeline();
  if (metrics.length) drawView();
  else drawFindings();
  fitNames(byId(state.view));
  if (state.view === "findings") packCards();
  // What had the focus may have been drawn anew, or be gone.
  const isUsable = focused?.getClientRects().length && !focused.matches(":disabled");
  if (focused === document.body || isUsable) return;
  const key = CSS.escape(focusKey ?? "");
  const keyed = `:is(nav, #selection, main > :not([hidden])) [data-key="${key}"]`;
  const again = document.querySelector(keyed);
  if (again instanceof HTMLElement) again.focus();
  else focusView();
}

byId("loading").remove();
byId("page").hidden = false;
connectToolbar();
if (isJob) byId("timeline").hidden = true;
else connectTimeline();
connectFlame();
addEventListener("keydown", pageKey);
addEventListener("resize", drawPage);
systemIsDark.addEventListener("change", drawPage);
followState(drawPage);
