// On an account's pages, a click on a chart over time opens that day, and one on a month its calendar.
const DOUBLE_CLICK = 350; // milliseconds; a second click resets the zoom instead
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

function addressOf(point, calendar) {
  const address = new URL(calendar); // it holds the account and the range
  if (point.data.type === "heatmap") {
    address.searchParams.set("year", point.y);
    address.hash = MONTHS.includes(point.x) ? point.x : "calendar";
  } else {
    address.pathname = "/account/day";
    address.searchParams.set("date", new Date(point.x).toISOString().slice(0, 10));
  }
  return address;
}

document.addEventListener("drawn", ({ target: chart }) => {
  const calendar = document.querySelector('.tabs a[href^="/account/days"]')?.href;
  const byMonth = chart.data[0].type === "heatmap" && chart.data[0].x[0] === MONTHS[0];
  if (!calendar || !(byMonth || chart.layout.xaxis.type === "date")) return;
  let opening;
  chart.on("plotly_click", ({ points, event }) => {
    clearTimeout(opening);
    if (!(event.detail > 1)) opening = setTimeout(() => location.assign(addressOf(points[0], calendar)), DOUBLE_CLICK);
  });
  chart.on("plotly_doubleclick", () => clearTimeout(opening));
  const hint = byMonth ? "Click a month for its calendar." : "Click a day to open it.";
  chart.closest(".card").querySelector("h3").dataset.hint = hint;
  chart.classList.add("opens");
});
