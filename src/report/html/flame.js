// A flame graph with the outermost function at the top.
/* global FILTERS, METRICS, chosenMetric, code, contendedLocks, count, duration, el, empty, framesOf, heading,
   lockPicker, matcher, metricChoice, narrowed, percent, profile, route, rowsOfLock, searchBox, sum, tip */
/* exported flameView */

const FLAME_ROW_PX = 22;
const NARROWEST_BOX = 0.002; // of the graph's width
const MAX_BOXES = 4000;

// These stand above the stacks, to keep idle pools apart from the rest.
const BLOCKAGES = {
  "held-up": {name: "(held up)", missing: true},
  idle: {name: "(idle)", missing: true},
  unclassified: {name: "(unclassified)", missing: true},
};

// A hash of the names from the root down, so that a zoom outlives a change of metric or lock.
function pathId(parent, name) {
  let hash = parent ? parent.id : 0;
  for (let i = 0; i <= name.length; i++)
    hash = (hash * 131 + (name.charCodeAt(i) || 1)) % 68719476731;
  return hash;
}

// Returns every node, each after its parent.
function flameTree(rows, metric, whole) {
  const nodes = [];
  function add(parent, frame) {
    const depth = parent ? parent.depth + 1 : 0;
    nodes.push({parent, frame, depth, id: pathId(parent, frame.name), seconds: 0, samples: 0, children: new Map()});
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
    charge([...framesOf(row), ...(metric === "blocked" ? [BLOCKAGES[row.blockage]] : [])], row[metric]);
  // So that widths stay true.
  const leftOut = whole - root.seconds;
  if (profile.tables.stacks.leftOut > 0 && leftOut > whole / 1000)
    charge([{name: "(small stacks left out of this page)", missing: true}], {seconds: leftOut, samples: 0});
  return nodes;
}

function childrenOf(node) {
  return [...node.children.values()].sort((a, b) => b.seconds - a.seconds);
}

// The boxes wide enough to see, row by row, with left and width as parts of the whole.
function flameLayout(top) {
  const boxes = [];
  for (let node = top.parent; node; node = node.parent)
    boxes.unshift({node, left: 0, width: 1, above: true});
  boxes.push({node: top, left: 0, width: 1});
  for (let i = boxes.length - 1; i < boxes.length && boxes.length < MAX_BOXES; i++) {
    let {left} = boxes[i];
    for (const node of childrenOf(boxes[i].node)) {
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

// The node that a key leads to, even one that is too narrow to be drawn; or null for another key.
function flameNeighbour(boxes, node, key) {
  const siblings = node.parent ? childrenOf(node.parent) : [node];
  const row = boxes.map(box => box.node).filter(other => other.depth === node.depth);
  const beside = step => siblings[siblings.indexOf(node) + step] || row[row.indexOf(node) + step] || node;
  switch (key) {
  case "ArrowLeft": return beside(-1);
  case "ArrowRight": return beside(1);
  case "ArrowUp": return node.parent || node;
  case "ArrowDown": return childrenOf(node)[0] || node;
  case "Home": return row[0];
  case "End": return row[row.length - 1];
  default: return null;
  }
}

// Each zoom draws the view anew, and a large tree takes a while to build.
let lastTree = {};

function cachedTree(metric, lock) {
  if (lastTree.metric !== metric || lastTree.lock !== lock) {
    const nodes = lock ? flameTree(rowsOfLock("stacks", lock), metric, lock[metric].seconds)
      : flameTree(profile.tables.stacks.rows, metric, profile.totals[metric]);
    lastTree = {metric, lock, nodes};
  }
  return lastTree.nodes;
}

const buttonOf = node => document.getElementById(`box-${node.id}`);

function zoomTo(top, focused = top) {
  route.change({zoom: top.parent && top.id.toString(36)});
  (buttonOf(focused) || buttonOf(top)).focus();
}

// Zooms only if the node is not drawn, and then no further than it must.
function reach(node) {
  if (buttonOf(node))
    buttonOf(node).focus();
  else
    zoomTo(flameLayout(node.parent).some(box => box.node === node) ? node.parent : node, node);
}

function flameView(choices) {
  const metric = chosenMetric(choices);
  const lock = contendedLocks.find(each => each.lockId === choices.lock);
  const nodes = cachedTree(metric, lock);
  const [root] = nodes;
  const top = nodes.find(node => node.id === parseInt(choices.zoom, 36)) || root;
  const boxes = root.seconds > 0 ? flameLayout(top) : [];
  const whole = lock ? "this lock's" : FILTERS.length ? "what matches the filters" : "all";
  const found = el("span.faint", {id: "found", role: "status"});
  const search = searchBox("Find a function", highlight);
  const graph = el(`div.flame.${metric}`, {role: "group", "aria-label": "Flame graph"}, boxes.map(drawBox));

  function highlight() {
    const isSearching = search.value.trim() !== "";
    const seconds = flameSearch(nodes, isSearching ? matcher(search) : () => false);
    found.textContent = isSearching ? `Matches ${duration(seconds)} (${percent(seconds, root.seconds)})` : "";
    graph.classList.toggle("searching", isSearching);
    for (const {node, button} of boxes)
      button.classList.toggle("match", node.matches);
  }

  // The matches take turns, largest first.
  function nextMatch(after) {
    const matches = nodes.filter(node => node.matches).sort((a, b) => b.seconds - a.seconds);
    return matches[matches.indexOf(after) + 1] || matches[0];
  }

  function onKey(event, node) {
    if (event.altKey || event.ctrlKey || event.metaKey) // Alt and an arrow is Back
      return;
    const next = event.key === "n" ? nextMatch(node) : flameNeighbour(boxes, node, event.key);
    if (next)
      reach(next);
    else if (event.key === "Escape")
      zoomTo(root, node);
    else if (event.key === "Backspace")
      zoomTo(top.parent || top, node);
    else
      return;
    event.preventDefault();
  }

  // Tab enters the graph at one box: the last that had the focus.
  function makeEntry(button) {
    graph.querySelectorAll("[data-entry]").forEach(other => {
      other.tabIndex = -1;
      delete other.dataset.entry;
    });
    button.tabIndex = 0;
    button.dataset.entry = "";
  }

  function drawBox(box) {
    const {node, node: {frame}} = box;
    const share = percent(node.seconds, root.seconds);
    const figures = `${METRICS[metric].title} ${duration(node.seconds)}, ${share} of ${whole}`;
    const describe = () => [
      el("b.code", frame.name), el("div", figures),
      node.samples > 0 && el("div.faint", count(node.samples, "sample"),
        node.samples < profile.enoughSamples && ": too few to rely on"),
    ];
    const kind = frame.missing ? "missing" : frame.runtime ? "runtime" : "own";
    box.button = el(`button.${kind}${box.above ? ".above" : ""}`, {
      id: `box-${node.id}`, tabindex: -1, "aria-label": `${frame.name}: ${figures}`, ...tip.on(describe),
      click: () => zoomTo(node), keydown: event => onKey(event, node), focusin: () => makeEntry(box.button),
    }, frame.name, box.width > 0.12 && el("small", ` ${share}`));
    Object.assign(box.button.style,
      {left: `${100 * box.left}%`, width: `${100 * box.width}%`, top: `${node.depth * FLAME_ROW_PX}px`});
    return box.button;
  }

  search.addEventListener("keydown", event => {
    if (boxes.length && (event.key === "Enter" || event.key === "ArrowDown")) {
      event.preventDefault();
      reach(nextMatch() || top);
    }
  });
  if (boxes.length) {
    graph.style.height = `${(boxes[boxes.length - 1].node.depth + 1) * FLAME_ROW_PX}px`;
    makeEntry(boxes[top.depth].button);
    highlight();
  }
  return [
    heading("Flame graph", METRICS[metric].means),
    el("div.controls", metricChoice(metric), lockPicker(lock, el("option", {value: ""}, "Any lock, or none")), search,
      el("button", {id: "reset", disabled: top === root ? "" : null, click: () => zoomTo(root)}, "Reset zoom"), found),
    lock && narrowed(["lock"], "only ", code(lock.lock), `, with ${duration(lock[metric].seconds)} `,
      `(${percent(lock[metric].seconds, profile.totals[metric])}) of the ${METRICS[metric].noun}.`),
    boxes.length ? [
      el("div.card", graph),
      el("p.faint", "Callers are above, width is time, and grey is libc or a runtime. Arrow keys move, a click or " +
        "Enter zooms, Backspace zooms out and Escape resets. After a search, Enter and then n go to each match."),
    ] : empty(`No ${METRICS[metric].noun} was seen${lock ? " for this lock" : ""}` +
      `${FILTERS.length ? " within the filters" : ""}.`),
  ];
}
