// Canvases take their colours and fonts from theme.css.
import { make } from "../shared/dom.mjs";

/** The values of the `state` label, and what they mean. */
export const THREAD_STATES = new Map([
  ["running", "on a CPU"],
  ["runnable", "ready, but waiting for a CPU"],
  ["sleep", "asleep on a timer"],
  ["lock", "waiting for a lock or another thread"],
  ["gil", "waiting for Python's GIL"],
  ["io", "waiting to read or write"],
  ["poll", "waiting in poll, select or epoll"],
  ["child", "waiting for a child process"],
  ["stopped", "stopped by a signal or a debugger"],
  ["other", "in another wait"],
]);

/** Returns a function from a property's name to its value in the present theme. */
export function readTheme() {
  const style = getComputedStyle(document.documentElement);
  const known = new Map();
  return (/** @type {string} */ name) => {
    if (!known.has(name)) known.set(name, style.getPropertyValue(`--${name}`));
    return /** @type {string} */ (known.get(name));
  };
}

/**
 * A number below `count` that a name keeps wherever it appears.
 * @param {string} name
 * @param {number} count
 */
export function shadeOf(name, count) {
  let hash = 0;
  for (let i = 0; i < Math.min(name.length, 64); i++) hash = (hash * 31 + name.charCodeAt(i)) >>> 0;
  return hash % count;
}

/**
 * A swatch and its meaning.
 * @param {string} colour a property of the theme
 * @param {string} text
 */
export function legendKey(colour, text) {
  const swatch = make("i", { style: `background:var(--${colour})` });
  return make("span.key", { title: THREAD_STATES.get(colour) }, swatch, text);
}
