// The verdict: what a reader needs if they read nothing else.
/* global CANNOT_TELL, METRICS, contendedLocks, count, duration, el, estimateText, largest, lockLink, meter,
   percent, profile, route, rowsOfLock, stackView, thinFlag, threadLabel */
/* exported summaryView, lockCard */

const hangs = profile.findings.filter(finding => finding.kind !== "stall");

function codePlace(row) {
  return [el("span.code", row.func), row.line !== row.func && [" ", el("span.place", row.line)]];
}

function culprits(rows, metric, whole, most) {
  const ranked = largest(rows, metric);
  const limit = ranked.length === most + 1 ? most + 1 : most;
  return el("ol.culprits",
    ranked.slice(0, limit).map(row => el("li", {title: estimateText(row[metric])},
      el("span.share", percent(row[metric].seconds, whole)),
      el("span.what", codePlace(row), " ", thinFlag(row[metric]), meter(metric, row[metric].seconds, whole)),
      el("span.time", duration(row[metric].seconds)))),
    ranked.length > limit && el("li.faint", `and ${count(ranked.length - limit, "more line")}`),
    !ranked.length && el("li.faint", "Not in this report."));
}

function lockCard(lock) {
  const lines = rowsOfLock("lockLines", lock);
  const facts = [
    `Wait ${estimateText(lock.wait)}`,
    count(lock.waits, "observed wait"),
    lock.spin.seconds > 0 && `${percent(lock.spin.seconds, lock.wait.seconds)} spinning`,
  ];
  return el("article.card.lock",
    el("div.title", el("h3", lockLink(lock)), el("span.tag", lock.kind), thinFlag(lock.wait),
      el("span.figure", el("b", percent(lock.wait.seconds, profile.totals.wait)), " of all wait")),
    el("p.faint", facts.filter(fact => fact).join(" · ")),
    el("div.pair",
      el("div", el("h4", "Held by"), culprits(lines, "blame", lock.blame.seconds, 4)),
      el("div", el("h4", "Waited for in"), culprits(lines, "wait", lock.wait.seconds, 4))));
}

function headline() {
  const [lock] = contendedLocks;
  if (hangs.length)
    return [`The program hung: ${hangs[0].kind}.`, `First seen ${duration(hangs[0].at)} into the recording.`];
  if (profile.doubt)
    return [`${CANNOT_TELL}.`, `${profile.doubt[0].toUpperCase()}${profile.doubt.slice(1)}.`];
  if (!lock && profile.findings.length)
    return ["The program stalled.", profile.findings[0].summary];
  if (!lock && profile.undecided)
    return ["Cannot tell whether there is a hang.",
      `${profile.undecided[0].toUpperCase()}${profile.undecided.slice(1)}.`];
  if (!lock) {
    return ["No lock contention was seen.",
      `No thread was waiting for a lock in ${count(profile.samples, "sample")}. ` +
      "Short waits can fall between samples."];
  }
  const [holder] = largest(rowsOfLock("lockLines", lock), "blame");
  const share = holder && percent(holder.blame.seconds, lock.blame.seconds);
  const isKnown = holder && !/^\((unknown holder|no stack)/.test(holder.func);
  return [
    ["Threads waited ", duration(lock.wait.seconds), " for ", el("span.code", lock.lock), "."],
    isKnown ? [`For ${share} of that time it was held by `, codePlace(holder), "."]
      : holder && `For ${share} of that time, the code that held it is not known.`,
  ];
}

function recorded() {
  const {processes, time} = profile;
  const start = new Date(time * 1000);
  return [
    processes.slice(0, 3).join(", ") + (processes.length > 3 ? ` and ${processes.length - 3} more` : ""),
    profile.sources > 1 && count(profile.sources, "recording"),
    duration(profile.duration), count(profile.samples, "sample"), count(profile.threads, "thread"),
    profile.sampler && `sampler ${profile.sampler}`,
    time > 0 && start.toJSON() && `${start.toJSON().slice(0, 19).replace("T", " ")} UTC`,
  ].filter(fact => fact).join(" · ");
}

function totals() {
  return el("div.totals", profile.metrics.filter(metric => metric !== "blame").map(metric =>
    el(`a.card.${metric}`, {href: route.link({view: "flame", metric})},
      el("h4", METRICS[metric].title), el("b", duration(profile.totals[metric])),
      el("span.faint", METRICS[metric].means))));
}

function findingCard({kind, summary, at, next}) {
  return el(`article.card.${kind === "stall" ? "caution" : "alarm"}`,
    el("div.title", el("h3", kind), el("span.figure", `first seen at ${duration(at)}`)),
    el("p", summary), next && el("p.faint", `Next: ${next}.`));
}

function inversionCard(orders) {
  const code = name => el("span.code", name);
  return el("article.card.caution.inversion",
    el("h3", code(orders[0].held), " and ", code(orders[0].wanted), " are taken in both orders"),
    el("div.pair", orders.map(order => el("div",
      el("p", threadLabel(order), " held ", code(order.held), " and waited for ", code(order.wanted),
        el("span.faint", ` (${count(order.samples, "sample")})`)),
      stackView(order)))));
}

function section(title, items, limit, render, total = items.length) {
  const rest = items.slice(limit);
  return items.length > 0 && el("section", el("h2", title), items.slice(0, limit).map(render),
    rest.length > 0 && el("details", el("summary", `${rest.length} more`), rest.map(render)),
    total > items.length && el("p.faint", `${total - items.length} more are left out of this page.`));
}

function summaryView() {
  const [verdict, reason] = headline();
  const stalls = profile.findings.filter(finding => !hangs.includes(finding));
  const quiet = stalls.length || profile.undecided ? "caution" : "fine";
  const tone = hangs.length ? "alarm" : profile.doubt ? "caution" : contendedLocks.length ? "wait" : quiet;
  return [
    el(`div.verdict.${tone}`, el("h1", verdict), el("p.lead", reason), el("p.faint", recorded())),
    !profile.doubt && profile.samples < profile.enoughSamples && el("p.card.caution",
      `With only ${count(profile.samples, "sample")}, these figures say little. Record for longer.`),
    section("Hangs", hangs, 3, findingCard),
    totals(),
    section("Lock-order inversions, which can deadlock", profile.inversions, 1, inversionCard,
      profile.inversionCount),
    section("Worst locks", contendedLocks.slice(0, 4), 4, lockCard),
    contendedLocks.length > 4 && el("p", el("a", {href: route.link({view: "tables"})}, "All locks")),
    profile.totals.idleness > 0 && el("section", el("h2", "At work while other threads were idle"),
      el("div.card", culprits(profile.tables.lines.rows, "idleness", profile.totals.idleness, 5))),
    section("Stalls", stalls, 3, findingCard),
    section("Warnings", profile.warnings, 5, warning => el("p.card.caution", warning)),
  ];
}
