// The verdict: what a reader needs if they read nothing else.
/* global CANNOT_TELL, FILTERS, IS_SELECTIVE, METRICS, NO_WAITS, TIME_RANGE, blockedCard, callee, code,
   codePlace, contendedLocks, count, duration, el, findingCard, foldable, inversionCard, lockCard, percent, profile,
   regionsCard, route, runningIn, sectionsOf, sentence, shares */
/* exported summaryView, recorded */

const hangs = profile.findings.filter(finding => finding.isHang);

function holderSentence(lock) {
  const [section] = sectionsOf(lock);
  if (!section)
    return null;
  const share = `For ${percent(section.blame.seconds, lock.blame.seconds)} of that time`;
  const [place] = runningIn(section);
  if (!place || /^\((unknown holder|no stack)/.test(section.section))
    return `${share}, the code that held it is not known.`;
  const isMost = place.blame.seconds > section.blame.seconds / 2;
  const where = place.isInSection ? place.sectionLine && [code(place.sectionLine), callee(place)] : codePlace(place);
  return [`${share} it was held in `, code(section.section), isMost && where && [", mostly at ", where], "."];
}

function lockHeadline(lock) {
  const waited = (who, {seconds}, more = "") =>
    [`${who} waited ${duration(seconds)} for `, code(lock.lock), `${more}${TIME_RANGE}.`];
  if (!profile.threadFilter.length)
    return [waited("Threads", lock.wait), holderSentence(lock), profile.headline.text];
  // The chosen threads' wait and their blame are different stretches of time.
  if (lock.blame.seconds > lock.wait.seconds)
    return [waited("Threads", lock.blame, " while the chosen threads held it"), holderSentence(lock)];
  return [waited("The chosen threads", lock.wait), "To see all who held it, report without --thread."];
}

// The tone, the verdict and its reasons.
function headline() {
  const {kind, text} = profile.headline;
  const who = profile.threadFilter.length ? "The chosen threads" : "Threads";
  if (hangs.length)
    return ["alarm", `The program hung: ${hangs[0].kind}.`, `First seen ${duration(hangs[0].at)} into the recording.`];
  if (kind === "cannot-tell")
    return ["caution", `${CANNOT_TELL}.`, sentence(profile.doubt)];
  if (kind === "contention" && contendedLocks.length)
    return ["wait", ...lockHeadline(contendedLocks[0])];
  if (kind === "blocked")
    return ["blocked", `${who} were held up by waits that are not for locks.`, text];
  if (kind === "unclassified")
    return ["caution", `${who} waited, and lockwatch cannot tell for what.`, text];
  if (IS_SELECTIVE) {
    return ["caution", NO_WAITS, !profile.threads ? "No thread in the recording has such a name or id."
      : kind === "idle" ? text : "That says nothing of the rest of the program."];
  }
  if (profile.findings.length)
    return ["caution", "The program stalled.", profile.findings[0].summary];
  if (profile.undecided)
    return ["caution", "Cannot tell whether there is a hang.", sentence(profile.undecided), text];
  if (kind !== "clear")
    return ["idleness", `Threads sat idle${TIME_RANGE}.`, text];
  return [FILTERS.length ? "caution" : "fine", `No lock contention was seen${TIME_RANGE}.`,
    `No thread was waiting for a lock in ${count(profile.samples, "sample")}. Short waits can fall between samples.`];
}

function recorded({processes, time, sources, duration: seconds, samples, threads, sampler}) {
  const start = new Date(time * 1000);
  return [
    processes.slice(0, 3).join(", ") + (processes.length > 3 ? ` and ${processes.length - 3} more` : ""),
    sources > 1 && count(sources, "recording"),
    duration(seconds), count(samples, "sample"), count(threads, "thread"), sampler && `sampler ${sampler}`,
    time > 0 && start.toJSON() && `${start.toJSON().slice(0, 19).replace("T", " ")} UTC`,
  ].filter(fact => fact).join(" · ");
}

function totals() {
  // Blame adds up to wait, unless only some threads count.
  const metrics = profile.metrics.filter(metric => metric !== "blame" || profile.threadFilter.length);
  const {idle} = profile.headline;
  return el("div.totals", metrics.map(metric =>
    el(`a.card.${metric}`, {href: route.link({view: "flame", metric})},
      el("h4", METRICS[metric].title), el("b", duration(profile.totals[metric])),
      el("span.faint", METRICS[metric].means,
        metric === "blocked" && idle > 0 && ` Idle pools and timers have ${duration(idle)} of it.`))));
}

function section(title, items, limit, render, total = items.length) {
  const cards = items.map(render), rest = cards.slice(limit);
  return items.length > 0 && el("section", el("h2", title), cards.slice(0, limit),
    rest.length > 0 && foldable("details", title, false, `${rest.length} more`, rest),
    total > items.length && el("p.faint", `${total - items.length} more are left out of this page.`));
}

function titled(title, card) {
  return card && el("section", el("h2", title), card);
}

function summaryView() {
  const [tone, verdict, reason, more] = headline();
  const {kind, notable, hasSerial, "held-up": heldUp} = profile.headline;
  const stalls = profile.findings.filter(finding => !finding.isHang);
  const asked = metric => profile.first === metric;
  const locks = [
    section("Worst locks", contendedLocks.slice(0, 4), 4, lock => lockCard(lock, 1)),
    contendedLocks.length > 4 && el("p", el("a", {href: route.link({view: "tables"})}, "All locks")),
  ];
  const blocked = [
    titled("OpenMP regions: the wait at their barriers, and what ran meanwhile", regionsCard()),
    (heldUp > notable || asked("blocked")) &&
      titled("Blocked until another thread or rank acts", blockedCard("held-up")),
  ];
  const caution = text => el("p.card.caution", text);
  const doubt = profile.doubt || profile.undecided;
  return [
    el(`div.verdict.${tone}`, el("h1", verdict), el("p.lead", reason), more && el("p", more),
      el("p.faint", recorded(profile))),
    doubt && sentence(doubt) !== reason &&
      caution(`${profile.doubt ? "Waits may have gone unseen" : "Cannot tell whether there is a hang"}: ${doubt}.`),
    section("Hangs", hangs, 3, findingCard),
    totals(),
    !profile.doubt && profile.samples < profile.enoughSamples &&
      caution(`With only ${count(profile.samples, "sample")}, these figures say little. Record for longer.`),
    section("Lock-order inversions, which can deadlock", profile.inversions, 1, inversionCard,
      profile.inversionCount),
    kind === "blocked" || asked("blocked") ? [blocked, locks] : [locks, blocked],
    titled("Unclassified waits, for a lock that lockwatch does not know or for work", blockedCard("unclassified")),
    (hasSerial || (asked("idleness") && profile.totals.idleness > 0)) && titled("At work while other threads were idle",
      el("div.card", shares(profile.tables.serial.rows, "idleness", profile.totals.idleness, 5,
        row => ({name: codePlace(row)})))),
    (kind === "idle" || asked("blocked")) && titled("Idle pools, timers and other long waits", blockedCard("idle")),
    section("Stalls", stalls, 3, findingCard),
    section("Warnings", profile.warnings, 5, caution),
  ];
}
