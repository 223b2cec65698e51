// Draws each chart from the JSON beside it.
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
    hoverlabel: { bgcolor: "white", bordercolor: GRID, namelength: -1 },
    bargap: 0.25,
    xaxis: { ...AXIS, showgrid: false, showline: true },
    yaxis: { ...AXIS, exponentformat: "B", minorloglabels: "complete", ticklabelstandoff: 4 },
  },
};

function draw(element) {
  if (element.dataset.drawn) return;
  element.dataset.drawn = "yes";
  const { data, layout } = JSON.parse(element.nextElementSibling.textContent);
  // On a touch screen a drag must scroll the page, not zoom the chart.
  const touch = matchMedia("(pointer: coarse)").matches ? { dragmode: false } : {};
  Plotly.newPlot(element, data, { ...layout, ...touch, template: THEME }, { responsive: true, displayModeBar: false });
}

function drawCharts() {
  // One a task, so that the page can be read and scrolled while the rest are drawn.
  document.querySelectorAll(".chart").forEach((element) => setTimeout(draw, 0, element));
}

drawCharts();
