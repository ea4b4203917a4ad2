// Unpacks what html.c wrote.
/* exported profile, framesOf, largest, sum */

const profile = (() => {
  const raw = JSON.parse(document.getElementById("data").textContent);
  const text = index => (index < 0 ? null : raw.texts[index]);
  const texts = (names, indices) => Object.fromEntries(names.map((name, i) => [name, text(indices[i])]));
  const NOTHING = {seconds: 0, low: null, high: null, samples: 0};

  const frames = [];
  for (let i = 0; i < raw.frames.length; i += 3) {
    const [name, place, sort] = raw.frames.slice(i, i + 3);
    frames.push({name: text(name), place: text(place), runtime: sort > 0, missing: sort === 2});
  }
  // A stack is its innermost call.
  const calls = [];
  for (let i = 0; i < raw.calls.length; i += 2)
    calls.push({caller: calls[raw.calls[i]], frame: frames[raw.calls[i + 1]]});

  const ROW_TEXTS = ["lockClass", "lock", "kind", "instance", "address", "thread", "func", "line", "callee",
    "section", "sectionLine", "region", "module", "process", "blockage", "unheldNote"];

  // By name, so that a link outlives a new report of the same program.
  const lockIdOf = row => (row.lockClass === null ? null : `${row.kind}:${row.lockClass}`);

  function unpackRow(packed) {
    const [tid, pid, stack, ownDepth, sectionDepth, isInSection, waits, instances, hottestShare, imbalance,
      ...metrics] = packed.slice(ROW_TEXTS.length);
    const row = Object.assign(texts(ROW_TEXTS, packed), {
      tid, pid, stack: calls[stack], ownDepth, sectionDepth, isInSection, waits, instances, hottestShare, imbalance,
    });
    row.lockId = lockIdOf(row);
    metrics.forEach((values, i) => {
      const [seconds, low, high, samples] = values || [];
      row[raw.metrics[i]] = values ? {seconds, low, high, samples} : NOTHING;
    });
    return row;
  }

  const unpackTables = (packed, unpack) => Object.fromEntries(Object.entries(packed).map(([name, {count, rows}]) =>
    [name, {rows: rows.map(unpack), leftOut: count - rows.length}]));
  const tables = unpackTables(raw.tables, unpackRow);

  // A class goes by one name, whichever of its locks a row has.
  const lockNames = new Map(tables.locks.rows.map(row => [row.lockId, row.lock]));
  for (const {rows} of Object.values(tables))
    rows.forEach(row => (row.lock = lockNames.get(row.lockId) || row.lockClass));

  const unpackOrder = ([held, wanted, thread, tid, stack, samples]) => ({
    held: text(held), wanted: text(wanted), thread: text(thread), tid, stack: calls[stack], samples,
  });

  function unpackMember(packed) {
    const [isRoot, stack] = packed.slice(-2);
    const words = texts(["name", "process", "doing", "wanted", "relation", "holder", "inferred"], packed);
    return {...words, isRoot, stack: calls[stack]};
  }

  const unpackFinding = ([kind, summary, next, isHang, moreWaiters, at, ...members]) => ({
    kind: text(kind), summary: text(summary), next: text(next), isHang, moreWaiters, at,
    members: members.map(unpackMember),
  });

  function unpackThread([name, tid, process, pid, packed]) {
    const runs = [];
    for (let i = 0, first = 0; i < packed.length; first += packed[i], i += 3) {
      const letters = packed[i + 1];
      if (/[^a]/.test(letters))
        runs.push({first, end: first + packed[i], letters, lock: text(packed[i + 2])});
    }
    return {thread: text(name), tid, process: text(process), pid, runs};
  }

  function unpackChanges(packed) {
    const unpack = ([change, words, base, now, low, high]) => ({change, words: text(words), base, now, low, high});
    return Object.fromEntries(raw.metrics.map((metric, i) => [metric, packed[i] && unpack(packed[i])]));
  }

  function unpackCompared(packed) {
    const names = ["kind", "lockClass", "lockWas", "name", "nameWas"];
    const row = {...texts(names, packed), ...unpackChanges(packed.slice(names.length))};
    return {...row, lockId: lockIdOf(row), lock: row.lockClass};
  }

  const unpackSummary = summary => ({
    ...summary,
    totals: Object.fromEntries(raw.metrics.map((metric, i) => [metric, summary.totals[i]])),
    sampler: text(summary.sampler),
    doubt: text(summary.doubt),
    undecided: text(summary.undecided),
    processes: summary.processes.map(text),
    warnings: summary.warnings.map(text),
    findings: summary.findings.map(unpackFinding),
    inversions: summary.inversions.map(orders => orders.map(unpackOrder)),
  });

  return {
    ...unpackSummary(raw),
    tables,
    comparison: raw.comparison && {
      base: unpackSummary(raw.base),
      scale: raw.comparison.scale,
      totals: unpackChanges(raw.comparison.totals),
      tables: unpackTables(raw.comparison.tables, unpackCompared),
    },
    headline: {...raw.headline, text: text(raw.headline.text)},
    threadFilter: raw.threadFilter.map(text),
    lockFilter: raw.lockFilter.map(text),
    timeline: {
      ...raw.timeline,
      unpackThreads: () => raw.timeline.threads.map(unpackThread),
      // The part of each slot of a run that went to one of the activities.
      share: (run, activity) => (run.letters.charCodeAt(activity) - 97) / raw.timeline.steps,
    },
  };
})();

// Innermost first. A row without a stack has the reason in place of its line.
function framesOf(row) {
  const frames = [];
  for (let call = row.stack; call; call = call.caller)
    frames.push(call.frame);
  return frames.length ? frames : [{name: row.line || "(no stack)", place: null, missing: true}];
}

// The rows that have any of the metric, largest first.
function largest(rows, metric) {
  return rows.filter(row => row[metric].seconds > 0)
    .sort((a, b) => b[metric].seconds - a[metric].seconds);
}

function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}
