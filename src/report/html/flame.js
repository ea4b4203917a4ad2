// A flame graph with the outermost function at the top.
/* global METRICS, chosenMetric, contendedLocks, count, duration, el, empty, fill, framesOf, heading,
   lockPicker, matcher, metricChoice, percent, profile, rowsOfLock, searchBox, sum, tip */
/* exported flameView */

const FLAME_ROW_PX = 22;
const NARROWEST_BOX = 0.002; // of the graph's width
const MAX_BOXES = 4000;

// Returns every node, each after its parent.
function flameTree(rows, metric, whole) {
  const nodes = [];
  function add(parent, frame) {
    const depth = parent ? parent.depth + 1 : 0;
    nodes.push({parent, frame, depth, seconds: 0, samples: 0, children: new Map()});
    return nodes[nodes.length - 1];
  }
  const root = add(null, {name: "all", runtime: true});
  function charge(frames, {seconds, samples}) {
    let node = root;
    for (const frame of [null, ...frames.reverse()]) {
      if (frame && !node.children.has(frame.name))
        node.children.set(frame.name, add(node, frame));
      node = frame ? node.children.get(frame.name) : root;
      node.seconds += seconds;
      node.samples += samples;
    }
  }
  for (const row of rows.filter(each => each[metric].seconds > 0))
    charge(framesOf(row), row[metric]);
  // So that widths stay true.
  const leftOut = whole - root.seconds;
  if (profile.tables.stacks.leftOut > 0 && leftOut > whole / 1000)
    charge([{name: "(small stacks left out of this page)", missing: true}], {seconds: leftOut, samples: 0});
  return nodes;
}

// The boxes wide enough to see, row by row, with left and width as parts of the whole.
function flameLayout(top) {
  const boxes = [];
  for (let node = top.parent; node; node = node.parent)
    boxes.unshift({node, left: 0, width: 1, above: true});
  boxes.push({node: top, left: 0, width: 1});
  for (let i = boxes.length - 1; i < boxes.length && boxes.length < MAX_BOXES; i++) {
    let {left} = boxes[i];
    for (const node of [...boxes[i].node.children.values()].sort((a, b) => b.seconds - a.seconds)) {
      const width = node.seconds / top.seconds;
      if (width >= NARROWEST_BOX)
        boxes.push({node, left, width});
      left += width;
    }
  }
  return boxes;
}

// Marks the nodes that match, and returns their time, counting a match under a match once.
function flameSearch(nodes, matches) {
  for (const node of nodes) {
    node.matches = Boolean(node.parent) && matches(node.frame.name);
    node.underMatch = Boolean(node.parent) && (node.parent.matches || node.parent.underMatch);
  }
  return sum(nodes, node => (node.matches && !node.underMatch ? node.seconds : 0));
}

function flameNeighbour(boxes, box, key) {
  const beside = step => {
    const other = boxes[boxes.indexOf(box) + step];
    return other && other.node.depth === box.node.depth ? other : box;
  };
  switch (key) {
  case "ArrowLeft": return beside(-1);
  case "ArrowRight": return beside(1);
  case "ArrowUp": return boxes.find(other => other.node === box.node.parent) || box;
  case "ArrowDown": return boxes.find(other => other.node.parent === box.node) || box;
  default: return null;
  }
}

function flameView(choices) {
  const metric = chosenMetric(choices);
  const lock = contendedLocks.find(each => each.lockId === choices.lock);
  const nodes = lock ? flameTree(rowsOfLock("stacks", lock), metric, lock[metric].seconds)
    : flameTree(profile.tables.stacks.rows, metric, profile.totals[metric]);
  const [root] = nodes;
  const graph = el(`div.flame.${metric}`, {role: "group", "aria-label": "Flame graph"});
  const found = el("span.faint", {id: "found", role: "status"});
  const search = searchBox("Find a function", highlight);
  const reset = el("button", {id: "reset", disabled: "", click: () => zoom(root, true)}, "Reset zoom");
  let boxes = [];

  function highlight() {
    const isSearching = search.value.trim() !== "";
    const seconds = isSearching ? flameSearch(nodes, matcher(search)) : 0;
    found.textContent = isSearching ? `Matches ${duration(seconds)} (${percent(seconds, root.seconds)})` : "";
    graph.classList.toggle("searching", isSearching);
    for (const {node, button} of boxes)
      button.classList.toggle("match", isSearching && node.matches);
  }

  function onKey(event, box) {
    const next = flameNeighbour(boxes, box, event.key);
    if (next) {
      event.preventDefault();
      next.button.focus();
    } else if (event.key === "Escape") {
      zoom(root, true);
    }
  }

  function drawBox(box) {
    const {node, node: {frame}} = box;
    const describe = () => [
      el("b.code", frame.name),
      el("div", `${METRICS[metric].title} ${duration(node.seconds)}, ${percent(node.seconds, root.seconds)} of all`),
      node.samples > 0 && el("div.faint", count(node.samples, "sample"),
        node.samples < profile.enoughSamples && ": too few to rely on"),
    ];
    const kind = frame.missing ? "missing" : frame.runtime ? "runtime" : "own";
    box.button = el(`button.${kind}${box.above ? ".above" : ""}`,
      {tabindex: -1, click: () => zoom(node, true), keydown: event => onKey(event, box), ...tip.on(describe)},
      frame.name, box.width > 0.12 && el("small", ` ${percent(node.seconds, root.seconds)}`));
    Object.assign(box.button.style,
      {left: `${100 * box.left}%`, width: `${100 * box.width}%`, top: `${node.depth * FLAME_ROW_PX}px`});
    return box.button;
  }

  function zoom(top, takeFocus) {
    tip.hide();
    boxes = flameLayout(top);
    fill(graph, boxes.map(drawBox));
    graph.style.height = `${(boxes[boxes.length - 1].node.depth + 1) * FLAME_ROW_PX}px`;
    reset.disabled = top === root;
    const {button} = boxes.find(box => box.node === top);
    button.tabIndex = 0;
    if (takeFocus)
      button.focus({preventScroll: true});
    highlight();
  }

  if (root.seconds > 0)
    zoom(root, false);
  return [
    heading("Flame graph", METRICS[metric].means),
    el("div.controls", metricChoice(metric), lockPicker(lock, el("option", {value: ""}, "Any lock, or none")),
      search, reset, found),
    root.seconds > 0 ? [
      el("div.card", graph),
      el("p.faint", "Callers are above, width is time, and grey is libc or a runtime. Click a box to zoom " +
        "and see narrower ones. Arrow keys move, Enter zooms, Escape resets."),
    ] : empty(`No ${metric} was seen${lock ? " for this lock" : ""}.`),
  ];
}
