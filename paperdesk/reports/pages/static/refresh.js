// Fetches the page again now and then, and swaps it in where it has changed.
let shown = document.querySelector("main").dataset.stamp;

async function refresh() {
  if (document.hidden || document.activeElement.matches("input, select")) return;
  const state = document.querySelector("#state");
  try {
    const response = await fetch(location.href);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    if (fresh.dataset.stamp !== shown) {
      if (fresh.querySelector(".chart") && !window.Plotly) return location.reload();
      shown = fresh.dataset.stamp;
      document.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
      document.querySelector("main").replaceWith(fresh);
      drawCharts();
    }
    state.textContent = `Checked ${new Date().toLocaleTimeString([], { timeStyle: "short" })}`;
    state.className = "";
  } catch {
    state.textContent = "Server not answering";
    state.className = "lost";
  }
}

setInterval(refresh, 30_000);
document.addEventListener("visibilitychange", refresh);
