// Paints the timeline's tracks. Each painter gets a band of the canvas, in which x runs from 0 to
// `width` over the whole run; and each track can explain a moment for the tooltip.
import { phases, timeline } from "../model/data.mjs";
import { formatBytes, formatShare, formatTime } from "../../shared/format.mjs";
import { fitName } from "../../shared/names.mjs";
import { activityOf, cpuActivity } from "./lanes.mjs";
import { THREAD_STATES, legendKey } from "../palette.mjs";
import { state } from "../model/state.mjs";

/**
 * @typedef {object} Band
 * @property {CanvasRenderingContext2D} pen
 * @property {(name: string) => string} theme
 * @property {number} width
 * @property {number} height
 *
 * @typedef {object} Track
 * @property {string} name
 * @property {string} [id]
 * @property {boolean} [isChosen]
 * @property {string} [scale] what its full height stands for
 * @property {number} height
 * @property {(band: Band) => void} paint
 * @property {(at: number) => import("../../shared/dom.mjs").Child[][]} explain `at` is from 0 to 1
 * @property {(at: number) => [string, string] | undefined} [filterAt]
 */

const RUN_LENGTH = timeline.buckets * timeline.bucketLength;
const PHASE_COLOURS = 6;
const UNCHOSEN = 0.22;
/** Phases take colours in turn as they first appear, so that neighbours differ. */
const phaseColours = new Map([...new Set(phases.map(({ name }) => name))].map((n, i) => [n, i]));

/**
 * @param {ArrayLike<number>} series
 * @param {number} at
 */
const valueAt = (series, at) => series[Math.min(Math.floor(at * series.length), series.length - 1)];

/**
 * The first phase that ends after a time.
 * @param {number} time
 */
