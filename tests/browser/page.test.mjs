// Clicks through report.html of tests/workloads/staged.c, whose costs are known.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  MIB,
  MS,
  amount,
  clickHere,
  compile,
  costs,
  hoverFrame,
  near,
  noted,
  onTimeline,
  openReport,
  press,
  record,
  row,
  tip,
  total,
} from "./page_support.mjs";
import { launch } from "./support.mjs";

/** @typedef {import("playwright-core").Page} Page */

test("the page of a run in phases", async (t) => {
  const folder = record("--heap-rate", "1", compile("staged").program);
  const summary = JSON.parse(readFileSync(join(folder, "summary.json"), "utf8"));
  const [loading, solving, resting] = summary.phases.map(
    (/** @type {any} */ { elapsed_ns: time }) => time / summary.elapsed_ns,
  );
  const browser = await launch();
  /**
   * @param {string} title
   * @param {(page: Page) => Promise<void>} check
   */
  const it = (title, check, options = {}) =>
    t.test(title, () => openReport(browser, folder, check, options));
  t.after(() => browser.close());

  await it("opens on the findings, which lead to their evidence", async (page) => {
    assert.match(await page.locator("h1").innerText(), /^staged exited with status 0/);
    assert.match(await page.locator(".totals").innerText(), /Peak heap\s+48\.0 MiB/);
    const waits = await page.locator("[data-card='Wall time']").innerText();
    assert.match(waits, noted("sleep.*rest", "in "));
    assert.deepEqual(await page.locator("[data-card=Phases] .label").allTextContents(), [
      "load",
      "solve",
      "rest",
    ]);
    near((await costs(page.locator("[data-card=CPU] tr", { hasText: "in solve" })))[0], 400 * MS);
    await row(page, "[data-card='Wall time']", "rest").click();
    assert.equal(await page.locator("#function-detail h2").textContent(), "rest");
  });

  await it("gives every profile the same views", async (page) => {
    await press(page, "Functions");
    near(await total(page), summary.cpu.total_ns, 0.005);
    /** @type {[string, string, number][]} */
    const known = [
      ["CPU", "load", 200 * MS],
      ["Wall", "rest", 300 * MS],
      ["Heap live", "load", 16 * MIB],
      ["Allocated", "load", 48 * MIB],
      ["At peak", "load", 48 * MIB],
    ];
    for (const [metric, name, value] of known) {
      await press(page, metric);
      near((await costs(row(page, "#function-list", name)))[1], value);
    }
    await press(page, "Blocks");
    assert.match(await row(page, "#function-list", "load").innerText(), /^\s*48\s*\d/);
  });

  await it("counts recursion once, among callers and callees too", async (page) => {
    await press(page, "Functions");
    await row(page, "#function-list", "descend").click();
    near((await costs(row(page, "#function-list", "descend")))[1], 400 * MS);
    for (const [side, name] of [
      ["#callers", "main"],
      ["#callers", "descend"],
      ["#callees", "solve"],
    ]) {
      near((await costs(row(page, side, name)))[0], 400 * MS);
    }
    await row(page, "#callers", "main").click();
    near((await costs(row(page, "#callees", "load")))[0], 200 * MS);
  });

  await it("sorts and searches the table", async (page) => {
    const names = () =>
      page
        .locator("#function-list .name")
        .evaluateAll((cells) => cells.map((cell) => cell.getAttribute("title")));
    await press(page, "Functions");
    assert.equal((await names())[0], "burn");
    await page.locator("#search").fill("^(solve|load|main)$");
    await press(page, "Total");
    assert.deepEqual(await names(), ["main", "solve", "load"]);
    await press(page, "Total");
    assert.deepEqual(await names(), ["load", "solve", "main"]);
    await press(page, "Function");
    assert.deepEqual(await names(), ["load", "main", "solve"]);
  });

  await it("zooms, searches and inverts the flame graph", async (page) => {
    await press(page, "Flame graph");
    const path = await hoverFrame(page, "solve");
    assert.deepEqual(path.slice(-5), ["main", "descend", "descend", "descend", "solve"]);
    near((await tip(page)).value, 400 * MS);
    await clickHere(page);
    await page.mouse.move(
      1200,
      ((await page.locator("#flame").boundingBox())?.y ?? 0) + path.length * 19 - 10,
    );
    assert.equal((await tip(page)).title, "solve");
    await press(page, "Reset zoom");
    await page.locator("#search").fill("descend|assist");
    near(amount(await page.locator("#flame-status").textContent()), 600 * MS);
    await press(page, "Inverted");
    assert.deepEqual(await hoverFrame(page, "descend"), ["all", "burn", "solve", "descend"]);
    near((await tip(page)).value, 400 * MS);
    await press(page, "Fold recursion");
    assert.deepEqual((await hoverFrame(page, "main")).slice(2), ["solve", "descend", "main"]);
    near((await tip(page)).value, 400 * MS);
  });

  await it("puts the cost beside its line", async (page) => {
    await press(page, "Source");
    await row(page, "#source-list", "solve").click();
    const hottest = page.locator(".hottest");
    assert.equal(
      await hottest.locator(".text").textContent(),
      "    burn(400 * MS); /* the costly line */",
    );
    near((await costs(hottest))[1], 400 * MS);
  });

  await it("filters every view on a phase", async (page) => {
    await page.mouse.click(...(await onTimeline(page, loading + solving / 2)));
    assert.match(await page.locator(".chip").innerText(), /Phase\s*solve/);
    near(amount(await page.locator("[data-card=CPU] h2").first().textContent()), 600 * MS);
    assert.match(await page.locator(".totals").first().innerText(), /Peak heap\s+16\.0 MiB/);
    await press(page, "Flame graph");
    await hoverFrame(page, "all");
    near((await tip(page)).value, 600 * MS);
    await press(page, "Functions");
    assert.equal(await row(page, "#function-list", "load").count(), 0);
    await press(page, "Allocated");
    assert.ok((await total(page)) < MIB);
    await page.locator(".chip").click();
    near(await total(page), 48 * MIB);
  });

  await it("filters on a thread and on a label", async (page) => {
    await press(page, "Breakdown");
    await page.mouse.click(...(await onTimeline(page, 0.5, "#lanes", 27)));
    assert.match(await page.locator(".chip").innerText(), /Thread\s*worker \d+/);
    near(await total(page), 200 * MS);
    await page.getByText("Clear", { exact: true }).click();
    await row(page, "[data-label=tenant]", "a").click();
    near(await total(page), 400 * MS);
    near((await costs(row(page, "[data-label=tenant]", "b")))[0], 200 * MS);
  });

  await it("says when a filter does not apply", async (page) => {
    await press(page, "Breakdown");
    await press(page, "Wall");
    await row(page, "[data-label=state]", "sleep").click();
    near(await total(page), 300 * MS);
    await press(page, "CPU");
    near(await total(page), 800 * MS);
    assert.match(await page.locator(".caveat").innerText(), /CPU has no “state” label/);
  });

  await it("follows a dragged range, and says where it cannot", async (page) => {
    await press(page, "Functions");
    await page.mouse.move(...(await onTimeline(page, 1 - resting * 0.7)));
    await page.mouse.down();
    await page.mouse.move(...(await onTimeline(page, 1 - resting * 0.3)), { steps: 3 });
    await page.mouse.up();
    assert.match(await page.locator("#nothing").innerText(), /no CPU time/);
    await page.locator("#nothing").getByText("Wall has").click();
    const [from, to] = (/range=(\d+)-(\d+)/.exec(page.url()) ?? []).slice(1).map(Number);
    near(
      (await costs(row(page, "#function-list", "rest")))[1],
      ((to - from) * summary.elapsed_ns) / 200,
      0.01,
    );
    await press(page, "At peak");
    near(await total(page), 48 * MIB);
    assert.match(await page.locator(".caveat").innerText(), /cannot follow a range/);
  });

  await it("explains a moment of the timeline", async (page) => {
    await page.mouse.move(...(await onTimeline(page, 1 - resting / 2, "#lanes", 9)));
    assert.match((await tip(page)).text, /^staged \d+ at .*sleep.*100%$/);
    await page.mouse.move(...(await onTimeline(page, 1 - resting / 2, "#overview", 90)));
    assert.match((await tip(page)).text, /^Memory at .*resident.*heap16\.0 MiB/);
  });

  await it("keeps its view through a reload, and goes back", async (page) => {
    await page.locator("[data-card=Phases]").getByText("load").first().click();
    await press(page, "At peak");
    await press(page, "Inverted");
    await page.reload();
    assert.equal(await page.locator("#inverted[aria-pressed=true]").innerText(), "Inverted");
    near(await total(page), 48 * MIB);
    await page.goBack();
    await page.goBack();
    await page.locator("#total", { hasText: "CPU time" }).waitFor();
    near(await total(page), 200 * MS);
  });

  await it("survives a mangled address", async (page) => {
    await page.evaluate(
      () => (location.hash = "view=flame&metric=x&range=9-2&zoom=7.x&sort=%&search=("),
    );
    near(await total(page), 800 * MS);
  });

  await it("works by keyboard alone", async (page) => {
    const keys = async (/** @type {string} */ names) => {
      for (const name of names.split(" ")) await page.keyboard.press(name);
    };
    await keys("2 i ArrowDown ArrowDown");
    assert.equal((await tip(page)).title, "solve");
    await keys("ArrowRight ArrowLeft Enter 3");
    assert.equal(await page.locator("#function-detail h2").textContent(), "solve");
    await keys("/ ^ s o l v e Enter 3 Enter");
    assert.equal(await page.locator("#function-list .choice").count(), 1);
    await keys("Escape m");
    assert.match(await page.locator("#total").innerText(), /wall time/);
    await page.locator("#timeline-plot").focus();
    await keys("ArrowRight ArrowRight Shift+ArrowRight ArrowDown Enter");
    assert.match(page.url(), /range=5-30.*where\.tid=/);
    await keys("Escape ?");
    assert.equal(await page.locator(".chip").count(), 0);
    assert.ok(await page.locator("#keys").isVisible());
  });

  await it(
    "follows the system's theme until told otherwise",
    async (page) => {
      const paper = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
      assert.equal(await paper(), "rgb(20, 23, 28)");
      await page.locator("#theme").click();
      assert.equal(await paper(), "rgb(255, 255, 255)");
    },
    { colorScheme: "dark" },
  );
});
