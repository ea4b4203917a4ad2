// Lists of who has which share of a metric: for a lock, the OpenMP regions and the blocked threads.
/* global FILTERS, code, count, duration, el, estimateText, foldable, largest, lockLink, meter, percent, profile,
   rowsOfLock, stackView, sum, thinFlag */
/* exported callee, codePlace, shares, sectionsOf, runningIn, lockCard, regionsCard, blockedCard */

function placed(name, line) {
  return [code(name), line && line !== name && [" ", el("span.place", line)]];
}

function callee(row) {
  return row.callee && [", in ", code(row.callee)];
}

function codePlace(row) {
  return [placed(row.func, row.line), callee(row)];
}

function sectionPlace(row) {
  return placed(row.section, row.sectionLine);
}

// "bank.c:41 › audit bank.c:12, in sin"
function placeWithin(row) {
  if (row.isInSection)
    return codePlace(row);
  return [row.sectionLine && [el("span.place", row.sectionLine), " › "], codePlace(row)];
}

// The largest rows. describe() gives a row's name, and what goes beneath it.
function shares(rows, metric, whole, most, describe) {
  const ranked = largest(rows, metric);
  const limit = ranked.length === most + 1 ? most + 1 : most;
  return el("ol.culprits",
    ranked.slice(0, limit).map((row, index) => {
      const {name, beneath} = describe(row, index);
      return el("li", {title: estimateText(row[metric])},
        el("span.share", percent(row[metric].seconds, whole)),
        el("div.what", name, " ", thinFlag(row[metric]), meter(metric, row[metric].seconds, whole), beneath),
        el("span.time", duration(row[metric].seconds)));
    }),
    ranked.length > limit && el("li.faint", `and ${ranked.length - limit} more`),
    !ranked.length && el("li.faint",
      profile.threadFilter.length ? "None of the chosen threads." : "Not in this report."));
}

function parts(rows, metric, most, describe) {
  return el("ol.parts", rows.slice(0, most).map(row => el("li", {title: estimateText(row[metric])},
    el("span", describe(row)), el("span.time", duration(row[metric].seconds)))));
}

function sectionsOf(lock) {
  return largest(rowsOfLock("sections", lock), "blame");
}

function runningIn(section) {
  return largest(rowsOfLock("held", section).filter(row => row.section === section.section), "blame");
}

function describeSection(section, most) {
  const within = runningIn(section);
  if (within.length === 1 && within[0].isInSection)
    return {name: codePlace(within[0])};
  return {name: code(section.section), beneath: parts(within, "blame", most, placeWithin)};
}

// With a larger scale it lists more.
function lockCard(lock, scale) {
  // A filter by thread can leave a lock with blame and no wait.
  const metric = lock.wait.seconds > 0 ? "wait" : "blame";
  const facts = [
    lock.instances > 1 && lock.hottestShare !== null &&
      `${count(lock.instances, "instance")}, the hottest has ${percent(lock.hottestShare, 1)}`,
    `${metric === "wait" ? "Wait" : "Blame"} ${estimateText(lock[metric])}`,
    lock.waits > 0 && count(lock.waits, "observed wait"),
    lock.spin.seconds > 0 && `${percent(lock.spin.seconds, lock.wait.seconds)} spinning`,
  ];
  return el("article.card.lock",
    el("div.title", el("h3", lockLink(lock)), el("span.tag", lock.kind), thinFlag(lock[metric]),
      el("span.figure", el("b", percent(lock[metric].seconds, profile.totals[metric])),
        FILTERS.length ? ` of the ${metric} that matches` : ` of all ${metric}`)),
    el("p.faint", facts.filter(fact => fact).join(" · ")),
    lock.unheldNote && el("p", lock.unheldNote),
    el("div.pair",
      el("div.held", el("h4", "Held in, and what ran meanwhile"),
        shares(sectionsOf(lock), "blame", lock.blame.seconds, 4 * scale, row => describeSection(row, 2 * scale))),
      el("div", el("h4", "Waited for in"),
        shares(rowsOfLock("waited", lock), "wait", lock.wait.seconds, 4 * scale, row => ({name: sectionPlace(row)})))));
}

function regionsCard() {
  const regions = profile.tables.regions.rows.filter(row => row.region);
  const whole = sum(regions, row => row.blocked.seconds);
  return whole > 0 && el("div.card", {id: "regions"}, shares(regions, "blocked", whole, 8, region => ({
    name: [code(region.region), " ", el("span.tag", `imbalance ${percent(region.imbalance, 1)}`)],
    beneath: parts(largest(profile.tables.late.rows.filter(row => row.region === region.region), "idleness"),
      "idleness", 2, codePlace),
  })));
}

// By call site. Regions have a card of their own.
function blockedCard(blockage) {
  const sites = profile.tables.blocked.rows.filter(row =>
    row.blockage === blockage && !(blockage === "held-up" && row.region));
  const whole = sum(sites, row => row.blocked.seconds);
  return whole > 0 && el("div.card", {id: blockage}, shares(sites, "blocked", whole, 5, (site, index) => ({
    name: [sectionPlace(site), " ", el("span.tag", site.lock.startsWith(site.kind) ? site.kind : site.lock)],
    beneath: foldable("details", `${blockage}-${index}`, false, "Stack", stackView(site)),
  })));
}
