// The page says who held whom up, and puts idle threads aside.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  MS,
  amount,
  clickHere,
  compile,
  near,
  onTimeline,
  openReport,
  press,
  record,
  tip,
  total,
} from "./page_support.mjs";
import { launch } from "./support.mjs";

test("the page on waiting", async (t) => {
  const browser = await launch();
  t.after(() => browser.close());
  await openReport(browser, record("--wall", compile("causes").program, "pipe"), async (page) => {
    assert.match(await page.locator("[data-card=Blame] tr").first().innerText(), /cause_long/);
    const steps = await page.locator("[data-card='Critical path'] tr").allInnerTexts();
    near(Math.max(...steps.map((text) => amount(text))), 600 * MS, 0.25);

    await page.click("#tab-functions");
    await press(page, "Wall");
    const busy = await total(page);
    await page.click("#idle");
    near((await total(page)) - busy, 800 * MS, 0.2);

    await page.mouse.move(...(await onTimeline(page, 0.4, "#overview", 28)));
    const { title, value } = await tip(page);
    assert.match(title, /^Critical path/);
    near(value, 600 * MS, 0.25);
    await clickHere(page);
    near(await total(page), 600 * MS, 0.25);
  });
});
