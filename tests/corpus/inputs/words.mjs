// Counts a file's words, and packs the result on libuv's threads.
import { readFile } from "node:fs/promises";
import { argv, stdout } from "node:process";
import { createGzip } from "node:zlib";

const counts = new Map();
for (const word of (await readFile(argv[2], "utf8")).split(/\s/))
  counts.set(word, (counts.get(word) ?? 0) + 1);
const packer = createGzip();
packer.pipe(stdout);
packer.end(JSON.stringify([...counts]));
