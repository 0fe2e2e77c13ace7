// Runs Vigil, and opens what it writes in headless Chromium.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const VIGIL = resolve(process.env.VIGIL_BUILD ?? "build", "bin/vigil");
const scratch = mkdtempSync(join(tmpdir(), "vigil-browser-"));
let serial = 0;
process.on("exit", () => rmSync(scratch, { recursive: true }));

/** A path that nothing uses yet. */
export function fresh(suffix = "") {
  return join(scratch, `${serial++}${suffix}`);
}

/** @param {string} text */
export function fileWith(text) {
  const path = fresh();
  writeFileSync(path, text);
  return path;
}

/** @param {string[]} words */
export function vigil(...words) {
  return execFileSync(VIGIL, words, { encoding: "utf8", stdio: "pipe" });
}

/** Starts $CHROMIUM, or else the chromium on PATH. */
export function launch() {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((part) => join(part, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find((path) => existsSync(path));
  assert.ok(executablePath, "install chromium, or name a browser in CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * Opens a file and hands it to `check`. Any error, dialog or request for another file fails.
 * @param {import("playwright-core").Browser} browser
 * @param {string} path
 * @param {(page: import("playwright-core").Page) => Promise<void>} check
 * @param {import("playwright-core").BrowserContextOptions} options
 */
export async function visit(browser, path, check, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1032, height: 700 }, ...options });
  const address = pathToFileURL(path).href;
  /** @type {string[]} */
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("dialog", (dialog) => problems.push(dialog.message()) && dialog.dismiss());
  page.on("request", (request) => request.url() === address || problems.push(request.url()));
  try {
    await page.goto(address);
    await check(page);
    assert.deepEqual(problems, []);
  } finally {
    await page.close();
  }
}
