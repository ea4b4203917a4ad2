// One class of locks at a time: its holding, waiting and spinning stacks.
/* global NO_WAITS, code, contendedLocks, duration, el, empty, estimateText, foldable, framesOf, heading, largest,
   lockCard, meter, pagedList, percent, profile, route, rowsOfLock, shares, stackView, sum, thinFlag */
/* exported locksView, lockPicker */

function lockPicker(chosen, ...firstOptions) {
  return el("select", {id: "lock", "aria-label": "Lock", change: event => route.change({lock: event.target.value})},
    firstOptions,
    contendedLocks.map(lock => el("option", {value: lock.lockId, selected: lock === chosen ? "" : null},
      `${lock.lock} (${duration(Math.max(lock.wait.seconds, lock.blame.seconds))})`)));
}

function stacksOf(lock, metric, title) {
  const rows = largest(rowsOfLock("stacks", lock), metric);
  const whole = lock[metric].seconds;
  const leftOut = whole - sum(rows, row => row[metric].seconds);
  const list = el("div");
  const more = pagedList(metric, list, rows, 5, (row, index) => {
    const frames = framesOf(row);
    const own = frames[row.ownDepth] || frames[0];
    return foldable("details.card", `${metric}-${index}`, index === 0,
      [el("b", percent(row[metric].seconds, whole)), " ", el("span.code", own.name), " ",
        el("span.place", own.place), " ", thinFlag(row[metric]), meter(metric, row[metric].seconds, whole)],
      el("p.faint", estimateText(row[metric])),
      stackView(row));
  });
  return el("section", {id: `stacks-${metric}`},
    el("div.title", el("h2", title), whole > 0 &&
      el("a.figure", {href: route.link({view: "flame", metric, lock: lock.lockId})}, "Flame graph")),
    whole > 0 ? [list, more] : el("p.faint", "None was seen."),
    profile.tables.stacks.leftOut > 0 && leftOut > whole / 1000 &&
      el("p.faint", `Small stacks worth ${duration(leftOut)} are left out of this page.`));
}

function instancesOf(lock) {
  const metric = lock.wait.seconds > 0 ? "wait" : "blame";
  return el("section", {id: "instances"},
    el("div.title", el("h2", "Instances"),
      el("a.figure", {href: route.link({view: "tables", by: "instances", find: lock.lock})}, "Table")),
    el("div.card", shares(rowsOfLock("instances", lock), metric, lock[metric].seconds, 4,
      row => ({name: [code(row.instance), " ", el("span.place", row.address)]}))));
}

function locksView(choices) {
  const top = heading("Locks", "The code that held each lock while others waited, and the code that waited.");
  const lock = contendedLocks.find(each => each.lockId === choices.lock) || contendedLocks[0];
  if (!lock)
    return [top, empty(NO_WAITS)];
  return [
    top,
    el("div.controls", lockPicker(lock)),
    lockCard(lock, 3),
    lock.instances > 1 && instancesOf(lock),
    el("div.pair", stacksOf(lock, "blame", "Holding"),
      el("div", stacksOf(lock, "wait", "Waiting"), stacksOf(lock, "spin", "Spinning"))),
  ];
}
