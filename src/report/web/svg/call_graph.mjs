// Opens a wide call graph fitted to the window if it can still be read then, or else at its first
// function. A click changes between fitted and full size.
const svg = document.documentElement;
const width = Number(svg.getAttribute("width"));
const SMALLEST_SCALE = 0.85;
let fitted = window.innerWidth / width >= SMALLEST_SCALE;

function resize() {
  const wide = width > window.innerWidth;
  svg.style.width = fitted && wide ? "100%" : "";
  svg.style.height = fitted && wide ? "auto" : "";
  svg.style.cursor = wide ? (fitted ? "zoom-in" : "zoom-out") : "";
}

svg.addEventListener("click", (event) => {
  if (!window.getSelection()?.isCollapsed) return;
  const before = svg.getBoundingClientRect().width;
  const { pageX, pageY, clientX, clientY } = event;
  fitted = !fitted;
  resize();
  const growth = svg.getBoundingClientRect().width / before;
  window.scrollTo(pageX * growth - clientX, pageY * growth - clientY);
});
window.addEventListener("resize", resize);
resize();
if (!fitted)
  document.querySelector(".node")?.scrollIntoView({ block: "nearest", inline: "center" });
