// Unpacks what html.c wrote.
/* exported profile, framesOf, largest, sum */

const profile = (() => {
  const raw = JSON.parse(document.getElementById("data").textContent);
  const text = index => (index < 0 ? null : raw.texts[index]);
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

  function unpackRow(packed) {
    const [lock, kind, thread, func, line, module, process, tid, pid, stack, waits, ...metrics] =
      packed;
    const row = {
      lock: text(lock), kind: text(kind), thread: text(thread), func: text(func),
      line: text(line), module: text(module), process: text(process), tid, pid, waits,
      stack: calls[stack], lockId: lock < 0 ? null : `${lock}.${kind}`,
    };
    metrics.forEach((values, i) => {
      const [seconds, low, high, samples] = values || [];
      row[raw.metrics[i]] = values ? {seconds, low, high, samples} : NOTHING;
    });
    return row;
  }

  const tables = {};
  for (const [name, {count, rows}] of Object.entries(raw.tables))
    tables[name] = {rows: rows.map(unpackRow), leftOut: count - rows.length};

  const unpackOrder = ([held, wanted, thread, tid, stack, samples]) => ({
    held: text(held), wanted: text(wanted), thread: text(thread), tid, stack: calls[stack], samples,
  });

  function unpackMember(packed) {
    const [name, process, doing, wanted, relation, holder, inferred] = packed.slice(0, -2).map(text);
    const [isRoot, stack] = packed.slice(-2);
    return {name, process, doing, wanted, relation, holder, inferred, isRoot, stack: calls[stack]};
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

  return {
    ...raw,
    tables,
    totals: Object.fromEntries(raw.metrics.map((metric, i) => [metric, raw.totals[i]])),
    sampler: text(raw.sampler),
    doubt: text(raw.doubt),
    undecided: text(raw.undecided),
    processes: raw.processes.map(text),
    warnings: raw.warnings.map(text),
    threadFilter: raw.threadFilter.map(text),
    lockFilter: raw.lockFilter.map(text),
    findings: raw.findings.map(unpackFinding),
    inversions: raw.inversions.map(orders => orders.map(unpackOrder)),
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
