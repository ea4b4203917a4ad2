// Pieces that several views use.
/* global METRICS, count, duration, el, fill, framesOf, interval, isThin, profile, route */
/* exported contendedLocks, rowsOfLock, code, lockLink, heading, empty, meter, thinFlag, estimateText,
   choice, metricChoice, chosenMetric, searchBox, matcher, narrowed, pagedList, foldable, stackView */

const contendedLocks = (() => {
  // A filter by thread can leave a lock with blame and no wait.
  const weight = row => Math.max(row.wait.seconds, row.blame.seconds);
  return profile.tables.locks.rows.filter(row => row.lockId && weight(row) > 0)
    .sort((a, b) => weight(b) - weight(a));
})();

function rowsOfLock(table, lock) {
  return profile.tables[table].rows.filter(row => row.lockId === lock.lockId);
}

function code(name) {
  return el("span.code", name);
}

function lockLink(row) {
  return el("a.code", {href: route.link({view: "locks", lock: row.lockId})}, row.lock);
}

function heading(title, explanation) {
  return [el("h1", title), el("p.lead", explanation)];
}

function empty(text) {
  return el("p.empty", text);
}

function meter(metric, part, whole) {
  const bar = el(`span.${metric}`);
  bar.style.width = `${Math.min(100, 100 * part / whole || 0)}%`;
  return el("span.meter", {"aria-hidden": true}, bar);
}

function thinFlag(estimate) {
  const title = `Fewer than ${profile.enoughSamples} samples: record for longer before you rely on it`;
  return isThin(estimate) && el("span.flag", {title}, "few samples");
}

function estimateText(estimate) {
  const range = estimate.low === null ? "" : `95% interval ${interval(estimate)}, `;
  return `${duration(estimate.seconds)} (${range}${count(estimate.samples, "sample")})`;
}

// A row of buttons, one of which is pressed. Options are pairs of a value and its label.
function choice(name, label, options, chosen) {
  return el("div.choice", {role: "group", "aria-label": label}, options.map(([value, title]) =>
    el("button", {
      id: `${name}-${value}`,
      "aria-pressed": value === chosen,
      click: () => route.change({[name]: value}),
    }, title)));
}

function chosenMetric(choices) {
  if (profile.metrics.includes(choices.metric))
    return choices.metric;
  const {kind} = profile.headline;
  const second = kind === "blocked" || kind === "unclassified" ? "blocked" : "work";
  return [profile.first, second, "blocked"].find(metric => profile.totals[metric] > 0) || profile.first;
}

function metricChoice(chosen) {
  return choice("metric", "Metric", profile.metrics.map(name => [name, METRICS[name].title]), chosen);
}

function searchBox(label, changed) {
  return el("input", {
    id: "search", type: "search", placeholder: `${label}  /`, "aria-label": label,
    value: route.read().find || "",
    input(event) {
      route.amend({find: event.target.value});
      changed();
    },
  });
}

// A test for text that holds every word in the box, in any case.
function matcher(box) {
  const words = box.value.toLowerCase().split(" ").filter(word => word);
  return text => words.every(word => text.toLowerCase().includes(word));
}

// Says that the view shows only a part. Its button drops the choices that are named.
function narrowed(names, ...words) {
  const drop = () => route.change(Object.fromEntries(names.map(name => [name, null])));
  return el("p.card.filter", {role: "status"}, el("span", el("b", "Filtered: "), words),
    el("button", {id: "show-all", click: drop}, "Show all"));
}

// Puts the first items in parent. Returns a button that adds more while there are any.
function pagedList(name, parent, items, pageSize, render) {
  let shown = 0;
  const button = el("button.more", {id: `more-${name}`, click() {
    showUpTo(shown + pageSize);
    route.remember(button.id, shown);
  }});
  function showUpTo(end) {
    items.slice(shown, end).forEach((item, i) => parent.append(render(item, shown + i)));
    shown = end;
    button.hidden = shown >= items.length;
    button.textContent = `Show more (${Math.max(items.length - shown, 0).toLocaleString("en")} left)`;
  }
  fill(parent);
  showUpTo(route.recall(button.id, pageSize));
  return button;
}

function foldable(selector, name, isOpen, title, ...children) {
  const details = el(selector, {open: route.recall(name, isOpen) ? "" : null},
    el("summary", {click: () => route.remember(name, !details.open)}, title), children);
  return details;
}

function stackView(row) {
  const frames = framesOf(row);
  const own = row.ownDepth >= 0 ? row.ownDepth : frames.findIndex(frame => !frame.runtime);
  return el("ol.stack", {tabindex: frames.length > 24 ? 0 : null}, frames.map((frame, depth) =>
    el(depth === own ? "li.own" : frame.runtime ? "li.runtime" : "li",
      el("span", frame.name), " ", el("span.place", frame.place),
      depth === row.sectionDepth && row.blame.seconds > 0 && [" ", el("span.tag", "section")])));
}
