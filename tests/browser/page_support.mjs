// Records workloads, and reads figures off report.html as a reader would.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { fresh, vigil, visit } from "./support.mjs";

/** @typedef {import("playwright-core").Page} Page */

export const MS = 1e6;
export const MIB = 1 << 20;
/** @type {Record<string, number>} */
const UNITS = {
  ...{ ns: 1, µs: 1e3, ms: MS, s: 1e9, min: 60e9, h: 3600e9 },
  ...{ B: 1, KiB: 1024, MiB: MIB, GiB: 1024 * MIB },
};

/**
 * Compiles a copy of a workload, which a test may then change.
 * @param {string} name
 * @param {string[]} flags
 */
export function compile(name, ...flags) {
  const folder = fresh();
  const [source, program] = [`${name}.c`, name].map((file) => join(folder, basename(file)));
  mkdirSync(folder);
  copyFileSync(`tests/workloads/${name}.c`, source);
  const usual = ["-O2", "-g", "-pthread", "-Iinclude", `-Itests/workloads/${dirname(name)}`];
  execFileSync("cc", [...usual, source, "-o", program, ...flags]);
  return { source, program };
}

/**
 * Returns the run's folder.
 * @param {string[]} words
 */
export function record(...words) {
  const folder = fresh();
  vigil("run", "-q", "-o", folder, ...words);
  return folder;
}

/**
 * @param {import("playwright-core").Browser} browser
 * @param {string} folder
 * @param {(page: Page) => Promise<void>} check
 * @param {import("playwright-core").BrowserContextOptions} options
 */
export function openReport(browser, folder, check, options = {}) {
  const whenDrawn = async (/** @type {Page} */ page) => {
    page.setDefaultTimeout(15000);
    await page.locator("#page").waitFor();
    await check(page);
  };
  const viewport = { width: 1280, height: 900 };
  return visit(browser, join(folder, "report.html"), whenDrawn, { viewport, ...options });
}

/**
 * The first amount in a text, in nanoseconds, bytes or ones.
 * @param {string | null} text
 */
export function amount(text) {
  const [, number = "0", unit] =
    /([\d,.]+)(?: ([nµm]?s|min|h|(?:.i)?B)(?![a-z]))?/.exec(text ?? "") ?? [];
  return Number(number.replaceAll(",", "")) * (UNITS[unit] ?? 1);
}

/**
 * @param {number} seen
 * @param {number} wanted
 */
export function near(seen, wanted, tolerance = 0.1) {
  assert.ok(Math.abs(seen - wanted) <= wanted * tolerance, `${seen} is not near ${wanted}`);
}

/**
 * @param {Page} page
 * @param {string} name
 */
export const press = (page, name) =>
  page
    .locator("nav, main")
    .locator("button:visible")
    .getByText(name, { exact: true })
    .first()
    .click();

/** @param {Page} page */
export const total = async (page) => amount(await page.locator("#total b").textContent());

/**
 * @param {Page} page
 * @param {string} within a selector
 * @param {string} name
 */
export const row = (page, within, name) =>
  page.locator(`${within} tr`, { has: page.getByTitle(name, { exact: true }) });

/**
 * Matches a name and its note. The note is beside the name or below it, as the other columns leave
 * room, and one stray sample with a long file name changes that.
 * @param {string} name
 * @param {string} note
 */
export const noted = (name, note) => new RegExp(`${name},?\\s*${note}`, "s");

/**
 * The amounts in a row's cells.
 * @param {import("playwright-core").Locator} locator
 */
export async function costs(locator) {
  await locator.waitFor();
  return (await locator.locator("td").allTextContents()).map((text) => amount(text));
}

/** @param {Page} page */
export const tip = async (page) => ({
  title: (await page.locator("#tip b").textContent()) ?? "",
  value: amount(await page.locator("#tip td").nth(1).textContent()),
  text: (await page.locator("#tip").textContent()) ?? "",
});

/**
 * Moves the mouse down the flame graph's left edge, where the widest frames are, to a name.
 * Returns the names that it passed.
 * @param {Page} page
 * @param {string} name
 */
export async function hoverFrame(page, name) {
  const { x, y } = (await page.locator("#frames").boundingBox()) ?? { x: 0, y: 0 };
  const names = [];
  while (names.at(-1) !== name) {
    assert.ok(names.length < 20, `${name} is not among ${names}`);
    await page.mouse.move(x + 5, y + names.length * 19 + 10);
    names.push((await tip(page)).title);
  }
  return names;
}

/** @param {Page} page */
export async function clickHere(page) {
  await page.mouse.down();
  await page.mouse.up();
}

/**
 * The place on screen of a part of the run, `down` pixels into one of the timeline's canvases.
 * @param {Page} page
 * @param {number} part
 * @returns {Promise<[number, number]>}
 */
export async function onTimeline(page, part, canvas = "#overview", down = 30) {
  const gutter = 148;
  const box = (await page.locator(canvas).boundingBox()) ?? { x: 0, y: 0, width: 0 };
  return [box.x + gutter + part * (box.width - gutter), box.y + down];
}
