// The one tooltip.
import { byId, fill, make, makeTable } from "./dom.mjs";

/**
 * @param {{clientX: number, clientY: number}} point
 * @param {string} title
 * @param {import("./dom.mjs").Child[][]} rows a name, then values
 */
export function showTip({ clientX, clientY }, title, rows) {
  const tip = byId("tip");
  const body = rows.map((row) => make("tr", {}, ...row.map((cell) => make("td", {}, cell))));
  fill(tip, make("b", {}, title.slice(0, 600)), makeTable([], body));
  tip.hidden = false;
  const below = clientY + 18 + tip.offsetHeight < innerHeight;
  const x = Math.max(Math.min(clientX + 12, innerWidth - tip.offsetWidth - 8), 0);
  const y = Math.max(below ? clientY + 18 : clientY - tip.offsetHeight - 10, 0);
  tip.style.translate = `${x}px ${y}px`;
}

export function hideTip() {
  byId("tip").hidden = true;
}
