// Shows whatever the URL says.

const VIEWS = {
  overview: { show: showOverview },
  questions: { show: showQuestions, onKey: questionsKey, hasFilters: true },
  grid: { show: showGrid, hasFilters: true },
  review: { show: showReview, onKey: reviewKey },
};

const viewOf = (state) => (Object.hasOwn(VIEWS, state.view) ? state.view : "overview");

function showOverview(run) {
  for (const part of document.querySelectorAll("[data-run]")) part.hidden = part.dataset.run !== run.name;
  for (const name of document.querySelectorAll("[data-name]")) {
    name.parentNode.classList.toggle("current", report.runs.length > 1 && name.dataset.name === run.name);
  }
}

/** Where each view was left, so that going back returns to the same line. */
const scrolled = { place: null, positions: new Map() };

function render() {
  const state = readState();
  scrolled.positions.set(scrolled.place, scrollY);
  const [view, run] = [viewOf(state), currentRun(state)];
  for (const name of Object.keys(VIEWS)) byId(name).hidden = name !== view;
  byId("filters").hidden = !VIEWS[view].hasFilters;
  document.body.className = view;
  document.title = `${run.name} · nlsql report`;
  byId("run").selectedIndex = report.runs.indexOf(run);
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.href = href({ view: tab.dataset.view, question: "", rank: "", pair: "" });
    tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  }
  VIEWS[view].show(run, state);
  const place = JSON.stringify([view, run.name, state.question, state.pair]);
  if (scrolled.place && scrolled.place !== place) scrollTo(0, scrolled.positions.get(place) ?? 0);
  scrolled.place = place;
}

function setUpTheme() {
  const themes = ["auto", "light", "dark"];
  const apply = (theme) => {
    document.documentElement.dataset.theme = theme;
    byId("theme").textContent = `◐ ${theme}`;
    byId("theme").ariaLabel = `Theme: ${theme}`;
  };
  apply(storage.get("theme") ?? "auto");
  byId("theme").addEventListener("click", () => {
    storage.set("theme", themes[(themes.indexOf(document.documentElement.dataset.theme) + 1) % themes.length]);
    apply(storage.get("theme"));
  });
}

/** Paper cannot be clicked open, or scrolled for more. */
function setUpPrinting() {
  addEventListener("beforeprint", () => {
    const more = document.querySelector("#grid:not([hidden]) .more");
    while (more && !more.hidden) more.click();
    const closed = document.querySelectorAll("#overview details:not([open])");
    for (const details of closed) details.open = true;
    addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
  });
}

async function start() {
  history.scrollRestoration = "manual";
  setUpTheme();
  setUpPrinting();
  await loadReport();
  fill(byId("run"), report.runs.map((run) => el("option", run.name)));
  byId("run").addEventListener("input", ({ target }) =>
    go({ run: report.runs[target.selectedIndex].name, change: "", rank: "", pair: "" }),
  );
  setUpFilters();
  setUpMaps();
  setUpReview();
  addEventListener("hashchange", render);
  addEventListener("keydown", (event) => {
    const key = shortcut(event);
    if (key) VIEWS[viewOf(readState())].onKey?.(key, event);
  });
  render();
  for (const node of document.querySelectorAll(".scripted")) node.hidden = false;
}

start().catch((error) => {
  fill(byId("failure"), "The questions cannot be shown: the file is damaged, or this browser is too old.").hidden = false;
  throw error;
});
