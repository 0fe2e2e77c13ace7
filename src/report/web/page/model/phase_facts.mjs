// What was measured of the chosen phase, which says more than its samples.
import { phases, summary } from "./data.mjs";
import { chosenRange, state } from "./state.mjs";

/** Its row of summary.json, if the selection is one phase and nothing else. */
export function chosenPhase() {
  const name = state.filters.size === 1 && !chosenRange() && state.filters.get("phase");
  const row = name && summary.phases.find((/** @type {any} */ phase) => phase.name === name);
  // A row may also count other spellings of the name, which the filter leaves out.
  return row && row.count === phases.filter((phase) => phase.name === name).length
    ? row
    : undefined;
}
