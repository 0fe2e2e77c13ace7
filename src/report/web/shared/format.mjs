// Amounts and names as people read them. The units and rounding are those of the terminal.

/** @type {[number, string][]} */
const TIME_UNITS = [
  [1, "ns"],
  [1e3, "µs"],
  [1e6, "ms"],
  [1e9, "s"],
  [6e10, "min"],
  [36e11, "h"],
];
/** @type {[number, string][]} */
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"].map((name, i) => [1024 ** i, name]);

/**
 * Three figures, in the smallest unit that needs no more.
 * @param {number} value
 * @param {[number, string][]} units
 */
function scaled(value, units) {
  const [size, name] =
    units.find(([unit]) => Math.abs(value) / unit < 999.5) ?? units[units.length - 1];
  const count = Math.abs(value) / size;
  const decimals = size === 1 || count >= 99.95 ? 0 : count >= 9.995 ? 1 : 2;
  return `${(value / size).toFixed(decimals)} ${name}`;
}

/** @param {number} nanoseconds */
export const formatTime = (nanoseconds) => (nanoseconds ? scaled(nanoseconds, TIME_UNITS) : "0 s");

/** @param {number} bytes */
export const formatBytes = (bytes) => scaled(bytes, SIZE_UNITS);

/** @param {number} count */
export const formatCount = (count) => String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");

/**
 * @param {number} value
 * @param {string} unit as in pprof
 */
export function formatValue(value, unit) {
  if (unit === "nanoseconds") return formatTime(value);
  return unit === "bytes" ? formatBytes(value) : formatCount(value);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  if (!percent) return "0%";
  const size = Math.abs(percent);
  return size < 0.05 ? "<0.1%" : `${percent.toFixed(size < 99.95 ? 1 : 0)}%`;
}

/**
 * An estimate's 95% interval, with a space before it; or "" if that is too narrow to matter.
 * @param {number} value
 */
export function formatError(value, variance = 0) {
  const percent = value ? Math.min((196 * Math.sqrt(variance)) / value, 100) : 0;
  return percent >= 0.5 ? ` ±${percent.toFixed(0)}%` : "";
}

/**
 * @param {number} count
 * @param {string} one
 */
export const counted = (count, one, many = `${one}s`) =>
  `${formatCount(count)} ${count === 1 ? one : many}`;

/**
 * Spells out the characters that would hide or reorder text.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (character) => {
    const code = character.charCodeAt(0);
    if (character === "\n") return "\\n";
    return code < 256 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  });
}

/**
 * @param {string | null} file
 * @param {number} line
 */
export function formatPlace(file, line) {
  // Every package of Python and module of Rust may have a file of these names.
  const parts = /\/(__init__\.py|mod\.rs)$/.test(file ?? "") ? 2 : 1;
  return file ? file.split("/").slice(-parts).join("/") + (line ? `:${line}` : "") : "";
}
