// What a view says when it has nothing to show, and where else to look.
import { make } from "../shared/dom.mjs";
import { strings } from "./model/data.mjs";
import { metrics } from "./model/metrics.mjs";
import { followsSelection, select } from "./model/selection.mjs";
import { functionsOf } from "./model/stacks.mjs";
import { state, update } from "./model/state.mjs";

/** @typedef {import("./model/selection.mjs").Selection} Selection */

/**
 * A way to each other profile that has something in the selection.
 * @param {(selection: Selection) => number} amountIn
 */
function otherProfiles(amountIn) {
  return metrics.flatMap((metric) => {
    const selection = select(metric, false);
    const amount =
      metric.id !== state.metric && followsSelection(selection.metric) && amountIn(selection);
    const click = () => update({ metric: metric.id, count: "" });
    if (!amount) return [];
    return [" ", make("button.link", { click }, `${metric.name} has ${selection.format(amount)}.`)];
  });
}

/** @param {Selection} selection which has nothing in it */
export function whyEmpty({ metric, whole }) {
  const others = otherProfiles(({ total }) => total);
  if (whole) return [`This selection has no ${metric.meaning}.`, ...others, " Esc clears it."];
  if (metric.id === "live") return ["No sampled block was live at the end.", ...others];
  return [`No ${metric.meaning} was recorded. The findings say why, if Vigil knows.`, ...others];
}

/** @param {Selection} selection which lacks the chosen function */
export function whyAbsent({ metric }) {
  const name = strings.indexOf(state.fn);
  return [
    make("header.function", {}, make("h2", {}, state.fn)),
    make(
      "p.notice",
      {},
      `This function has no ${metric.meaning} here.`,
      ...otherProfiles((selection) => functionsOf(selection).get(name)?.total ?? 0),
    ),
  ];
}
