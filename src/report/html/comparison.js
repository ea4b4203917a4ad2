// What changed since the base, and whether sampling error could explain it.
/* global CANNOT_TELL, METRICS, contendedIds, count, duration, el, lockLink, meter, metricChoice,
   pagedList, profile, recorded */
/* exported comparisonView */

const TONES = {less: "fine", more: "caution", "within-error": "neutral", unknown: "caution"};

// More work is neither good nor bad.
function toneOf({change}, metric) {
  return metric === "work" ? "neutral" : TONES[change];
}

function signed(seconds) {
  return `${seconds < 0 ? "−" : "+"}${duration(Math.abs(seconds))}`;
}

function changeTable(title, name, column, metric) {
  const {rows: all, leftOut} = profile.comparison.tables[name];
  const size = ({[metric]: {base, now}}) => Math.abs(now - base);
  const rows = all.filter(row => row[metric]).sort((a, b) => size(b) - size(a));
  const whole = Math.max(...rows.map(({[metric]: {base, now}}) => Math.max(base, now)));
  const named = (now, was) => el("td.code", now, was && el("div.faint", `was ${was}`));
  const time = seconds => el("td.number", seconds ? duration(seconds) : "–", meter(metric, seconds, whole));
  const body = el("tbody");
  const more = pagedList(name, body, rows, 10, row => {
    const {words, base, now, low, high} = row[metric];
    return el("tr",
      named(contendedIds.has(row.lockId) ? lockLink(row) : row.lock || "(no lock)", row.lockWas),
      column && named(row.name, row.nameWas),
      el("td", el(`span.tag.change.${toneOf(row[metric], metric)}`, words)),
      time(base), time(now), el("td.number", signed(now - base)),
      el("td.number.faint", low === null ? "unknown" : `${signed(low)} to ${signed(high)}`));
  });
  const header = (selector, titles) => titles.map(text => text && el(selector, {scope: "col"}, text));
  return rows.length > 0 && el("section.changes", {id: `changes-${name}`}, el("h2", title),
    el("div.card.scroll", el("table",
      el("thead", el("tr", header("th", ["Lock", column, "Verdict"]),
        header("th.number", ["Base", "Now", "Change", "95% interval"]))), body)),
    more,
    leftOut > 0 && el("p.faint", `This page leaves out ${count(leftOut, "smaller row")}; --format csv has them all.`));
}

// A run that hung or that hid its waits can look like a gain.
function misgivings(title, {doubt, undecided, findings}) {
  const card = (tone, ...words) => el(`p.card.${tone}`, el("b", `${title}: `), words);
  return [
    doubt ? card("caution", `${CANNOT_TELL}: ${doubt}.`)
      : undecided && card("caution", `Cannot tell whether there is a hang: ${undecided}.`),
    [...findings].sort((a, b) => b.isHang - a.isHang).slice(0, 2).map(({isHang, kind, at, summary}) =>
      card(isHang ? "alarm" : "caution", `${kind} at ${duration(at)}. `, summary)),
  ];
}

function comparisonView(choices) {
  const {base, scale, totals} = profile.comparison;
  const metric = profile.metrics.includes(choices.metric) ? choices.metric : profile.first;
  // A wait that has only moved from a lock to a condition variable is no gain.
  const hasMoved = metric === "wait" && totals.blocked.change === "more";
  const hangs = profile.findings.some(finding => finding.isHang);
  return [
    el(`div.verdict.${hangs ? "alarm" : hasMoved ? "caution" : toneOf(totals[metric], metric)}`,
      el("h1", totals[metric].words), hasMoved && el("p.lead", totals.blocked.words),
      el("p.faint", el("b", "Base: "), recorded(base)), el("p.faint", el("b", "Now: "), recorded(profile))),
    misgivings("Now", profile), misgivings("Base", base),
    profile.warnings.slice(0, 5).map(warning => el("p.card.caution", warning)),
    el("div.controls", metricChoice(metric), el("span.faint", METRICS[metric].means)),
    changeTable("By lock", "locks", null, metric),
    changeTable(metric === "wait" ? "Waited for in" : "By function", "functions", "Function", metric),
    (metric === "wait" || metric === "blame") && changeTable("Held in (blame)", "sections", "Section", "blame"),
    el("p.faint", `The base's times are multiplied by ${Number(scale).toPrecision(3)}, for the same duration. `,
      "“Within error” means that sampling error could explain the difference. “Was” gives a likely counterpart ",
      "in the base, not a proven one. The other views show only the newer run."),
  ];
}
