// Shortens and searches names by the rules of src/base/text/fit.c and src/profile/selection.c, so
// that a name reads, and a search adds up, as in the terminal.
import { visible } from "./format.mjs";

const NOISE = /\(anonymous namespace\)::|__cxx11::|\[abi:cxx11\]|::h[0-9a-f]{16}/g;
/** An operator whose brackets are not brackets, a bracket, a scope's end, or other text. */
const TOKENS = /operator(?:\(\)|<=>|<<=?|>>=?|[<>]=?|->\*?)|->|::|[^o<>(){}[\]:./-]+|[^]/g;
const SCOPE_END = /^(\)..|..[(A-Z]|.\/[a-z])$/;
const LONGEST_MARK = 20;
const MOST_TWINS = 16;

/** @param {string} name */
export const isUnnamed = (name) =>
  name.includes("+0x") || name.startsWith("0x") || name.endsWith(" (unnamed code)");

/**
 * An ellipsis for what lies more than `kept` brackets deep. Those that open a scope count one less.
 * @param {string} name
 * @param {string} brackets
 * @param {number} kept
 */
function collapse(name, [open, close], kept) {
  let [text, depth, allowed] = ["", 0, kept];
  for (const { 0: token, index = 0 } of name.matchAll(TOKENS)) {
    if (token === open && !depth) allowed = kept + Number(!index || name[index - 1] === ".");
    if (token === close && depth) depth--;
    if (depth <= allowed) text += token;
    if (token === open && depth++ === allowed && name[index + 1] !== close) text += "…";
  }
  return text;
}

/**
 * What follows each scope. A lambda is known by its function, and Go's and Java's scopes end in a
 * slash or a dot.
 * @param {string} name
 */
function* afterScopes(name) {
  let depth = 0;
  for (const { 0: token, index = 0 } of name.matchAll(TOKENS)) {
    if (/^[<({[]$/.test(token)) depth++;
    else if (/^[>)}\]]$/.test(token) && depth) depth--;
    else if (depth) continue;
    else if (name.startsWith("::{", index)) return;
    else if (
      token === "::" ||
      (/^[./]$/.test(token) && SCOPE_END.test(name.substr(index - 1, 3)))
    ) {
      yield name.slice(index + token.length);
    }
  }
}

/**
 * In at most `columns` characters. Parameters go, then template arguments, then outer scopes.
 * @param {string} name
 * @param {number} columns
 */
export function fitName(name, columns) {
  let text = visible(name);
  if (text.length > columns) text = text.replace(NOISE, "");
  if (text.length > columns) text = collapse(text, "()", 0);
  for (const kept of [2, 1, 0]) if (text.length > columns) text = collapse(text, "<>", kept);
  if (text.length <= columns) return text;
  for (const rest of afterScopes(text)) if ((text = rest).length < columns) return `…${rest}`;
  if (text.length === columns) return text;
  // Code without a symbol is told apart by its address alone.
  const address = /\+0x\w+$/.exec(text)?.[0] ?? "";
  const end = address.length < columns ? address : "";
  return `${[...text].slice(0, Math.max(columns - 1 - end.length, 0)).join("")}…${end}`;
}

/**
 * The word of a name at which it first differs from another.
 * @param {string} name
 * @param {string} other
 */
function firstDifference(name, other) {
  let at = 0;
  while (at < name.length && name[at] === other[at]) at++;
  if (/\w/.test(name.charAt(at) + other.charAt(at))) while (/\w/.test(name.charAt(at - 1))) at--;
  return /^(?:\w+::(?=\w))*(\w+|[*&])/.exec(name.slice(at))?.[1].slice(0, LONGEST_MARK) ?? "";
}

/**
 * As fitName(). If some of the others would read the same, it ends in the words that set it apart.
 * @param {string} name
 * @param {number} columns
 * @param {string[]} others
 */
export function fitAmong(name, columns, others) {
  const text = fitName(name, columns);
  if (name.length <= columns) return text;
  // Most others are ruled out by their last word, without the cost of shortening them.
  const last = /\w*(?=\W*$)/.exec(text)?.[0] ?? "";
  const twins = others
    .filter((other) => other !== name && other.includes(last))
    .slice(0, MOST_TWINS);
  let mark = "";
  for (const twin of twins) {
    const word = fitName(twin, columns) === text ? firstDifference(name, twin) : "";
    const fits = mark.length + word.length <= Math.min(LONGEST_MARK, columns / 2);
    if (fits && !mark.includes(word)) mark += mark ? `,${word}` : word;
  }
  const room = columns - mark.length - 3;
  return mark && room > 3 ? `${fitName(name, room)} ‹${mark}›` : text;
}

/**
 * As an expression, operator() would match every operator, and [kernel] nearly every name.
 * @param {string} search
 * @param {string} flags
 */
function expressionOf(search, flags) {
  try {
    return /operator[([+*|^]|^\[[^\]-]*\]$/.test(search) ? null : new RegExp(search, flags);
  } catch {
    return null; // Such as "parse(", which is good text.
  }
}

/**
 * Whether each name holds the search, as text or as an expression, or is shortened to it. Template
 * arguments count only if it has a "<", or "alloc" would find most of a C++ program. Case counts
 * unless nothing would be found.
 * @param {string[]} names
 * @param {string} search
 */
export function findNames(names, search) {
  const isWhole = /<|__cxx11|anonymous/.test(search);
  const spelled = names.map((name) =>
    isWhole || !name.includes("<")
      ? name
      : collapse(name.replace(NOISE, ""), "<>", 0).replaceAll("<…>", ""),
  );
  const [, shown = search, mark = ""] = /^(.*) ‹(.*)›$/.exec(search) ?? [];
  const isShown = (/** @type {string} */ name) =>
    fitName(name, shown.length) === shown && mark.split(",").every((word) => name.includes(word));
  const mayBeShort = /…|::|‹/.test(search);
  const [exact, loose] = ["", "i"].map((flags) => expressionOf(search, flags));
  const found = spelled.map(
    (name, i) => name.includes(search) || !!exact?.test(name) || (mayBeShort && isShown(names[i])),
  );
  if (found.includes(true)) return found;
  return spelled.map(
    (name) => name.toLowerCase().includes(search.toLowerCase()) || !!loose?.test(name),
  );
}
