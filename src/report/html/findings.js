// Hangs and stalls with their members' stacks, and lock-order inversions.
/* global code, count, duration, el, pagedList, stackView, threadLabel */
/* exported findingCard, inversionCard */

function memberLine({name, process, doing, wanted, relation, holder, inferred, isRoot}) {
  return el("li", isRoot > 0 && el("b", "Root: "), code(name), process && ` of ${process}`,
    holder ? [" waits for ", code(wanted), `, ${relation} `, code(holder)] : ` is ${doing}`,
    inferred !== null && el("span.faint", inferred ? ` [inferred: ${inferred}]` : " [inferred]"));
}

// Members with one stack are listed above it, so that a long cycle stays short.
function memberStacks(members, name) {
  const groups = new Map();
  for (const member of members) {
    if (!groups.has(member.stack))
      groups.set(member.stack, []);
    groups.get(member.stack).push(member);
  }
  const grid = el(groups.size > 1 ? "div.pair" : "div");
  return [grid, pagedList(name, grid, [...groups.values()], 100, (group, i) => {
    const list = el("ol.members");
    const more = pagedList(`${name}-${i}`, list, group, 8, memberLine);
    return el("div", list, more, group.length > 1 && el("p.faint", `These ${group.length} have one stack:`),
      stackView(group[0]));
  })];
}

function findingCard({kind, summary, next, isHang, at, members, moreWaiters}, index) {
  return el(`article.card.finding.${isHang ? "alarm" : "caution"}`,
    el("div.title", el("h3", kind), el("span.figure", `first seen at ${duration(at)}`)),
    el("p", summary), next && el("p.faint", `Next: ${next}.`),
    memberStacks(members, `${isHang ? "hang" : "stall"}-${index}`),
    moreWaiters > 0 && el("p.faint", `This page leaves out ${count(moreWaiters, "more waiter")}.`));
}

function inversionCard(orders) {
  return el("article.card.caution.inversion",
    el("h3", code(orders[0].held), " and ", code(orders[0].wanted), " are taken in both orders"),
    el("div.pair", orders.map(order => el("div",
      el("p", threadLabel(order), " held ", code(order.held), " and waited for ", code(order.wanted),
        el("span.faint", ` (${count(order.samples, "sample")})`)),
      stackView(order)))));
}
