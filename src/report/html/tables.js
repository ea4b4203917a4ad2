/* global METRICS, choice, chosenMetric, contendedLocks, count, duration, el, empty, estimateText,
   fill, heading, interval, isThin, lockLink, matcher, meter, narrowed, pagedList, percent, profile,
   route, searchBox, sum, thinFlag, threadLabel */
/* exported tablesView, contendedIds */

const contendedIds = new Set(contendedLocks.map(lock => lock.lockId));

const KEY_COLUMNS = {
  lock: {
    title: "Lock",
    text: row => row.lock || "(no lock)",
    cell: row => contendedIds.has(row.lockId) && lockLink(row),
  },
  kind: {title: "Kind", text: row => row.kind},
  thread: {title: "Thread", text: threadLabel},
  instance: {title: "Instance", text: row => row.instance},
  address: {title: "Address", text: row => row.address && (profile.processes.length > 1
    ? `${row.address} in ${row.pid}` : row.address)},
  section: {title: "Section", text: row => row.section},
  region: {title: "Region", text: row => row.region || "(no region)"},
  func: {title: "Function", text: row => row.func},
  line: {title: "Line", text: row => row.line},
  module: {title: "Module", text: row => row.module},
  process: {title: "Process", text: row => (row.pid ? `${row.process || "process"} (${row.pid})` : row.process)},
};

const GROUPINGS = new Map([
  ["locks", {title: "Lock", keys: ["lock", "kind"]}],
  ["instances", {title: "Instance", keys: ["lock", "instance", "address"]}],
  ["sections", {title: "Section", keys: ["lock", "section"]}],
  ["lockLines", {title: "Lock, line", keys: ["lock", "func", "line"]}],
  ["lockThreads", {title: "Lock, thread", keys: ["lock", "thread", "section"]}],
  ["regions", {title: "Region", keys: ["region"]}],
  ["functions", {title: "Function", keys: ["func", "module"]}],
  ["lines", {title: "Line", keys: ["func", "line"]}],
  ["threads", {title: "Thread", keys: ["thread"]}],
  ["modules", {title: "Module", keys: ["module"]}],
  ["processes", {title: "Process", keys: ["process"]}],
]);

if (!profile.tables.regions.rows.some(row => row.region))
  GROUPINGS.delete("regions");

const byName = new Intl.Collator("en", {numeric: true}).compare;

function keyColumn(id) {
  const {title, text, cell} = KEY_COLUMNS[id];
  const value = row => text(row) || "";
  return {
    id, title, value,
    compare: (a, b) => byName(value(a), value(b)),
    cell: row => el("td.code", (cell && cell(row)) || value(row)),
  };
}

function numberColumn(id, title, hint, value, cell) {
  return {id, title, hint, isNumber: true, compare: (a, b) => value(a) - value(b), cell};
}

// The samples and the interval are those of one metric: the last that was sorted by.
function numberColumns(focus) {
  const numberCell = (number, ...more) =>
    (number ? el("td.number", more, " ", number.toLocaleString("en")) : el("td.number.faint", "–"));
  const name = METRICS[focus].title;
  return [
    ...profile.metrics.map(metric => numberColumn(
      metric, METRICS[metric].title, METRICS[metric].means, row => row[metric].seconds,
      ({[metric]: estimate}) => (estimate.samples
        ? el(isThin(estimate) ? "td.number.thin" : "td.number", {title: estimateText(estimate)},
          duration(estimate.seconds), meter(metric, estimate.seconds, profile.totals[metric]))
        : numberCell(0)))),
    numberColumn("interval", `${name}, 95%`, "A 95% interval; sorts by its lower end",
      row => row[focus].low || 0,
      row => el("td.number.faint", row[focus].samples ? interval(row[focus]) : "–")),
    numberColumn("samples", `${name} samples`, "Samples are not calls",
      row => row[focus].samples, row => numberCell(row[focus].samples, thinFlag(row[focus]))),
    numberColumn("waits", "Observed waits", "Short waits fall between samples",
      row => row.waits, row => numberCell(row.waits)),
  ];
}

function tablesView(choices) {
  const grouping = GROUPINGS.has(choices.by) ? choices.by : contendedLocks.length ? "locks" : "functions";
  const {rows, leftOut} = profile.tables[grouping];
  const keys = GROUPINGS.get(grouping).keys.map(keyColumn);
  const focus = chosenMetric(choices);
  const columns = [...keys, ...numberColumns(focus)];
  const sorted = columns.find(column => column.id === choices.sort) || columns.find(column => column.id === focus);
  const descending = Boolean(sorted.isNumber) !== Boolean(choices.reverse);
  const search = searchBox("Filter rows", draw);
  const result = el("div");

  function sortBy(column) {
    const isMetric = profile.metrics.includes(column.id);
    route.change({
      metric: isMetric ? column.id : focus, sort: !isMetric && column.id,
      reverse: column === sorted && !choices.reverse,
    });
  }

  function filterNote(kept) {
    const seconds = sum(kept, row => row[focus].seconds);
    return narrowed(["find"], `${kept.length.toLocaleString("en")} of ${count(rows.length, "row")}, with `,
      `${duration(seconds)} (${percent(seconds, profile.totals[focus])}) of the ${METRICS[focus].noun}.`);
  }

  function header(column) {
    const order = column !== sorted ? null : descending ? "descending" : "ascending";
    return el(column.isNumber ? "th.number" : "th", {scope: "col", "aria-sort": order},
      el("button", {id: `sort-${column.id}`, title: column.hint || null, click: () => sortBy(column)},
        column.title));
  }

  function draw() {
    const {compare} = sorted;
    const matches = matcher(search);
    const kept = rows.filter(row => matches(keys.map(key => key.value(row)).join(" ")))
      .sort((a, b) => (descending ? compare(b, a) : compare(a, b)));
    const body = el("tbody");
    const more = pagedList("rows", body, kept, 100, row => el("tr", columns.map(column => column.cell(row))));
    fill(result,
      search.value.trim() && filterNote(kept),
      kept.length
        ? el("div.card.scroll", el("table", el("thead", el("tr", columns.map(header))), body))
        : empty(rows.length ? "No row matches the filter." : "Nothing was seen."),
      more,
      el("p.faint", `${count(kept.length, "row")}. `,
        `Figures in italics rest on fewer than ${profile.enoughSamples} samples. `,
        leftOut > 0 && `This page leaves out ${count(leftOut, "smaller row")}; --format csv has them all.`));
  }

  draw();
  return [
    heading("Tables", "Times are added up over threads. Choose a column's heading to sort by it."),
    el("div.controls", choice("by", "Group by", [...GROUPINGS].map(([id, {title}]) => [id, title]), grouping), search),
    result,
  ];
}
