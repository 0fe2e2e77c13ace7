// The whole view, which lives in the URL's fragment under the names that a run's page uses.
import { breakdowns } from "./data.mjs";

export const VIEWS = ["findings", "flame", "functions", "source"];

const DEFAULTS = {
  view: "findings",
  metric: breakdowns[0].id,
  search: "",
  zoom: "", // a frame's index
  fn: "",
  sort: "own",
  theme: "",
};
const KEYS = /** @type {(keyof typeof DEFAULTS)[]} */ (Object.keys(DEFAULTS));

export const state = { ...DEFAULTS };
let redraw = () => {};

export const currentBreakdown = () =>
  breakdowns.find(({ id }) => id === state.metric) ?? breakdowns[0];

/**
 * @param {Partial<typeof DEFAULTS>} changes
 * @param {boolean} isStep whether Back should undo it
 */
export function update(changes, isStep = true) {
  Object.assign(state, changes);
  const chosen = KEYS.filter((key) => state[key] !== DEFAULTS[key]);
  const address = `#${new URLSearchParams(chosen.map((key) => [key, state[key]]))}`;
  try {
    history[isStep ? "pushState" : "replaceState"](null, "", address);
  } catch {
    // A preview of an attachment has no address to change.
  }
  redraw();
}

/** @param {() => void} draw is called now, and after every change */
export function followState(draw) {
  const read = () => {
    const words = new URLSearchParams(location.hash.slice(1));
    for (const key of KEYS) state[key] = words.get(key) ?? DEFAULTS[key];
    if (!VIEWS.includes(state.view)) state.view = DEFAULTS.view;
    draw();
  };
  redraw = draw;
  addEventListener("popstate", read);
  read();
}
