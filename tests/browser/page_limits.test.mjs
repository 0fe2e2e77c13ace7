// report.html with hostile names, doubtful source, little in it, and much.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import {
  appendFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  utimesSync,
} from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import {
  MS,
  compile,
  costs,
  near,
  noted,
  openReport,
  press,
  record,
  row,
  total,
} from "./page_support.mjs";
import { VIGIL, fresh, launch, vigil } from "./support.mjs";

/** @typedef {import("playwright-core").Page} Page */

const VIEWS = ["Flame graph", "Functions", "Source", "Breakdown"];
const HOSTILE = '</script><img src=x onerror=alert(1)>{{data}}&amp;"\n\x1b[31m\u202e';
const SPELLED = '</script><img src=x onerror=alert(1)>{{data}}&amp;"\\n\\x1b[31m\\u202e';

/**
 * Everything that a page holds, unpacked.
 * @param {string} folder
 */
function contentOf(folder) {
  const [, packed] =
    /id="data"[^>]*>([^<]*)/.exec(readFileSync(join(folder, "report.html"), "utf8")) ?? [];
  return gunzipSync(Buffer.from(packed, "base64")).toString("latin1");
}

/**
 * Any error on the way fails the visit.
 * @param {Page} page
 */
async function tour(page) {
  for (const view of VIEWS) {
    await press(page, view);
    for (const metric of await page.locator("#metrics button").allTextContents()) {
      await press(page, metric);
      assert.equal(await page.locator("main > :visible").count(), 1);
      assert.doesNotMatch(await page.locator("#page").innerText(), /NaN|undefined|Infinity/);
    }
  }
}

test("the page at its limits", async (t) => {
  const browser = await launch();
  const { source, program } = compile("staged");
  const folder = record(program, HOSTILE);
  t.after(() => browser.close());

  /** @param {RegExp} note */
  const expectNote = (note) =>
    openReport(browser, folder, async (page) => {
      await press(page, "Source");
      await row(page, "#source-list", "solve").click();
      assert.match(await page.locator(".listing .notice").innerText(), note);
      near((await costs(page.locator(".hottest")))[1], 400 * MS);
    });

  await t.test("names stay text", () =>
    openReport(browser, folder, async (page) => {
      assert.equal(await page.locator("[data-card=Phases] .label").last().textContent(), SPELLED);
      assert.ok((await page.locator("#command").innerText()).includes("<img src=x"));
      await tour(page);
      await press(page, "CPU");
      await row(page, "[data-label=tenant]", SPELLED).click();
      near(await total(page), 200 * MS);
      assert.equal(await page.locator(".chip").textContent(), `tenant${SPELLED}`);
      assert.equal(await page.locator("img").count(), 0);
    }),
  );

  await t.test("only the text near sampled lines goes in", () => {
    assert.match(contentOf(folder), /the costly line/);
    assert.doesNotMatch(contentOf(folder), /three phases with known costs/);
  });

  await t.test("--no-source leaves the text out, and keeps the costs", async () => {
    assert.doesNotMatch(contentOf(record("--no-source", program)), /the costly line/);
    vigil("report", "-q", "--no-source", folder);
    assert.doesNotMatch(contentOf(folder), /the costly line/);
    await expectNote(/--no-source/);
  });

  await t.test("source that is newer than the program is marked", async () => {
    utimesSync(program, 1, 1);
    vigil("report", "-q", folder);
    await expectNote(/newer than the program/);
  });

  await t.test("source that changed after the run is left out", async () => {
    appendFileSync(source, "\n");
    vigil("report", "-q", folder);
    assert.doesNotMatch(contentOf(folder), /the costly line/);
    await expectNote(/changed since the run/);
    rmSync(source);
    vigil("report", "-q", folder);
    await expectNote(/not at hand/);
  });

  for (const options of [[], ["--cpu"], ["--wall"], ["--heap"]]) {
    await t.test(`a run with almost nothing in it opens: ${options}`, () =>
      openReport(browser, record(...options, "true"), async (page) => {
        assert.match(await page.locator("h1").innerText(), /^true exited/);
        await tour(page);
      }),
    );
  }

  await t.test("each process can be chosen", () => {
    const script = `${program} & ${program}; wait`;
    return openReport(browser, record("--cpu", "sh", "-c", script), async (page) => {
      await press(page, "Breakdown");
      near((await costs(row(page, "[data-label=process]", "staged")))[0], 1600 * MS);
      await page.locator("[data-label=pid] .choice").first().click();
      near(await total(page), 800 * MS);
      assert.equal(await page.locator("#lane-count").textContent(), "2 threads");
    });
  });

  await t.test("GPU work and events have the same views", () => {
    const kernels = compile("gpu/kernels", "-lOpenCL").program;
    return openReport(browser, record("--gpu", "--event", "page-faults", kernels), async (page) => {
      const card = await page.locator("[data-card=GPU]").innerText();
      assert.match(card, noted("\\s20\\s.*stir", "← launch"));
      assert.match(await page.locator("[data-card='Page faults'] h2").innerText(), /\d/);
      await page.locator("#timeline-plot").press("Enter");
      assert.match(await page.locator(".chip").innerText(), /GPU stream/);
      await press(page, "Functions");
      await press(page, "Calls");
      assert.equal(
        await row(page, "#function-list", "launch_scale")
          .locator("td")
          .nth(1)
          .evaluate((cell) => cell.firstChild?.textContent),
        "5",
      );
      await tour(page);
    });
  });

  await t.test("a job of 1,000 ranks opens on its straggler, and leads to its page", () => {
    const job = fresh();
    const slurm = ["SLURM_JOB_ID=7", "SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS=1000"];
    for (const [rank, command] of [
      [0, "true"],
      [700, program],
    ]) {
      const words = [VIGIL, "run", "-q", "--cpu", "-o", job, `${command}`];
      execFileSync("env", [...slurm, `SLURM_PROCID=${rank}`, ...words]);
    }
    for (let rank = 1; rank < 1000; rank++) {
      if (rank === 700) continue;
      mkdirSync(join(job, `rank-${rank}`));
      cpSync(join(job, "rank-0/recording"), join(job, `rank-${rank}/recording`), {
        recursive: true,
      });
    }
    vigil("report", "-q", job);
    return openReport(browser, job, async (page) => {
      const ranks = page.locator("[data-card=Ranks] tbody tr");
      assert.match(await page.locator(".totals").innerText(), /Straggler\s+Rank 700/);
      assert.match(await ranks.first().innerText(), /^Rank 700\s.*\sburn\s/s);
      assert.ok(
        existsSync(join(job, (await ranks.locator("a").first().getAttribute("href")) ?? "-")),
      );
      for (const count of [128, 1000]) {
        await page.getByText("more ranks").click();
        assert.equal(await ranks.count(), count);
      }
      await row(page, "[data-card=Functions]", "burn").getByText("inlined in solve").click();
      near((await costs(row(page, "#callers", "solve")))[0], 400 * MS);
      await tour(page);
    });
  });

  await t.test("thousands of stacks keep their exact total", () => {
    const many = record("--heap", "--heap-rate", "1", compile("crowd").program, "stacks", "5000");
    return openReport(browser, many, async (page) => {
      await press(page, "Functions");
      await press(page, "Blocks");
      assert.match(await row(page, "#function-list", "step_0").innerText(), /5,000/);
      await tour(page);
    });
  });
});
