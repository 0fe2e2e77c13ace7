// Unpacks the payload that src/report/page/page.c wrote. Texts are indexes into `strings`.
import { byId } from "../../shared/dom.mjs";

/**
 * @typedef {object} Profile
 * @property {string} id
 * @property {string[]} units for each column
 * @property {Float64Array} nodes where each sample's stack ends
 * @property {Float64Array} labels each sample's label set
 * @property {Float64Array[]} columns
 * @property {(Float64Array | undefined)[]} errors for each column of estimates, the standard errors
 * @property {Stretches} stretches
 *
 * @typedef {object} Stretches Each gives `value` to `length` buckets of the timeline from `first`.
 * @property {Uint32Array} begin those of sample i are from begin[i] to begin[i + 1]
 * @property {Float64Array} first
 * @property {Float64Array} length
 * @property {Float64Array} value
 *
 * @typedef {object} Header
 * @property {string} program
 * @property {string} version
 * @property {string[]} taskWords
 * @property {{id: string, units: string[], estimated: number[]}[]} profiles
 * @property {{start: number, buckets: number, bucketLength: number, heap: number[],
 *   resident: number[],
 *   collector?: {collections: number[], pauses: number[], cpu: number[]}}} timeline
 * @property {boolean} isPruned
 * @property {number} phaseNames
 * @property {{file: number, status: string, lines?: Record<number, string>}[]} [sources]
 * @property {string[]} strings
 */

export const [INLINED, RUNTIME, ADMISSION, PROGRAM] = [1, 2, 4, 8];

class Payload {
  at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  json() {
    const start = this.at;
    this.at = this.bytes.indexOf(0, start) + 1;
    return JSON.parse(new TextDecoder().decode(this.bytes.subarray(start, this.at - 1)));
  }

  number() {
    let value = 0;
    for (let scale = 1, byte = 128; byte >= 128; scale *= 128) {
      byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
    }
    return value;
  }

  /** @param {number} count */
  numbers(count) {
    const values = new Float64Array(count);
    for (let i = 0; i < count; i++) values[i] = this.number();
    return values;
  }

  rows() {
    return Array.from({ length: this.number() }, () => {
      const row = [];
      for (let left = this.number(); left > 0; left--) row.push(this.number());
      return row;
    });
  }
}

async function unpack() {
  const text = atob(byId("data").textContent ?? "");
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Payload(new Uint8Array(await new Response(stream).arrayBuffer()));
}

/**
 * A node comes after its parent. Node 0 is the root, and has no frame.
 * @param {Payload} payload
 */
function readTree(payload) {
  const count = payload.number() + 1;
  const [parent, frame, name, firstChild, nextSibling] = Array.from(
    { length: 5 },
    () => new Int32Array(count),
  );
  for (let node = 1; node < count; node++) parent[node] = node - payload.number();
  for (let node = 1; node < count; node++) {
    frame[node] = payload.number();
    name[node] = frames[frame[node]].name;
    nextSibling[node] = firstChild[parent[node]];
    firstChild[parent[node]] = node;
  }
  return { count, parent, frame, name, firstChild, nextSibling };
}

/**
 * @param {Payload} payload
 * @param {number} samples
 * @returns {Stretches}
 */
function readStretches(payload, samples) {
  const count = payload.number();
  const begin = new Uint32Array(samples + 1);
  for (let i = 0, sample = 0; i < count; i++) begin[(sample += payload.number()) + 1]++;
  for (let sample = 0; sample < samples; sample++) begin[sample + 1] += begin[sample];
  const [first, length, value] = [0, 1, 2].map(() => payload.numbers(count));
  return { begin, first, length, value };
}

/**
 * @param {Payload} payload
 * @returns {Profile[]}
 */
function readProfiles(payload) {
  const samples = header.profiles.map(({ id, units, estimated }) => {
    const count = payload.number();
    const [nodes, labels] = [payload.numbers(count), payload.numbers(count)];
    const columns = units.map(() => payload.numbers(count));
    const errors = units.map((_, i) =>
      estimated.includes(i) ? payload.numbers(count) : undefined,
    );
    return { id, units, nodes, labels, columns, errors };
  });
  return samples.map((part) => ({ ...part, stretches: readStretches(payload, part.nodes.length) }));
}

/**
 * Their times count from the start of the timeline.
 * @param {Payload} payload
 */
function readPhases(payload) {
  let end = 0;
  return Array.from({ length: payload.number() }, () => {
    const start = end + payload.number();
    end = start + payload.number();
    return { start, end, name: strings[payload.number()] };
  });
}

/** @param {number[]} row keys and values in turn */
function readLabels(row) {
  /** @type {Map<string, string>} */
  const labels = new Map();
  for (let i = 0; i < row.length; i += 2) labels.set(strings[row[i]], strings[row[i + 1]]);
  // The tasks that are counted together are so for each function in which they began.
  if (labels.get(TASK) === "others") labels.set(TASK, `other ${labels.get("thread")}`);
  return labels;
}

const packedData = await unpack();
/** summary.json, whose keys docs/outputs.md lists. */
export const summary = packedData.json();
/** @type {Header} */
export const header = packedData.json();
export const { strings, timeline } = header;
/** The runtime's word for what it runs on threads, and the key of their label. */
export const TASK = header.taskWords.find((word) => strings.includes(word)) ?? header.taskWords[0];
/** A job's summary is that of docs/clusters.md, and its profiles are sums with no timeline. */
export const isJob = "ranks" in summary;
export const frames = packedData.rows().map(([name, file, line, flags]) => ({
  name,
  file,
  line,
  flags,
}));
export const labelSets = packedData.rows().map(readLabels);
export const tree = readTree(packedData);
export const profiles = readProfiles(packedData);
export const phases = readPhases(packedData);

/**
 * The value of a label, or "".
 * @param {number} set
 * @param {string} key
 */
export const labelOf = (set, key) => labelSets[set].get(key) ?? "";

export const processCount = new Set(labelSets.map((_, set) => labelOf(set, "pid")).filter(Boolean))
  .size;
