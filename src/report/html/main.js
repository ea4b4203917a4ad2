/* global el, fill, flameView, graphView, locksView, profile, route, summaryView, tablesView,
   timelineView, tip */

const VIEWS = new Map([
  ["summary", ["Summary", summaryView]],
  ["locks", ["Locks", locksView]],
  ["tables", ["Tables", tablesView]],
  ["flame", ["Flame graph", flameView]],
  ["timeline", ["Timeline", timelineView]],
  ["graph", ["Wait graph", graphView]],
]);

function showView() {
  const choices = route.read();
  const name = VIEWS.has(choices.view) ? choices.view : "summary";
  const main = document.getElementById("view");
  const focused = document.activeElement.id;
  tip.hide();
  fill(document.getElementById("views"), [...VIEWS].map(([view, [title]]) => el("a", {
    id: `view-${view}`, href: route.link({view}), "aria-current": view === name ? "page" : null,
  }, title)));
  fill(main, VIEWS.get(name)[1](choices));
  if (main.dataset.view !== name)
    scrollTo(0, 0);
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
  if (view) {
    location.hash = route.link({view});
  } else if (event.key === "/" && search) {
    event.preventDefault();
    search.focus();
  }
}

function switchTheme() {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
}

document.getElementById("target").textContent = profile.processes[0] || "";
document.title = [profile.processes[0], "lockwatch report"].filter(part => part).join(" – ");
document.getElementById("theme").addEventListener("click", switchTheme);
addEventListener("keydown", onShortcut);
addEventListener("hashchange", showView);
showView();
