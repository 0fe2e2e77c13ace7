// What the page answers agrees with the run, with the terminal, and with itself.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import {
  MS,
  amount,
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
import { fresh, launch } from "./support.mjs";

/** @typedef {import("playwright-core").Page} Page */

const LAPTOP = { viewport: { width: 1280, height: 720 } };

/**
 * @param {Page} page
 * @param {string} selector
 */
const textOf = (page, selector) => page.locator(selector).first().innerText();

/** @param {Page} page */
const focusedRow = (page) =>
  page.evaluate(() => document.activeElement?.querySelector(".name")?.getAttribute("title"));

test("the page's answers", async (t) => {
  const browser = await launch();
  const team = record("--heap-rate", "256KiB", compile("team").program);
  /**
   * @param {string} title
   * @param {(page: Page) => Promise<void>} check
   */
  const it = (title, check, folder = team) =>
    t.test(title, () => openReport(browser, folder, check, LAPTOP));
  t.after(() => browser.close());

  await it("a finding in inlined code leads there, with the focus", async (page) => {
    const hasText = noted("burn", "inlined in main");
    await page.locator("[data-card=CPU] tr", { hasText }).press("Enter");
    assert.equal(await textOf(page, "#function-detail h2"), "burn");
    assert.equal(await focusedRow(page), "burn");
    near((await costs(row(page, "#callers", "main")))[0], 150 * MS, 0.2);
    await row(page, "#callers", "toil").press("Enter");
    assert.equal(await focusedRow(page), "toil");

    await press(page, "Allocated");
    assert.match(
      await textOf(page, "#function-detail"),
      /^toil\s+This function has no heap.*CPU has 1\d\d ms/,
    );
    await page.locator("#search").fill("toil");
    await press(page, "Breakdown");
    assert.equal(await row(page, "[data-label=phase]", "churn").count(), 1);
  });

  await it("a note is beside its name if there is room, or else below it, whole", async (page) => {
    await page.goto(`${page.url()}#view=functions&metric=wall&idle=1`);
    const nameAt = async (/** @type {number} */ width) => {
      await page.setViewportSize({ width, height: 720 });
      await page.reload();
      return textOf(page, "#function-list .name");
    };
    assert.equal(await nameAt(1800), "serve, mostly in pthread_barrier_wait");
    assert.match(await nameAt(1000), /^serve\nmostly in .*barrier/);
  });

  await it("the first cards lead, and none covers another", async (page) => {
    const boxes = await page
      .locator(".flow > .card")
      .evaluateAll((cards) => cards.map((card) => card.getBoundingClientRect().toJSON()));
    assert.ok(boxes.length > 2 && boxes[0].top === boxes[1].top);
    boxes.forEach(({ left, top }, i) => {
      assert.ok(boxes.slice(0, i).every((above) => above.left !== left || above.bottom < top));
    });
  });

  await it("a wait is the user's function's, or else system code's", async (page) => {
    await press(page, "Functions");
    await press(page, "Wall");
    await page.click("#idle");
    const first = await textOf(page, "#function-list .name");
    assert.match(first, noted("^serve", "mostly in .*barrier"));
    await row(page, "#function-list", "sys_futex").click();
    assert.match(await textOf(page, "#callers .name"), noted("^serve", "through system code"));
    await page.locator("#costs").getByText("Self").click();
    assert.equal(await textOf(page, "#function-list .name"), "sys_futex");
    assert.doesNotMatch(await textOf(page, "#callers"), /serve/);

    await press(page, "Flame graph");
    await press(page, "Fold system code");
    assert.deepEqual(await hoverFrame(page, "serve"), ["all", "serve"]);
    assert.equal(await page.locator("#frames").getByText("sys_futex").count(), 0);
  });

  await it("a phase gives its exact bytes, and each estimate its error", async (page) => {
    await page.locator("[data-card=Phases]").getByText("churn").first().click();
    await press(page, "Allocated");
    assert.match(await textOf(page, "#total"), /^19\.1 MiB heap allocated/);
    await hoverFrame(page, "all");
    // The phase's total is measured, so of about 76 samples only one's doubt stays.
    const error = Number(/±(\d+)%/.exec((await tip(page)).text)?.[1]);
    assert.ok(error >= 1 && error <= 4, `±${error}%`);
    for (const [view, within] of [
      ["functions", "#function-list"],
      ["source", ".hottest"],
      ["labels", "[data-label=phase]"],
      ["findings", "[data-card=Allocated]"],
    ]) {
      await page.click(`#tab-${view}`);
      assert.equal((await textOf(page, `${within} .error`)).trim(), `±${error}%`, view);
    }
    assert.match(await textOf(page, ".totals"), /Allocated\s+19\.1 MiB\s+200,0\d\d blocks/);
    await page.keyboard.press("Escape");
    await page.click("#tab-flame");
    assert.match(await textOf(page, "#total"), /^19\.\d MiB heap allocated[^±]*$/);
  });

  await it("lanes come by cost, can be told apart, and follow the choice", async (page) => {
    const laneUnder = async (down = 9) => {
      await page.mouse.move(...(await onTimeline(page, 0.6, "#lanes", down)));
      return (await tip(page)).title.split(" ")[0];
    };
    assert.deepEqual([await laneUnder(), await laneUnder(27)].sort(), ["WWWWWWWWWWWW-30", "team"]);
    const before = (await tip(page)).title;
    await page.mouse.wheel(0, 180);
    await page.locator("#tip b", { hasNotText: before }).waitFor();

    const painted = await page.evaluate(() => {
      /** @type {string[]} */
      const texts = [];
      CanvasRenderingContext2D.prototype.fillText = (/** @type {string} */ text) =>
        void texts.push(text);
      document.getElementById("lane-room")?.click();
      return texts;
    });
    assert.ok(new Set(painted.filter((text) => /W-\d\d$/.test(text))).size >= 25, `${painted}`);

    await page.keyboard.press("l");
    await press(page, "Breakdown");
    await press(page, "Wall");
    const last = page.locator("[data-label=tid] .choice").last();
    const [name] = (await last.locator(".name").innerText()).split(" ");
    await last.click();
    const inSight = [];
    for (const down of [4, 22, 40, 58, 76, 94]) inSight.push(await laneUnder(down));
    assert.ok(inSight.includes(name), `${name} is not among ${inSight}`);
  });

  await it(
    "a process has the name that it ended with, and a program's frame its functions",
    async (page) => {
      await press(page, "Breakdown");
      await press(page, "Wall");
      const names = await page.locator("[data-label=pid] .name").allInnerTexts();
      assert.deepEqual(names.map((name) => name.split(" ")[0]).sort(), [
        "gzip",
        "gzip",
        "seq",
        "sh",
        "wc",
      ]);
      await press(page, "Flame graph");
      await page.locator("#frames g", { hasText: "gzip" }).first().click();
      await page.locator("#inspect").click();
      assert.match(await textOf(page, ".chip"), /Program\s*gzip/);
    },
    record("--cpu", "--wall", "sh", "-c", "seq 1 700000 | gzip | gzip -d | wc -l"),
  );

  const families = fresh();
  execFileSync("go", ["build", "-o", families, "tests/workloads/go/families.go"]);
  await it(
    "goroutines are counted by their function, and have their own CPU time",
    async (page) => {
      await press(page, "Breakdown");
      await press(page, "Wall");
      await page.click("#idle");
      const [[workers], [watchers]] = await Promise.all(
        ["worker", "watcher"].map((name) =>
          costs(row(page, "[data-label=goroutine]", `other main.${name}`)),
        ),
      );
      near(workers / watchers, 744 / 44, 0.25);
      await page.click("#idle");
      await page.locator("[data-label=goroutine] tr", { hasText: "main.light" }).click();
      await press(page, "CPU");
      near(await total(page), 400 * MS, 0.2);
      await page.click("#tab-findings");
      near(amount(await textOf(page, "[data-card=CPU] h2")), 400 * MS, 0.2);
    },
    record("--cpu", "--wall", families),
  );
});