function phaseIndexAt(time) {
  let [low, high] = [0, phases.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (phases[middle].end <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {number} at */
function phaseAt(at) {
  const phase = phases[phaseIndexAt(at * RUN_LENGTH)];
  return phase?.start <= at * RUN_LENGTH ? phase : undefined;
}

/** @param {Band} band */
function paintPhases({ pen, theme, width, height }) {
  const scale = width / RUN_LENGTH;
  const chosen = state.filters.get("phase");
  // Phases narrower than a pixel are sampled: each pixel shows the one in force at its start.
  for (let i = 0, x = 0; (i = Math.max(i, phaseIndexAt(x / scale))) < phases.length; i++) {
    const { start, end, name } = phases[i];
    const left = Math.max(start * scale, x);
    const length = Math.max(end * scale - left, 1);
    pen.globalAlpha = chosen === undefined || chosen === name ? 1 : 0.35;
    pen.fillStyle = theme(`phase${(phaseColours.get(name) ?? 0) % PHASE_COLOURS}`);
    pen.beginPath();
    pen.roundRect(left, 2, length > 4 ? length - 1 : length, height - 4, length > 8 ? 3 : 0);
    pen.fill();
    pen.fillStyle = theme("ink");
    if (length > 32) pen.fillText(fitName(name, Math.floor(length / 7) - 1), left + 6, height / 2);
    x = left + length;
  }
}

/**
 * @param {Band} band
 * @param {ArrayLike<number>} series
 * @param {number} most
 * @param {string} colour
 */
function paintArea({ pen, theme, width, height }, series, most, colour, alpha = 1) {
  const step = width / series.length;
  const edge = new Path2D();
  for (let i = 0; i < series.length; i++) {
    const y = height - 2 - (Math.min(series[i], most) / most) * (height - 6);
    edge.lineTo(i * step, y);
    edge.lineTo((i + 1) * step, y);
  }
  pen.fillStyle = pen.strokeStyle = theme(colour);
  pen.globalAlpha = alpha;
  pen.stroke(edge);
  edge.lineTo(width, height - 2);
  edge.lineTo(0, height - 2);
  pen.globalAlpha = alpha * 0.4;
  pen.fill(edge);
}

/**
 * Sampled time falls in lumps, so a bucket is shown as the mean of enough around it.
 * @param {Float64Array} series
 */
function smoothed(series) {
  const reach = Math.min(Math.round(2e7 / timeline.bucketLength), 10);
  return series.map((_, i) => {
    const around = series.subarray(Math.max(i - reach, 0), i + reach + 1);
    return around.reduce((sum, time) => sum + time, 0) / around.length / timeline.bucketLength;
  });
}

/** @returns {Track[]} */
function cpuTrack() {
  const cpu = cpuActivity();
  if (!cpu) return [];
  const [all, chosen] = [smoothed(cpu.all), smoothed(cpu.chosen)];
  const cores = Math.max(Math.ceil(Math.max(...all) - 0.25), 1);
  const paint = (/** @type {Band} */ band) => {
    if (state.filters.size) paintArea(band, all, cores, "faint", 0.35);
    paintArea(band, chosen, cores, "cpu-line");
  };
  const explain = (/** @type {number} */ at) => [["Cores busy", valueAt(chosen, at).toFixed(2)]];
  return [
    { name: "CPU", scale: cores > 1 ? `${cores} cores` : "1 core", height: 28, paint, explain },
  ];
}

/** @returns {Track[]} */
function memoryTrack() {
  const { heap, resident } = timeline;
  const most = Math.max(...heap, ...resident);
  const series = [
    { name: "resident", values: resident },
    { name: "heap", values: heap },
  ].filter(({ values }) => values.some(Boolean));
  const paint = (/** @type {Band} */ band) =>
    series.forEach(({ name, values }) => paintArea(band, values, most, `${name}-line`));
  const explain = (/** @type {number} */ at) => [
    ...series.map(({ name, values }) => [
      legendKey(`${name}-line`, name),
      formatBytes(valueAt(values, at)),
    ]),
    ["Of all processes"],
  ];
  return most ? [{ name: "Memory", scale: formatBytes(most), height: 36, paint, explain }] : [];
}

/**
 * The collector's CPU time, with a mark for each bucket in which a collection ended.
 * @returns {Track[]}
 */
function collectorTrack() {
  if (!timeline.collector) return [];
  const { collections, pauses, cpu } = timeline.collector;
  const busy = cpu.map((time) => time / (RUN_LENGTH / cpu.length));
  const cores = Math.max(Math.ceil(Math.max(...busy) - 0.25), 1);
  const paint = (/** @type {Band} */ band) => {
    const step = band.width / collections.length;
    paintArea(band, busy, cores, "cpu-line");
    band.pen.globalAlpha = 1;
    band.pen.fillStyle = band.theme("heap-line");
    collections.forEach((count, i) => count && band.pen.fillRect((i + 0.5) * step - 1, 1, 2, 6));
  };
  const explain = (/** @type {number} */ at) => [
    ["Collections", String(valueAt(collections, at))],
    ["Paused", formatTime(valueAt(pauses, at))],
    ["Cores collecting", valueAt(busy, at).toFixed(2)],
  ];
  const scale = cores > 1 ? `${cores} cores` : "1 core";
  return [{ name: "Collector", scale, height: 28, paint, explain }];
}

/** The tracks above the lanes. */
export function overviewTracks() {
  /** @type {Track} */
  const phaseTrack = {
    name: "Phases",
    height: 24,
    paint: paintPhases,
    explain: (at) => {
      const phase = phaseAt(at);
      return phase ? [[phase.name, formatTime(phase.end - phase.start)]] : [["No phase"]];
    },
    filterAt: (at) => {
      const phase = phaseAt(at);
      return phase && ["phase", phase.name];
    },
  };
  const ofRun = [...cpuTrack(), ...memoryTrack(), ...collectorTrack()];
  return [...(phases.length ? [phaseTrack] : []), ...ofRun];
}

/**
 * Each bucket is a column of its states, stacked by their shares.
 * @param {Band} band
 * @param {import("./lanes.mjs").Activity} activity
 */
function paintActivity({ pen, theme, width, height }, activity) {
  const edgeOf = (/** @type {number} */ bucket) =>
    Math.round(((bucket * width) / timeline.buckets) * devicePixelRatio) / devicePixelRatio;
  const names = [...THREAD_STATES.keys(), "gpu"];
  const parts = [...activity].sort(([a], [b]) => names.indexOf(a) - names.indexOf(b));
  for (let bucket = 0; bucket < timeline.buckets; bucket++) {
    const sum = parts.reduce((total, [, { all }]) => total + all[bucket], 0);
    // However little there is, it gets a few pixels.
    const scale = Math.max((height - 4) / Math.max(sum, timeline.bucketLength), 3 / sum);
    let y = height - 2;
    for (const [name, { chosen, all }] of sum ? parts : []) {
      pen.fillStyle = theme(name);
      for (const [time, alpha] of [
        [chosen[bucket], 1],
        [all[bucket] - chosen[bucket], UNCHOSEN],
      ]) {
        pen.globalAlpha = alpha;
        y -= time * scale;
        if (time)
          pen.fillRect(edgeOf(bucket), y, edgeOf(bucket + 1) - edgeOf(bucket), time * scale);
      }
    }
  }
}

/**
 * @param {import("./lanes.mjs").Lane} lane
 * @param {number} height
 * @returns {Track}
 */
export function laneTrack({ title, key, value, profile, samples }, height) {
  const activity = activityOf(profile, samples);
  return {
    name: title,
    id: /^\d+$/.test(value) ? value : "others",
    isChosen: state.filters.get(key) === value,
    height,
    paint: (band) => paintActivity(band, activity),
    explain: (at) =>
      [...activity].flatMap(([kind, { all }]) => {
        const time = valueAt(all, at);
        const share = formatShare(time, timeline.bucketLength);
        return time
          ? [[legendKey(kind, kind === "gpu" ? "busy" : kind), formatTime(time), share]]
          : [];
      }),
    filterAt: () => [key, value],
  };
}

/** @param {Band} band */
export function paintAxis({ pen, theme, width, height }) {
  const rough = RUN_LENGTH / Math.max(width / 110, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((times) => times * power >= rough) ?? 10);
  const [unit, name] = step >= 1e8 ? [1e9, "s"] : step >= 1e5 ? [1e6, "ms"] : [1e3, "µs"];
  for (let tick = Math.ceil(timeline.start / step); ; tick++) {
    const x = Math.round(((tick * step - timeline.start) / RUN_LENGTH) * width);
    if (!(x < width - 36)) return;
    pen.fillStyle = theme("rule");
    pen.fillRect(x, 3, 1, height - 3);
    pen.fillStyle = theme("faint");
    pen.fillText(`${Number(((tick * step) / unit).toFixed(3))} ${name}`, x + 5, height / 2);
  }
}
