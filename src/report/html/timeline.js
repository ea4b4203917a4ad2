// A strip for each thread, with a column of pixels for each slot of time.
/* global byName, choice, count, duration, el, empty, fill, heading, matcher, narrowed, pagedList, percent,
   profile, searchBox, threadLabel, tip */
/* exported timelineView */

// From the bottom of a strip to its top. The activity "blocked" is not the metric of that name.
const STACKING = ["waiting", "spinning", "working", "idle", "blocked"]
  .map(name => ({name: name === "blocked" ? "inactive" : name, index: profile.timeline.activities.indexOf(name)}));

function runParts(run) {
  return STACKING.map(({name, index}) => ({name, share: profile.timeline.share(run, index)}))
    .filter(({share}) => share > 0);
}

function describeSlot(line, slot) {
  const {start, slot: width} = profile.timeline;
  const run = line.runs.find(each => each.first <= slot && slot < each.end);
  const parts = run ? runParts(run) : [];
  const whole = parts.reduce((total, {share}) => total + share, 0);
  const at = slots => (start + slots * width).toFixed(width < 1 ? 2 : 0);
  return [
    el("b.code", threadLabel(line)),
    el("div.faint", `${at(slot)}–${at(slot + 1)} s`, line.process && `, in ${line.process} (${line.pid})`),
    parts.map(({name, share}) => el("div", el(`i.swatch.${name}`), `${name} ${percent(share, whole)}`)),
    run ? run.lock && el("div", "Waited for ", el("b.code", run.lock)) : el("div", "Not seen"),
  ];
}

function paintStrip(canvas, line, colours) {
  const context = canvas.getContext("2d");
  for (const run of line.runs) {
    const parts = runParts(run);
    // Each share was rounded up to be seen, so they may add up to more than the slot.
    const scale = canvas.height / parts.reduce((total, {share}) => total + share, 0);
    let bottom = canvas.height;
    for (const {name, share} of parts) {
      bottom -= share * scale;
      context.fillStyle = colours.get(name);
      context.fillRect(run.first, bottom, run.end - run.first, share * scale);
    }
  }
}

function timelineRow(line, slots, colours) {
  const canvas = el("canvas", {width: slots, height: profile.timeline.steps});
  const cursor = el("i.cursor");
  let slot = 0;
  function point(next) {
    const box = canvas.getBoundingClientRect();
    slot = Math.max(0, Math.min(slots - 1, next));
    Object.assign(cursor.style, {left: `${100 * slot / slots}%`, width: `${100 / slots}%`});
    tip.show(box.left + box.width * (slot + 1) / slots, box.bottom - 8, describeSlot(line, slot));
  }
  function onKey(event) {
    const next = {ArrowLeft: slot - 1, ArrowRight: slot + 1, Home: 0, End: slots}[event.key];
    const other = {ArrowUp: row.previousSibling, ArrowDown: row.nextSibling}[event.key];
    if (other)
      other.lastChild.focus();
    else if (next !== undefined)
      point(next);
    else
      return;
    event.preventDefault();
  }
  paintStrip(canvas, line, colours);
  const row = el("div.line", el("span.code", {title: threadLabel(line)}, threadLabel(line)),
    el("div.strip", {
      tabindex: 0, role: "img", "aria-label": `Activity of ${threadLabel(line)}`,
      mousemove(event) {
        const box = canvas.getBoundingClientRect();
        point(Math.floor((event.clientX - box.left) / box.width * slots));
      },
      focus: () => point(slot), keydown: onKey, mouseleave: tip.hide, blur: tip.hide,
    }, canvas, cursor));
  return row;
}

function timeAxis(slots) {
  const {start, slot} = profile.timeline;
  const span = slots * slot;
  const power = 10 ** Math.floor(Math.log10(span / 6));
  const step = power * [1, 2, 5, 10].find(factor => span / (power * factor) <= 6);
  const ticks = [];
  for (let i = Math.ceil(start / step); i * step < start + span * 0.94 && ticks.length < 8; i++) {
    ticks.push(el("span", `${Number((i * step).toPrecision(9))} s`));
    ticks[ticks.length - 1].style.left = `${100 * (i * step - start) / span}%`;
  }
  return el("div.line", el("span"), el("div.axis", ticks));
}

function timelineView(choices) {
  const top = heading("Timeline",
    "What each thread was doing. Point at a strip, or use the arrow keys, to see the lock.");
  const lines = profile.timeline.unpackThreads().filter(line => line.runs.length);
  if (!lines.length)
    return [top, empty("No thread was seen.")];
  const order = choices.order === "name" ? "name" : "wait";
  if (order === "name")
    lines.sort((a, b) => a.pid - b.pid || byName(threadLabel(a), threadLabel(b)));
  const slots = Math.max(...lines.map(line => line.runs[line.runs.length - 1].end));
  const style = getComputedStyle(document.body);
  const colours = new Map(STACKING.map(({name}) => [name, style.getPropertyValue(`--${name}`)]));
  const search = searchBox("Filter by thread or lock", draw);
  const result = el("div");

  function draw() {
    const matches = matcher(search);
    const kept = lines.filter(line =>
      matches([threadLabel(line), ...new Set(line.runs.map(run => run.lock))].join(" ")));
    const list = el("div");
    const more = pagedList("threads", list, kept, 100, line => timelineRow(line, slots, colours));
    fill(result,
      search.value.trim() && narrowed(["find"], `${kept.length} of ${count(lines.length, "thread")}.`),
      kept.length ? el("div.card.timeline", timeAxis(slots), list) : empty("No thread matches the filter."),
      more,
      el("p.faint", `${count(kept.length, "thread")}, `,
        `in steps of ${duration(profile.timeline.slot)}. `,
        profile.lockFilter.length > 0 && "--lock does not narrow the timeline. ",
        !profile.timeline.isWhole && "This page leaves out some threads; --thread narrows a report."));
  }

  draw();
  return [
    top,
    el("div.controls", choice("order", "Order", [["wait", "Longest wait first"], ["name", "By name"]], order), search,
      el("span.legend", STACKING.map(({name}) => el("span", el(`i.swatch.${name}`), name)))),
    result,
  ];
}
