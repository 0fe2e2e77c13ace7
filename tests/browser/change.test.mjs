// The page and the picture of a comparison.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { fileWith, fresh, launch, vigil, visit } from "./support.mjs";

/** @typedef {import("playwright-core").Page} Page */

const HOSTILE = "</script><img src=x onerror=alert(1)>";
const TRUNK = Array.from({ length: 60 }, (_, n) => `level_${n}`).join(";");

/** @param {number} wobble */
const oldRun = (wobble) => `m;same ${1000 + wobble}\nm;grown 1000\nm;shrunk 1000\nm;gone 500\n`;
/** @param {number} wobble */
const newRun = (wobble) =>
  `m;same ${1000 - wobble}\nm;grown 2000\nm;shrunk 500\nm;${HOSTILE} ${1000 + wobble}\n`;

/**
 * @param {string} suffix
 * @param {string[]} words
 */
function diff(suffix, ...words) {
  const path = fresh(suffix);
  vigil("diff", "-o", path, ...words);
  return path;
}

/**
 * @param {Page} page
 * @param {string} name
 */
const frame = (page, name) =>
  page.locator("#frames g", { has: page.getByText(name, { exact: true }) }).first();

/** @param {import("playwright-core").Locator} row */
const cellsOf = async (row) => (await row.locator("td").allTextContents()).join("|");

/**
 * Builds a checkout of its own, and records a run of it.
 * @param {string} body of main
 */
function recorded(body) {
  const folder = fresh();
  const [source, program] = [join(folder, "main.c"), join(folder, "main")];
  mkdirSync(folder);
  writeFileSync(source, `#include "burn.h"\nint main(void)\n{\n${body}\n}\n`);
  execFileSync("cc", ["-O1", "-g", `-I${resolve("tests/workloads")}`, source, "-o", program]);
  vigil("run", "-q", "--cpu", "-o", join(folder, "run"), program);
  return { source, run: join(folder, "run") };
}

test("a comparison", async (t) => {
  const browser = await launch();
  t.after(() => browser.close());
  const [olds, news] = [oldRun, newRun].map((run) => [-9, 0, 9].map((n) => fileWith(run(n))));
  const report = diff(".html", "--fail-over", "90%", ...olds, "--vs", ...news);

  await t.test("its page opens on the verdict, and leads to the causes", () =>
    visit(browser, report, async (page) => {
      assert.match(await page.innerText("#verdict h2"), /^OK: .* by more than 90% \(\+28\.6%/);
      const causes = page.locator("#findings .choice");
      assert.equal(await causes.count(), 4);
      const gone = causes.filter({ hasText: "gone" });
      assert.equal(await cellsOf(gone), "500||-500|goneremoved, under m");
      await causes.filter({ hasText: "grown" }).click();
      assert.equal(await cellsOf(page.locator("#callers .choice")), "1,000|2,000|+1,000|m");
      await page.goBack();
      assert.ok(await page.isVisible("#verdict"));
    }),
  );

  await t.test("its page and its picture tell the kinds of change apart", async () => {
    for (const path of [report, diff(".svg", ...olds, "--vs", ...news)]) {
      await visit(browser, path, async (page) => {
        const status = path === report ? "#flame-status" : "#status";
        if (path === report) await page.keyboard.press("2");
        const kinds = { same: "same", grown: "more3", shrunk: "less3", gone: "removed" };
        for (const [name, kind] of Object.entries(kinds)) {
          assert.equal(await frame(page, name).getAttribute("class"), kind);
        }
        assert.equal(await page.locator("#frames .added").count(), 1);
        await page.fill("#search", "gone");
        assert.equal(await page.textContent(status), "Matches 500, all removed");
        await page.fill("#search", "grown");
        assert.equal(await page.textContent(status), "Matches 1,000 → 2,000 (+100%)");
      });
    }
  });

  await t.test("a deep picture opens on the change, and has amounts without scripts", async () => {
    const walk = "walk;".repeat(40);
    const sides = [1000, 3000].map((n) =>
      fileWith(`${TRUNK};${walk}hot ${n}\n${TRUNK};${walk}cold 50000\n`),
    );
    const picture = diff(".svg", ...sides);
    for (const javaScriptEnabled of [true, false]) {
      const check = async (/** @type {Page} */ page) => {
        const { y = Infinity } = (await frame(page, "hot").locator("rect").boundingBox()) ?? {};
        assert.ok(y < 300, `at ${y}`);
        assert.equal(await page.getByText("walk", { exact: true }).count(), 1);
      };
      await visit(browser, picture, check, { javaScriptEnabled });
    }
    const check = async (/** @type {Page} */ page) => {
      assert.equal(await frame(page, "grown").locator(".figure").textContent(), "+1,000 (+100%)");
      assert.equal(await frame(page, "gone").locator(".figure").textContent(), "removed, 500");
    };
    const sparse = [fileWith("m;grown 1000\nm;gone 500\n"), fileWith("m;grown 2000\n")];
    await visit(browser, diff(".svg", ...sparse), check, { javaScriptEnabled: false });
  });

  await t.test("lines that moved are paired by their text, and never by guess", async () => {
    const old = recorded("burn(150 * MS);");
    const now = recorded("burn(300 * MS);\nburn(150 * MS);");
    const lineOf = async (/** @type {Page} */ page, /** @type {string} */ text) => {
      await page.keyboard.press("4");
      await page.locator("#source-list .choice", { hasText: /[^_]main$/ }).click();
      return (await cellsOf(page.locator(".listing tr", { hasText: text }))).split("|");
    };
    await visit(browser, diff(".html", old.run, now.run), async (page) => {
      assert.deepEqual((await lineOf(page, "burn(150")).slice(3, 5), ["4", "5"]);
      const [before, after, change, was] = await lineOf(page, "burn(300");
      assert.deepEqual([before, change, was], ["", `+${after}`, ""]);
    });
    writeFileSync(old.source, "edited\n".repeat(9));
    await visit(browser, diff(".html", old.run, now.run), async (page) => {
      assert.deepEqual((await lineOf(page, "burn(150")).slice(2, 5), ["", "", "5"]);
      assert.match(await page.innerText("#source-detail"), /changed since the run/);
    });
  });
});
