import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { fileWith, fresh, launch, vigil, visit } from "./support.mjs";

/** @typedef {import("playwright-core").Page} Page */

const SPAN = 1000;
const OLD = "m;a 100\nm;gone 100\nm;chance 75\n";
const STACKS = `main;parse;lex 3000
main;parse;parse;lex 1000
main;solve;step 4995
main;solve;rare;tiny 5
[truncated];step 1000
`;

/**
 * @param {string} command
 * @param {string[]} contents
 */
function picture(command, ...contents) {
  const path = fresh(".svg");
  vigil(command, ...contents.map(fileWith), "-o", path);
  return path;
}

/**
 * @param {Page} page
 * @param {string} name
 */
function frame(page, name) {
  return page.locator("#frames g", { has: page.getByText(name, { exact: true }) }).first();
}

/**
 * In pixels, with the gap that follows it.
 * @param {Page} page
 * @param {string} name
 */
async function widthOf(page, name) {
  return Math.round(Number(await frame(page, name).locator("rect").getAttribute("width")) + 1);
}

/** @param {Page} page */
async function tooltip(page) {
  return (await page.locator("#tip b, #tip td").allTextContents()).join("|");
}

test("pictures in a browser", async (t) => {
  const browser = await launch();
  const flame = picture("flame", STACKS);
  t.after(() => browser.close());

  await t.test("a click zooms to frames too narrow to draw, and the way back is kept", () =>
    visit(browser, flame, async (page) => {
      assert.equal(await widthOf(page, "parse"), 0.4 * SPAN);
      assert.equal(await page.locator("#frames g").count(), 10);
      await frame(page, "solve").click();
      assert.equal(await widthOf(page, "solve"), SPAN);
      assert.equal(await frame(page, "parse").count(), 0);
      await page.locator("#frames g").nth(4).click();
      assert.equal(await widthOf(page, "tiny"), SPAN);
      await frame(page, "main").click();
      assert.equal(await widthOf(page, "solve"), Math.round((5 / 9) * SPAN));
      await page.click("#reset");
      assert.equal(await widthOf(page, "main"), 0.9 * SPAN);
    }),
  );

  await t.test("search counts recursion once and takes text or expressions", () =>
    visit(browser, flame, async (page) => {
      await page.keyboard.press("/");
      await page.keyboard.type("parse");
      assert.equal(await page.textContent("#status"), "Matches 4,000 (40.0%)");
      assert.equal(await page.locator(".match").count(), 2);
      for (const [text, status] of [
        ["^(lex|tiny)$", "Matches 4,005 (40.0%)"],
        ["[truncated]", "Matches 1,000 (10.0%)"],
        ["al", "No match"],
        ["(", "No match"],
      ]) {
        await page.fill("#search", text);
        assert.equal(await page.textContent("#status"), status);
      }
      await page.keyboard.press("Escape");
      assert.equal(await page.textContent("#status"), "Click a frame to zoom");
    }),
  );

  await t.test("the view survives a reload and follows the window", () =>
    visit(browser, flame, async (page) => {
      await frame(page, "parse").click();
      await page.fill("#search", "lex");
      await page.reload();
      assert.equal(await widthOf(page, "parse"), SPAN);
      assert.equal(await page.locator(".match").count(), 2);
      await page.setViewportSize({ width: 632, height: 700 });
      await page.waitForSelector("#frames rect[width='599']");
    }),
  );

  await t.test("a tooltip gives total and self", () =>
    visit(browser, flame, async (page) => {
      await frame(page, "lex").hover();
      assert.equal(await tooltip(page), "lex|Total|3,000|30.0%|Self|3,000|30.0%");
      await page.mouse.move(500, 600);
      assert.ok(await page.isHidden("#tip"));
    }),
  );

  await t.test("a comparison shows what has gone", () =>
    visit(browser, picture("diff", OLD, "m;a 300\nm;chance 100\n"), async (page) => {
      assert.equal(await frame(page, "chance").getAttribute("class"), "same");
      assert.equal(await widthOf(page, "gone"), SPAN / 5);
      assert.equal(await frame(page, "gone").getAttribute("class"), "removed");
      await frame(page, "a").hover();
      assert.equal(await tooltip(page), "a|Before|100|After|300|Change|+200|+200%");
    }),
  );

  await t.test("without scripts the graph is still drawn", () =>
    visit(
      browser,
      flame,
      async (page) => {
        assert.equal(await widthOf(page, "parse"), 467);
        assert.equal(await frame(page, "[truncated]").getAttribute("class"), "unseen");
        assert.equal(await page.locator("#search").count(), 0);
      },
      { javaScriptEnabled: false },
    ),
  );

  await t.test("a call graph opens at a size that can be read, and a click fits it", () => {
    const stacks = Array.from({ length: 30 }, (_, n) => `main;function_${n} 10\n`).join("");
    return visit(
      browser,
      picture("graph", stacks),
      async (page) => {
        const width = () => page.$eval("svg", (svg) => svg.getBoundingClientRect().width);
        assert.ok((await width()) > 800);
        await page.getByText("function_7", { exact: true }).last().click();
        assert.equal(await width(), 500);
      },
      { viewport: { width: 500, height: 700 } },
    );
  });

  await t.test("C++ names are cut and searched outside their template arguments", () => {
    const name = "deep::in::scopes::sort<std::allocator<std::pair<int, long>>>";
    return visit(browser, picture("flame", `${name} 1\nmalloc 9\n`), async (page) => {
      assert.equal(await widthOf(page, "…sort<…>"), 100);
      await page.fill("#search", "alloc");
      assert.equal(await page.textContent("#status"), "Matches 9 (90.0%)");
      await page.fill("#search", "pair<int");
      assert.equal(await page.textContent("#status"), "Matches 1 (10.0%)");
    });
  });

  await t.test("a search adds up as vigil top --focus does", () => {
    const index = "app::Index<std::basic_string<char, std::allocator<char>>, std::vector";
    const stacks = `main;Less::operator() 2\nmain;Table::operator[] 3
[unsampled] 5\nmain;allocate 7\nmain;Allocate 11
main;${index}<int>>::put 500\nmain;${index}<long>>::put 400\n`;
    return visit(browser, picture("flame", stacks), async (page) => {
      const shown = await page.locator("#frames text", { hasText: "put" }).allTextContents();
      assert.equal(new Set(shown).size, 2);
      for (const text of ["operator()", "[unsampled]", "alloc", "Index::put", ...shown]) {
        await page.fill("#search", text);
        const { total } = JSON.parse(vigil("top", "--json", "--focus", text, fileWith(stacks)));
        assert.match((await page.textContent("#status")) ?? "", RegExp(`^Matches ${total} `), text);
      }
    });
  });

  await t.test("a link opens at its frame, below controls that stay in sight", () => {
    const stack = Array.from({ length: 200 }, (_, n) => `f${n}`).join(";");
    return visit(browser, picture("flame", `${stack} 1\nother 1\n`), async (page) => {
      await page.goto(`${page.url()}#zoom=150`);
      await page.reload();
      await page.waitForSelector("#reset:enabled");
      for (const part of [frame(page, "f149"), page.locator("#search")]) {
        const { y = -1 } = (await part.boundingBox()) ?? {};
        assert.ok(y >= 0 && y < 700, `${y}`);
      }
    });
  });

  await t.test("a flame graph keeps its size and zooms in an <object>", () => {
    const holder = fresh(".html");
    writeFileSync(holder, `<object data="${pathToFileURL(flame)}"></object>`);
    return browser.newPage({ viewport: { width: 1300, height: 700 } }).then(async (page) => {
      await page.goto(pathToFileURL(holder).href);
      assert.equal((await page.locator("object").boundingBox())?.width, 1200);
      const inside = /** @type {Page} */ (/** @type {unknown} */ (page.frames()[1]));
      await frame(inside, "solve").click();
      assert.equal(await widthOf(inside, "solve"), 1168);
      await page.close();
    });
  });

  await t.test("names stay text", async () => {
    const name = `]]></script><script>alert("x")</script>&'`;
    await visit(browser, picture("flame", `${name} 1\n`), async (page) => {
      await frame(page, name).hover();
      assert.equal(await page.textContent("#tip b"), name);
    });
    await visit(browser, picture("graph", `${name} 1\n`), async (page) => {
      assert.equal(await page.textContent(".node title"), name);
    });
  });

  await t.test("text stays inside its box", async () => {
    const long = "store::Table<std::pair<int, long>>::insert_or_assign(int const&)";
    const stacks = `${STACKS}main;${long};WWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWW 2000\n`;
    for (const command of ["flame", "graph"]) {
      await visit(browser, picture(command, stacks), async (page) => {
        const spare = await page.$$eval("#frames text, .node text", (texts) =>
          texts.map((text) => {
            const box = text.parentElement?.querySelector("rect")?.getBoundingClientRect();
            return (box?.right ?? 0) - text.getBoundingClientRect().right;
          }),
        );
        assert.ok(spare.length > 8 && Math.min(...spare) > 0, `${command}: ${spare}`);
      });
    }
  });
});
