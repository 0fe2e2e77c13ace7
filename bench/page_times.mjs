// page_times.mjs PAGE METRIC: prints as JSON the milliseconds from asking for a page to seeing its
// flame graph, and those of some further steps: elapsed, and CPU time of the page's main thread.
import { pathToFileURL } from "node:url";
import { launch } from "../tests/browser/support.mjs";

const [path, metric] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
const devtools = await page.context().newCDPSession(page);
const times = {};
await devtools.send("Performance.enable", { timeDomain: "threadTicks" });

async function busySeconds() {
  const { metrics } = await devtools.send("Performance.getMetrics");
  return metrics.find(({ name }) => name === "TaskDuration").value;
}

async function time(name, action) {
  const busyBefore = name === "drawn" ? 0 : await busySeconds();
  const began = performance.now();
  await action();
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
  const elapsed = performance.now() - began;
  times[name] = [elapsed, 1000 * ((await busySeconds()) - busyBefore)].map(Math.round);
}

page.on("pageerror", (error) => {
  throw error;
});
await time("drawn", async () => {
  await page.goto(`${pathToFileURL(path)}#view=flame&metric=${metric}`);
  await page.locator("#total").waitFor();
});
await time("inverting", () => page.keyboard.press("i"));
await time("the table", () => page.keyboard.press("3"));
await time("the source", () => page.keyboard.press("4"));
await time("the breakdown", () => page.keyboard.press("5"));
await time("a filter", () => page.keyboard.press("Enter"));
await time("a range", () => page.locator("#timeline-plot").press("ArrowRight"));
await time("the findings", () => page.keyboard.press("1"));
await browser.close();
console.log(JSON.stringify(times));
