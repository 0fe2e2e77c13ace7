// Builds elements. Every text becomes a text node, so no name from a profile is ever markup.
import { visible } from "./format.mjs";

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | boolean | ((event: any) => void) | undefined>} Attributes */

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(
    ...children.flatMap((child) => (typeof child === "string" ? visible(child) : child || [])),
  );
}

/**
 * @param {string} tag with any classes, as in "td.number"
 * @param {Attributes} attributes a function listens to the event of that name
 * @param {Child[]} children
 */
export function make(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElementNS("http://www.w3.org/1999/xhtml", name);
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else if (value !== undefined) element.setAttribute(key, visible(String(value)));
  }
  fill(element, ...children);
  return element;
}

/**
 * An element of SVG.
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
export function makeShape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, `${value}`);
  element.textContent = text;
  return element;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @param {string[]} headings those of numbers begin with #
 * @param {HTMLElement[]} rows
 */
export function makeTable(headings, rows) {
  const cells = headings.map((text) =>
    make(text.startsWith("#") ? "th.number" : "th", {}, text.replace("#", "")),
  );
  const head = headings.length > 0 && make("thead", {}, make("tr", {}, ...cells));
  return make("table", {}, head, make("tbody", {}, ...rows));
}

/**
 * A row that the mouse or the keyboard can choose. It keeps the focus through a redraw by its key.
 * @param {string} key
 * @param {() => void} choose
 * @param {Child[]} cells
 */
export function choiceRow(key, choose, ...cells) {
  return make("tr.choice", { tabindex: "0", "data-key": key, click: choose }, ...cells);
}

/** @param {Child[]} children */
export const emptyNote = (...children) => make("p.empty", {}, ...children);

/**
 * Clears a canvas and gives it a size in CSS pixels.
 * @param {HTMLElement} element
 * @param {number} width
 * @param {number} height
 */
export function prepareCanvas(element, width, height) {
  const canvas = /** @type {HTMLCanvasElement} */ (element);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  return pen;
}

/**
 * Adds to the list that `map` has for `key`.
 * @template K, V
 * @param {Map<K, V[]>} map
 * @param {K} key
 * @param {V} value
 */
export function addTo(map, key, value) {
  const list = map.get(key);
  if (list) list.push(value);
  else map.set(key, [value]);
}
