// Brings a flame graph to life: zoom, search and tooltips. It replaces the drawn frames with its
// own, at the window's width, and keeps the view in the address so that it can be shared.
"use strict";

/**
 * @typedef {object} FlameData What src/report/svg/flame.c writes.
 * @property {number} nanoseconds How many a value of 1 is, or 0.
 * @property {number} bytes Likewise.
 * @property {boolean} compared
 * @property {boolean} inverted
 * @property {boolean} pruned Whether the narrowest frames were left out.
 * @property {string[]} states Empty unless coloured by state.
 * @property {number[][]} frames Depth first: depth, name, kind and width; then either before and
 *   after, or self and the time in each state.
 * @property {string[]} names
 * @property {string[]} bare The names without template arguments, or "" for no change.
 * @property {string[]} kinds CSS classes.
 *
 * @typedef {object} Frame
 * @property {number} index
 * @property {number} depth
 * @property {number} name
 * @property {string} kind
 * @property {number} start
 * @property {number} width
 * @property {number[]} values
 * @property {Frame | undefined} parent
 */

(() => {
  const MARGIN = 16;
  const TOP = 88;
  const ROW = 19;
  const PADDING = 4;
  const GLYPH = 11 * 0.605;
  const MOST_DRAWN = 8000;
  const OUTER_SCOPE = /^(?:[^<(:]|<(?:[^<>]|<…>)*>|\([^()]*\))*::/;
  const BYTES = {
    sizes: [1, 2 ** 10, 2 ** 20, 2 ** 30, 2 ** 40, 2 ** 50],
    units: ["B", "KiB", "MiB", "GiB", "TiB", "PiB"],
  };
  const TIMES = {
    sizes: [1, 1e3, 1e6, 1e9, 60e9, 3600e9],
    units: ["ns", "us", "ms", "s", "min", "h"],
  };

  const svg = document.documentElement;
  const layer = /** @type {Element} */ (document.getElementById("frames"));
  /** @type {FlameData} */
  const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
  const frames = readFrames();
  const root = frames[0];
  /** @type {WeakMap<Element, Frame>} */
  const drawn = new WeakMap();
  let zoomed = root;
  /** @type {boolean[]} By name. */
  let matches = [];

  function readFrames() {
    /** @type {Frame[]} */
    const path = [];
    const nextStart = [0];
    return data.frames.map(([depth, name, kind, width, ...values], index) => {
      const start = nextStart[depth];
      const parent = path[depth - 1];
      nextStart[depth] += width;
      nextStart[depth + 1] = start;
      path[depth] = { index, depth, name, kind: data.kinds[kind], start, width, values, parent };
      return path[depth];
    });
  }

  /**
   * @param {Element} parent
   * @param {string} tag
   * @param {Record<string, string | number>} attributes
   */
  function add(parent, tag, attributes = {}, text = "") {
    const inHtml = parent instanceof HTMLElement || parent instanceof SVGForeignObjectElement;
    const space = inHtml ? "http://www.w3.org/1999/xhtml" : svg.namespaceURI;
    const element = /** @type {HTMLElement} */ (document.createElementNS(space, tag));
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, `${value}`);
    element.textContent = text;
    return parent.appendChild(element);
  }

  /** @param {number} value */
  function amount(value) {
    if (!data.nanoseconds && !data.bytes) return value.toLocaleString("en-US");
    if (!value) return data.bytes ? "0 B" : "0 s";
    const { sizes, units } = data.bytes ? BYTES : TIMES;
    const base = value * (data.bytes || data.nanoseconds);
    let unit = 0;
    while (unit + 1 < sizes.length && Math.abs(base) / sizes[unit] >= 999.5) unit++;
    const scaled = base / sizes[unit];
    const whole = unit === 0 || Math.abs(scaled) >= 99.95;
    return `${whole ? scaled.toFixed(0) : scaled.toPrecision(3)} ${units[unit]}`;
  }

  /**
   * @param {number} part
   * @param {number} whole
   */
  function percent(part, whole) {
    const share = (100 * part) / whole;
    if (share && Math.abs(share) < 0.05) return "<0.1%";
    return `${share.toFixed(share && Math.abs(share) < 99.95 ? 1 : 0)}%`;
  }

  /**
   * @param {Frame} frame
   * @param {number} glyphs
   */
  function label(frame, glyphs) {
    if (data.names[frame.name].length <= glyphs) return data.names[frame.name];
    let text = data.bare[frame.name] || data.names[frame.name];
    if (text.length > glyphs) text = text.replace(/(?<=[\w>])\([^()]+\)/g, "(…)");
    if (text.length <= glyphs) return text;
    for (let scope; (scope = OUTER_SCOPE.exec(text)); ) {
      text = text.slice(scope[0].length);
      if (text.length <= glyphs) return text.length < glyphs ? `…${text}` : text;
    }
    // Code without a symbol is told apart by its address alone.
    const address = /\+0x\w+$/.exec(text)?.[0] ?? "";
    const end = address.length < glyphs ? address : "";
    return `${[...text].slice(0, glyphs - 1 - end.length).join("")}…${end}`;
  }

  /**
   * @param {Frame} frame
   * @param {number} x
   * @param {number} width
   */
  function drawFrame(frame, x, width) {
    const above = frame.depth < zoomed.depth;
    const marks = [frame.kind, matches[frame.name] && "match", above && "above"];
    const group = add(layer, "g", { class: marks.filter(Boolean).join(" ") });
    const y = TOP + frame.depth * ROW;
    const glyphs = Math.floor((width - 2 * PADDING) / GLYPH);
    add(group, "rect", { x, y, width: width - Math.min(1, width / 4), height: ROW - 1, rx: 2 });
    if (glyphs >= 4) add(group, "text", { x: x + PADDING, y: y + ROW - 6 }, label(frame, glyphs));
    drawn.set(group, frame);
  }

  /** The zoomed frame and all that it leads to. */
  function subtree() {
    let end = zoomed.index + 1;
    while (end < frames.length && frames[end].depth > zoomed.depth) end++;
    return frames.slice(zoomed.index, end);
  }

  function draw() {
    const span = Math.max(svg.clientWidth, 320) - 2 * MARGIN;
    const scale = span / zoomed.width;
    let shown = subtree();
    for (let least = 0.75; least < 1 || shown.length > MOST_DRAWN; least *= 1.5) {
      shown = shown.filter((frame) => frame.width * scale >= least);
    }
    layer.replaceChildren();
    for (let frame = zoomed.parent; frame; frame = frame.parent) drawFrame(frame, MARGIN, span);
    for (const frame of shown) {
      drawFrame(frame, MARGIN + (frame.start - zoomed.start) * scale, frame.width * scale);
    }
    const rows = 1 + shown.reduce((deepest, frame) => Math.max(deepest, frame.depth), 0);
    svg.setAttribute("height", `${TOP + rows * ROW + MARGIN}`);
    reset.toggleAttribute("disabled", zoomed === root);
    showStatus();
  }

  /** Says how much is under a match. A match within a match adds nothing. */
  function showStatus() {
    let sum = 0;
    let inside = Infinity;
    for (const frame of frames) {
      if (frame.depth > inside) continue;
      inside = matches[frame.name] ? frame.depth : Infinity;
      if (matches[frame.name]) sum += data.compared ? frame.values[1] : frame.width;
    }
    const found = matches.includes(true);
    const whole = data.compared ? root.values[1] || 1 : root.width;
    const verb = data.pruned ? "Matches at least" : "Matches";
    status.classList.toggle("found", found);
    if (found) status.textContent = `${verb} ${amount(sum)} (${percent(sum, whole)})`;
    else status.textContent = search.value ? "No match" : "Click a frame to zoom";
  }

  /**
   * Text that is in a name is taken as it is; anything else as a regular expression. Template
   * arguments are searched only if it has a "<", or "alloc" would find most of a C++ program.
   */
  function findMatches() {
    const wanted = search.value.toLowerCase();
    const names = data.names.map((name, index) =>
      wanted.includes("<") ? name : data.bare[index].replaceAll("<…>", "") || name,
    );
    matches = names.map((name) => wanted !== "" && name.toLowerCase().includes(wanted));
    if (wanted && !matches.includes(true)) {
      try {
        const pattern = new RegExp(search.value, "i");
        matches = names.map((name) => pattern.test(name));
      } catch {
        // Half typed: it matches nothing yet.
      }
    }
    if (!frames.some((frame) => frame !== root && frame.name === root.name)) {
      matches[root.name] = false;
    }
  }

  /** @param {Frame} frame */
  function show(frame) {
    const view = new URLSearchParams();
    zoomed = frame;
    tip.hidden = true;
    findMatches();
    draw();
    if (frame !== root) view.set("zoom", `${frame.index}`);
    if (search.value) view.set("search", search.value);
    if (`${view}` !== location.hash.slice(1)) location.replace(`#${view}`);
  }

  function showAddress() {
    const view = new URLSearchParams(location.hash.slice(1));
    const frame = frames[Number(view.get("zoom"))] ?? root;
    const wanted = view.get("search") ?? "";
    if (frame === zoomed && wanted === search.value && svg.classList.contains("live")) return;
    search.value = wanted;
    show(frame);
  }

  /** @param {Frame} frame */
  function facts(frame) {
    if (data.compared) {
      const [before, after] = frame.values;
      const sign = after > before ? "+" : "";
      const change = before ? sign + percent(after - before, before) : "new";
      return [
        ["before", amount(before)],
        ["after", amount(after)],
        ["change", sign + amount(after - before), change],
      ];
    }
    const [self, ...times] = frame.values;
    const rows = [["total", amount(frame.width), percent(frame.width, root.width)]];
    if (!data.inverted) rows.push(["self", amount(self), percent(self, root.width)]);
    times.forEach((time, state) => {
      if (time) rows.push([data.states[state], amount(time), percent(time, root.width)]);
    });
    return rows;
  }

  /** @param {Event} event */
  function frameAt(event) {
    const group = /** @type {Element} */ (event.target).closest("g");
    return group ? drawn.get(group) : undefined;
  }

  /** @param {MouseEvent} event */
  function showTip(event) {
    const frame = frameAt(event);
    tip.hidden = !frame;
    if (!frame) return;
    tip.replaceChildren();
    add(tip, "b", {}, data.names[frame.name]);
    const table = add(tip, "table");
    for (const cells of facts(frame)) {
      const row = add(table, "tr");
      for (const cell of cells) add(row, "td", {}, cell);
    }
    const fitsBelow = event.clientY + 24 + tip.offsetHeight < window.innerHeight;
    const left = Math.min(event.pageX + 12, svg.clientWidth - tip.offsetWidth - MARGIN);
    tip.style.left = `${Math.max(left, 0)}px`;
    tip.style.top = `${event.pageY + (fitsBelow ? 18 : -12 - tip.offsetHeight)}px`;
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const find = event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey));
    if (event.key === "Escape") {
      search.value = "";
      search.blur();
      show(root);
    } else if (find && document.activeElement !== search) {
      event.preventDefault();
      search.focus();
    }
  }

  const overlay = add(svg, "foreignObject", { id: "overlay", width: "100%", height: "100%" });
  const controls = add(overlay, "div", { id: "controls" });
  const reset = add(controls, "button", { id: "reset", title: "Esc" }, "Reset zoom");
  const search = /** @type {HTMLInputElement} */ (
    add(controls, "input", { id: "search", "aria-label": "Search", placeholder: "Search ( / )" })
  );
  const status = add(overlay, "div", { id: "status", role: "status" });
  const tip = add(overlay, "div", { id: "tip", hidden: "" });

  svg.removeAttribute("viewBox");
  svg.setAttribute("width", "100%");
  svg.style.minHeight = "100vh";
  showAddress();
  svg.classList.add("live");
  svg.addEventListener("mousemove", showTip);
  svg.addEventListener("mouseleave", () => (tip.hidden = true));
  layer.addEventListener("click", (event) => show(frameAt(event) ?? zoomed));
  reset.addEventListener("click", () => show(root));
  search.addEventListener("input", () => show(zoomed));
  window.addEventListener("keydown", onKey);
  window.addEventListener("resize", draw);
  window.addEventListener("hashchange", showAddress);
})();
