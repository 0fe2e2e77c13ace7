// Shortens and searches names by the rules of src/base/text/fit.c and src/profile/selection.c, so
// that a name reads, and a search adds up, as in the terminal.
import { visible } from "./format.mjs";

const NOISE = /\(anonymous namespace\)::|__cxx11::|\[abi:cxx11\]|::h[0-9a-f]{16}/g;
/** An operator whose brackets are not brackets, a bracket, a scope's end, or other text. */
const TOKENS = /operator(?:\(\)|<=>|<<=?|>>=?|[<>]=?|->\*?)|->|::|[^o<>(){}[\]:-]+|[^]/g;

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
 * What follows each scope.
 * @param {string} name
 */
function* afterScopes(name) {
  let depth = 0;
  for (const { 0: token, index = 0 } of name.matchAll(TOKENS)) {
    if (/^[<({[]$/.test(token)) depth++;
    else if (/^[>)}\]]$/.test(token) && depth) depth--;
    else if (token === "::" && !depth) yield name.slice(index + 2);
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
  const mayBeShort = /…|::/.test(search);
  const [exact, loose] = ["", "i"].map((flags) => expressionOf(search, flags));
  const found = spelled.map(
    (name, i) =>
      name.includes(search) ||
      !!exact?.test(name) ||
      (mayBeShort && fitName(names[i], search.length) === search),
  );
  if (found.includes(true)) return found;
  return spelled.map(
    (name) => name.toLowerCase().includes(search.toLowerCase()) || !!loose?.test(name),
  );
}
