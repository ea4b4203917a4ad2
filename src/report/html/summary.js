// The verdict: what a reader needs if they read nothing else.
/* global CANNOT_TELL, FILTERS, IS_SELECTIVE, METRICS, NO_WAITS, TIME_RANGE, code, contendedLocks, count, duration,
   el, estimateText, findingCard, foldable, inversionCard, largest, lockLink, meter, percent, profile, route,
   rowsOfLock, sentence, thinFlag */
/* exported summaryView, lockCard */

const hangs = profile.findings.filter(finding => finding.isHang);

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
    !ranked.length && el("li.faint",
      profile.threadFilter.length ? "None of the chosen threads." : "Not in this report."));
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
      el("span.figure", el("b", percent(lock.wait.seconds, profile.totals.wait)),
        FILTERS.length ? " of the wait that matches" : " of all wait")),
    el("p.faint", facts.filter(fact => fact).join(" · ")),
    el("div.pair",
      el("div", el("h4", "Held by"), culprits(lines, "blame", lock.blame.seconds, 4)),
      el("div", el("h4", "Waited for in"), culprits(lines, "wait", lock.wait.seconds, 4))));
}

function lockHeadline(lock) {
  const [holder] = largest(rowsOfLock("lockLines", lock), "blame");
  const share = holder && percent(holder.blame.seconds, lock.blame.seconds);
  const isKnown = holder && !/^\((unknown holder|no stack)/.test(holder.func);
  const where = isKnown ? [`For ${share} of that time it was held by `, codePlace(holder), "."]
    : holder && `For ${share} of that time, the code that held it is not known.`;
  const waited = (who, {seconds}, more = "") =>
    [`${who} waited ${duration(seconds)} for `, code(lock.lock), `${more}${TIME_RANGE}.`];
  if (!profile.threadFilter.length)
    return [waited("Threads", lock.wait), where];
  // The chosen threads' wait and their blame are different stretches of time.
  if (lock.blame.seconds > lock.wait.seconds)
    return [waited("Threads", lock.blame, " while the chosen threads held it"), where];
  return [waited("The chosen threads", lock.wait), "To see all who held it, report without --thread."];
}

// The tone, the verdict and its reason.
function headline() {
  const [lock] = contendedLocks;
  if (hangs.length)
    return ["alarm", `The program hung: ${hangs[0].kind}.`, `First seen ${duration(hangs[0].at)} into the recording.`];
  if (profile.doubt)
    return ["caution", `${CANNOT_TELL}.`, sentence(profile.doubt)];
  if (lock)
    return ["wait", ...lockHeadline(lock)];
  if (IS_SELECTIVE) {
    return ["caution", NO_WAITS, profile.threads ? "That says nothing of the rest of the program."
      : "No thread in the recording has such a name or id."];
  }
  if (profile.findings.length)
    return ["caution", "The program stalled.", profile.findings[0].summary];
  if (profile.undecided)
    return ["caution", "Cannot tell whether there is a hang.", sentence(profile.undecided)];
  return [FILTERS.length ? "caution" : "fine", `No lock contention was seen${TIME_RANGE}.`,
    `No thread was waiting for a lock in ${count(profile.samples, "sample")}. Short waits can fall between samples.`];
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

function section(title, items, limit, render, total = items.length) {
  const cards = items.map(render), rest = cards.slice(limit);
  return items.length > 0 && el("section", el("h2", title), cards.slice(0, limit),
    rest.length > 0 && foldable("details", title, false, `${rest.length} more`, rest),
    total > items.length && el("p.faint", `${total - items.length} more are left out of this page.`));
}

function summaryView() {
  const [tone, verdict, reason] = headline();
  const stalls = profile.findings.filter(finding => !finding.isHang);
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
