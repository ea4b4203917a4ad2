// The wait graph: waiters on the left, locks in the middle, holders on the right.
/* global NO_WAITS, contendedLocks, count, duration, el, empty, heading, lockPicker, narrowed, route,
   rowsOfLock, sum, svg, tip */
/* exported graphView */

const GRAPH = {width: 1100, nodeWidth: 250, nodeHeight: 46, gap: 12, top: 28, locks: 8, nodes: 10, thickest: 34};

// Threads are alike when they are in one section and their names differ only in numbers.
function foldThreads(locks, metric) {
  const groups = new Map();
  const rest = {title: "(others)", detail: "smaller waits", threads: new Set(), edges: new Map()};
  const charge = (group, lock, seconds) => group.edges.set(lock, (group.edges.get(lock) || 0) + seconds);
  const weigh = group => Object.assign(group, {seconds: sum([...group.edges.values()], seconds => seconds)});
  for (const lock of locks) {
    const rows = rowsOfLock("lockThreads", lock).filter(row => row[metric].seconds > 0);
    for (const row of rows) {
      const family = (row.thread || "").replace(/\d+/g, "*");
      const key = JSON.stringify([family, row.section]);
      if (!groups.has(key))
        groups.set(key, {title: row.section, family, first: row.thread, threads: new Set(), edges: new Map()});
      groups.get(key).threads.add(`${row.tid} ${row.thread}`);
      charge(groups.get(key), lock, row[metric].seconds);
    }
    const leftOut = lock[metric].seconds - sum(rows, row => row[metric].seconds);
    if (leftOut > lock[metric].seconds / 1000)
      charge(rest, lock, leftOut);
  }
  const nodes = [...groups.values()].map(weigh).sort((a, b) => b.seconds - a.seconds);
  for (const node of nodes.splice(GRAPH.nodes))
    node.edges.forEach((seconds, lock) => charge(rest, lock, seconds));
  for (const node of nodes) {
    node.detail = node.threads.size > 1 ? `${node.threads.size} × ${node.family || "thread"}`
      : node.first !== node.title && node.first;
  }
  return rest.edges.size ? [...nodes, weigh(rest)] : nodes;
}

// Orders a column by the mean position of its nodes' locks, so that fewer edges cross.
function untangle(nodes, locks) {
  const position = node => sum([...node.edges], ([lock, seconds]) => locks.indexOf(lock) * seconds) / node.seconds;
  return nodes.sort((a, b) => Math.round(8 * position(a)) - Math.round(8 * position(b)));
}

function placeColumn(nodes, column, rowCount) {
  const pitch = (GRAPH.nodeHeight + GRAPH.gap) * rowCount / nodes.length;
  nodes.forEach((node, i) => {
    node.x = column * (GRAPH.width - GRAPH.nodeWidth) / 2;
    node.y = GRAPH.top + (i + 0.5) * pitch;
    node.paths = [];
  });
}

function graphEdge(from, to, metric, seconds, heaviest) {
  const start = from.x + GRAPH.nodeWidth, middle = (start + to.x) / 2;
  const describe = () => [el("b.code", from.title), metric === "wait" ? " waited for " : " was held by ",
    el("b.code", to.title), el("div", `${duration(seconds)} of waiting`)];
  const path = svg(`path.${metric}`, {
    d: `M${start},${from.y} C${middle},${from.y} ${middle},${to.y} ${to.x},${to.y}`,
    "stroke-width": Math.max(1.5, GRAPH.thickest * seconds / heaviest), ...tip.on(describe),
  });
  from.paths.push(path);
  to.paths.push(path);
  return path;
}

function graphNode(node) {
  const light = on => () => node.paths.forEach(path => path.classList.toggle("lit", on));
  const describe = () => [el("b.code", node.title), el("div", node.detail),
    el("div", `${duration(node.seconds)} of waiting, over ${count(node.paths.length, "edge")}`)];
  const size = {x: node.x, y: node.y - GRAPH.nodeHeight / 2, width: GRAPH.nodeWidth, height: GRAPH.nodeHeight};
  return svg("foreignObject", size, el(node.href ? "a.node" : "div.node", {
    href: node.href || null, tabindex: 0, ...tip.on(describe),
    pointerenter: light(true), pointerleave: light(false), focusin: light(true), focusout: light(false),
  }, el("b.code", node.title), el("span.faint", node.detail), el("span.time", duration(node.seconds))));
}

function graphView(choices) {
  const top = heading("Wait graph", "Who waited for which lock, and who held it meanwhile. Thickness is waiting time.");
  if (!contendedLocks.length)
    return [top, empty(NO_WAITS)];
  const chosen = contendedLocks.find(lock => lock.lockId === choices.lock);
  const locks = chosen ? [chosen] : contendedLocks.slice(0, GRAPH.locks);
  const middle = new Map(locks.map(lock => [lock, {
    title: lock.lock, detail: lock.kind, seconds: Math.max(lock.wait.seconds, lock.blame.seconds),
    href: route.link({view: "locks", lock: lock.lockId}),
  }]));
  const [waiters, holders] = ["wait", "blame"].map(metric => untangle(foldThreads(locks, metric), locks));
  const columns = [waiters, [...middle.values()], holders];
  const rowCount = Math.max(...columns.map(nodes => nodes.length));
  columns.forEach((nodes, i) => placeColumn(nodes, i, rowCount));
  const heaviest = middle.get(locks[0]).seconds;
  const edges = (nodes, draw) =>
    nodes.map(node => [...node.edges].map(([lock, seconds]) => draw(node, middle.get(lock), seconds)));
  const height = GRAPH.top + rowCount * (GRAPH.nodeHeight + GRAPH.gap);
  return [
    top,
    el("div.controls", lockPicker(chosen, el("option", {value: ""}, "The worst locks"))),
    chosen && narrowed(["lock"], "only ", el("span.code", chosen.lock), "."),
    el("div.card.scroll", svg("svg.graph", {viewBox: `0 0 ${GRAPH.width} ${height}`},
      ["Waiters →", "Locks →", "Holders"].map((title, i) =>
        svg("text", {x: i * (GRAPH.width - GRAPH.nodeWidth) / 2, y: 14}, title)),
      edges(waiters, (node, lock, seconds) => graphEdge(node, lock, "wait", seconds, heaviest)),
      edges(holders, (node, lock, seconds) => graphEdge(lock, node, "blame", seconds, heaviest)),
      columns.map(nodes => nodes.map(graphNode)))),
    el("p.faint", "Threads in one section whose names differ only in numbers share a box. ",
      !chosen && contendedLocks.length > locks.length &&
        `These are the worst ${locks.length} locks; choose another from the list.`),
  ];
}
