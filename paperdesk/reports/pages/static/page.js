// Draws each chart from the JSON beside it, and fits charts and tables to a phone or to paper.
const GRID = "#e9ecf1";
const AXIS = { gridcolor: GRID, zerolinecolor: "#b9c1cd", linecolor: GRID, automargin: true, title: { standoff: 8 } };
const THEME = {
  data: { scatter: [{ line: { width: 1.6 }, marker: { size: 5 } }] },
  layout: {
    colorway: ["#2563a8", "#e08a1e", "#2f9e77", "#c8553d", "#7d5ba6", "#5aa9d6", "#8a6d4b", "#d6719e", "#667085", "#a3a832"],
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#475264" },
    margin: { l: 8, r: 8, t: 8, b: 8 },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
    paper_bgcolor: "rgba(0, 0, 0, 0)",
    plot_bgcolor: "rgba(0, 0, 0, 0)",
    hovermode: "x unified",
    hoverlabel: { bgcolor: "white", bordercolor: "#b9c1cd", font: { color: "#1b2433" }, namelength: -1 },
    bargap: 0.25,
    xaxis: { ...AXIS, showgrid: false, showline: true },
    yaxis: { ...AXIS, exponentformat: "B", minorloglabels: "complete", ticklabelstandoff: 4 },
  },
};
const TOUCH = matchMedia("(pointer: coarse)").matches;
// On paper a chart is drawn at this size, and page.css scales it to its card, whatever the paper.
const PRINTED = { whole: { width: 860, height: 290 }, half: { width: 410, height: 240 } };

function figureOf(element) {
  const { data, layout } = JSON.parse(element.nextElementSibling.textContent);
  // On a touch screen a drag scrolls the page, until the zoom button is pressed.
  const config = { responsive: true, displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false };
  return { data, layout: { ...layout, dragmode: TOUCH ? false : "zoom", template: THEME }, config };
}

function draw(element) {
  if (element.dataset.drawn) return;
  element.dataset.drawn = "yes";
  const figure = figureOf(element);
  Plotly.newPlot(element, figure);
  if (!figure.layout.xaxis?.fixedrange) offerZoom(element);
  if (element.matches(".dense")) pinChartLabels(element);
  element.dispatchEvent(new Event("drawn", { bubbles: true }));
}

function offerZoom(element) {
  const button = Object.assign(document.createElement("button"), { type: "button", className: "zoom" });
  const show = (text) => Object.assign(button, { textContent: text, disabled: text === "Drag to zoom" });
  const start = TOUCH ? "Zoom" : "Drag to zoom";
  element.closest(".card").prepend(show(start));
  element.on("plotly_relayout", (change) => {
    if (!Object.keys(change).some((key) => key.includes("axis.range"))) return;
    show("Reset zoom");
    // Ticks that were chosen for the whole chart may all lie outside this part of it.
    Plotly.relayout(element, { "xaxis.tickmode": "auto", "yaxis.tickmode": "auto" });
  });
  const reset = () => {
    Plotly.react(element, figureOf(element));
    show(start);
  };
  element.on("plotly_doubleclick", reset);
  button.onclick = () => {
    if (button.textContent !== "Zoom") return reset();
    Plotly.relayout(element, { dragmode: "zoom" });
    show("Drag to zoom, or tap here to cancel");
  };
}

// A wide heat map scrolls under its row labels.
function pinChartLabels(element) {
  const scroller = element.parentElement;
  const backing = document.createElementNS("http://www.w3.org/2000/svg", "rect");
  scroller.onscroll = () => {
    const labels = element.querySelector(".yaxislayer-above");
    const width = element.querySelector(".nsewdrag").getAttribute("x");
    Object.assign(backing.style, { width: `${width}px`, height: "100%", fill: "white" });
    element.querySelector(".xaxislayer-above").after(labels);
    labels.prepend(backing);
    labels.style.translate = `${scroller.scrollLeft}px`;
  };
}

// page.css pins a table's first column. Where the second is a label too, and leaves room, so is it.
function pinSecondLabel(table) {
  table.removeAttribute("style");
  const [first, second] = table.rows[0].cells;
  const room = 0.55 * table.parentElement.clientWidth;
  if (!second || second.matches(".number") || first.offsetWidth + second.offsetWidth > room) return;
  table.style.setProperty("--second-label", `${first.offsetWidth}px`);
}

function drawForPaper(element) {
  draw(element);
  const usual = PRINTED[element.closest(".half") ? "half" : "whole"];
  const size = { ...usual, height: figureOf(element).layout.height ?? usual.height };
  Plotly.relayout(element, size);
  Plotly.relayout(element, { "legend.x": 0 }); // places a legend again whose number of rows has changed
  element.style.setProperty("--shape", size.width / size.height);
  element.querySelectorAll(".main-svg").forEach((svg) => svg.setAttribute("viewBox", `0 0 ${size.width} ${size.height}`));
}

function drawForScreen(element) {
  element.querySelectorAll(".main-svg").forEach((svg) => svg.removeAttribute("viewBox"));
  Plotly.relayout(element, { width: null, height: null, autosize: true });
}

function drawCharts() {
  // One a task, so that the page can be read and scrolled while the rest are drawn.
  document.querySelectorAll(".chart").forEach((element) => setTimeout(draw, 0, element));
  document.querySelectorAll(".scroll table").forEach(pinSecondLabel);
}

addEventListener("resize", () => document.querySelectorAll(".scroll table").forEach(pinSecondLabel));
addEventListener("beforeprint", () => document.querySelectorAll(".chart").forEach(drawForPaper));
addEventListener("afterprint", () => document.querySelectorAll(".chart").forEach(drawForScreen));
drawCharts();
