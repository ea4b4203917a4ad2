/* global FILTERS, IS_SELECTIVE, code, comparisonView, el, fill, flameView, graphView, locksView, profile,
   route, summaryView, tablesView, timelineView, tip */

const VIEWS = new Map([
  ["summary", ["Summary", summaryView]],
  ["locks", ["Locks", locksView]],
  ["tables", ["Tables", tablesView]],
  ["flame", ["Flame graph", flameView]],
  ["timeline", ["Timeline", timelineView]],
  ["graph", ["Wait graph", graphView]],
]);
if (profile.comparison)
  VIEWS.set("comparison", ["Comparison", comparisonView]);

function filterBanner() {
  const isWider = IS_SELECTIVE && profile.findings.length + profile.inversionCount > 0;
  return FILTERS.length > 0 && el("p.card.filter", {id: "filters"}, el("span",
    el("b", "Filtered report: "), code(FILTERS.join(" ")), ". Figures cover only what matches.",
    isWider && " Hangs, stalls and inversions may involve other threads and locks."));
}

function showView() {
  const choices = route.read();
  const name = VIEWS.has(choices.view) ? choices.view : profile.comparison ? "comparison" : "summary";
  const main = document.getElementById("view");
  const focused = document.activeElement.id;
  tip.hide();
  fill(document.getElementById("views"), [...VIEWS].map(([view, [title]]) => el("a", {
    id: `view-${view}`, href: route.link({view}), "aria-current": view === name ? "page" : null,
  }, title)));
  fill(main, filterBanner(), VIEWS.get(name)[1](choices));
  // The browser itself scrolls back to where a reader was before.
  if (!route.recall("visited", false) && main.dataset.view !== name)
    scrollTo(0, 0);
  route.remember("visited", true);
  main.dataset.view = name;
  // The control that made the change has been replaced by its like.
  const again = focused && document.getElementById(focused);
  if (again)
    again.focus({preventScroll: true});
}

function onShortcut(event) {
  if (event.key === "Escape")
    tip.hide();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select"))
    return;
  const view = [...VIEWS.keys()][Number(event.key) - 1];
  const search = document.getElementById("search");
  const entry = document.querySelector("[data-entry]");
  if (view) {
    route.go({view});
  } else if (entry && event.key.startsWith("Arrow") && !event.defaultPrevented) {
    event.preventDefault();
    entry.focus();
  } else if (event.key === "/" && search) {
    event.preventDefault();
    search.focus();
  }
}

// A browser may refuse a local file its storage. The choice then lasts until a reload.
function withStorage(use) {
  try {
    use(sessionStorage);
  } catch (error) {
    if (!(error instanceof DOMException))
      throw error;
  }
}

function switchTheme() {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
  withStorage(storage => storage.setItem("lockwatch-theme", root.dataset.theme));
}

withStorage(storage => {
  if (storage.getItem("lockwatch-theme"))
    document.documentElement.dataset.theme = storage.getItem("lockwatch-theme");
});
document.getElementById("target").textContent = profile.processes[0] || "";
document.title = [profile.processes[0], `lockwatch report${FILTERS.length ? " (filtered)" : ""}`]
  .filter(part => part).join(" – ");
document.getElementById("theme").addEventListener("click", switchTheme);
addEventListener("keydown", onShortcut);
addEventListener("popstate", showView);
showView();
