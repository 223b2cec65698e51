// Fetches the page again now and then, and swaps in each block of it that has changed.
const EVERY = 30_000;
const PATIENCE = 15_000;
const clock = () => new Date().toLocaleTimeString([], { timeStyle: "short" });
let checked = clock();

async function refresh() {
  if (document.hidden) return;
  const state = document.querySelector("#state");
  const request = new AbortController();
  const timer = setTimeout(() => request.abort(), PATIENCE);
  try {
    const response = await fetch(location.href, { signal: request.signal });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    await loadPlotly(fresh);
    document.querySelectorAll("[data-stamp]").forEach((block) => swap(block, fresh.getElementById(block.id)));
    drawCharts();
    checked = clock();
    state.textContent = `Checked ${checked}`;
    state.className = "";
  } catch {
    state.textContent = `Server not answering since ${checked}`;
    state.className = "lost";
  } finally {
    clearTimeout(timer);
  }
}

function swap(block, fresh) {
  const inUse = block.dataset.edited || block.querySelector("form:focus-within");
  if (inUse || fresh.dataset.stamp === block.dataset.stamp) return;
  block.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  block.replaceWith(fresh);
}

// For a page that has its first chart. Reloading instead would wipe the form.
async function loadPlotly(fresh) {
  const src = fresh.querySelector("script[src*=plotly]")?.getAttribute("src");
  if (!src || window.Plotly) return;
  await new Promise((onload, onerror) =>
    document.body.append(Object.assign(document.createElement("script"), { src, onload, onerror })),
  );
}

setInterval(refresh, EVERY);
document.addEventListener("visibilitychange", refresh);
document.addEventListener("input", ({ target }) => (target.closest("[data-stamp]").dataset.edited = "yes"));
// After Back, a browser would show what was last typed above the rows of the earlier address.
addEventListener("pageshow", ({ persisted }) => persisted && document.querySelector("form")?.reset());
