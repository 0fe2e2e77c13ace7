// The page and the pictures in Firefox. No driver is needed: a page of the test's own holds them,
// tries them, and posts what it saw.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { compile, record } from "./page_support.mjs";
import { fresh } from "./support.mjs";

/** Runs in Firefox. */
async function tryThem() {
  const [page, flame, graph] = [...document.querySelectorAll("object")].map(
    (object) => /** @type {Document} */ (object.contentDocument),
  );
  while (page.getElementById("loading")) await new Promise((done) => setTimeout(done, 50));
  const seen = [page, flame].map((inside) => {
    inside.getElementById("tab-flame")?.click();
    const frameOf = (/** @type {string} */ name) =>
      [...inside.querySelectorAll("#frames text")].find((text) => text.textContent === name)
        ?.previousElementSibling;
    frameOf("solve")?.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    const search = /** @type {HTMLInputElement} */ (inside.getElementById("search"));
    search.value = "solve";
    search.dispatchEvent(new Event("input"));
    const { width = 0, bottom = 0 } = frameOf("solve")?.getBoundingClientRect() ?? {};
    return {
      isZoomed: width > 900,
      isInSight: bottom > 0 && bottom < 700,
      status: inside.querySelector("#flame-status, #status")?.textContent,
    };
  });
  return { seen, nodeHeight: graph.querySelector(".node .name")?.getBoundingClientRect().height };
}

const OBJECTS = ["report.html", "cpu.flame.svg", "cpu.pprof.svg"].map(
  (file) => `<object data="${file}" width="1000" height="700"></object>`,
);
const HARNESS = `<!doctype html>${OBJECTS.join("")}
<script>
onload = () => (${tryThem})().catch((error) => ({ error: String(error) }))
  .then((result) => fetch("/result", { method: "POST", body: JSON.stringify(result) }));
</script>`;

test("the page and the pictures work in Firefox", { timeout: 180_000 }, async (t) => {
  const folder = record("--cpu", compile("staged").program);
  const server = createServer(async (request, response) => {
    const [, file, kind] = /^\/([\w.]+\.(html|svg))$/.exec(request.url ?? "") ?? [];
    if (request.url === "/result") server.emit("result", await json(request));
    response.setHeader("Content-Type", kind === "svg" ? "image/svg+xml" : "text/html");
    response.end(request.url === "/" ? HARNESS : file && readFileSync(join(folder, file)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  // Whatever Firefox would ask of the network goes to this server.
  const settings = {
    type: 1,
    http: "127.0.0.1",
    http_port: port,
    ssl: "127.0.0.1",
    ssl_port: port,
    failover_direct: false,
    allow_bypass: false,
  };
  const lines = Object.entries({
    ...Object.fromEntries(Object.entries(settings).map(([key, value]) => [`proxy.${key}`, value])),
    "dns.disabled": true,
    "connectivity-service.enabled": false,
    "captive-portal-service.enabled": false,
  }).map(([key, value]) => `user_pref("network.${key}", ${JSON.stringify(value)});\n`);
  const home = fresh();
  mkdirSync(home);
  writeFileSync(join(home, "user.js"), lines.join(""));
  const firefox = spawn(
    process.env.FIREFOX ?? "firefox-esr",
    ["--headless", "--no-remote", "--profile", home, `http://127.0.0.1:${port}/`],
    { stdio: "ignore", env: { ...process.env, HOME: home } },
  );
  const ended = once(firefox, "exit");
  t.after(async () => {
    firefox.kill();
    server.close().closeAllConnections();
    await ended;
  });

  const [{ error, seen, nodeHeight }] = await Promise.race([
    once(server, "result"),
    ended.then(() => assert.fail("Firefox ended")),
  ]);
  assert.equal(error, undefined);
  assert.match(seen[0].status, /^Matches [34]\d\d ms/);
  for (const each of seen) assert.deepEqual(each, { ...seen[0], isZoomed: true, isInSight: true });
  assert.ok(nodeHeight >= 10, `${nodeHeight}`);
});
