// Builds elements. A string child becomes a text node, so the target's names are never markup.
/* exported el, svg, fill, tip */

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(child => child));
  return node;
}

function build(node, classes, children) {
  const attributes = children[0] && children[0].constructor === Object ? children.shift() : {};
  if (classes.length)
    node.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function")
      node.addEventListener(name, value);
    else if (value !== null)
      node.setAttribute(name, value);
  }
  return fill(node, children);
}

// el("a.big", {href: "#", click: handler}, "text"). The attributes are optional, and children
// that are null, false or empty are skipped.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, children);
}

function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

const tip = {
  node: document.getElementById("tip"),

  show(x, y, ...children) {
    fill(tip.node, children).hidden = false;
    const {offsetWidth: width, offsetHeight: height} = tip.node;
    const right = document.documentElement.clientWidth - width - 8;
    tip.node.style.left = `${Math.max(8, Math.min(x + 12, right))}px`;
    tip.node.style.top = `${y + 16 + height < innerHeight ? y + 16 : Math.max(0, y - height - 24)}px`;
  },

  hide() {
    tip.node.hidden = true;
  },

  // Attributes that show describe() under the pointer, or under the element when it has the focus.
  on(describe) {
    return {
      mousemove: event => tip.show(event.clientX, event.clientY, describe()),
      focus(event) {
        const box = event.target.getBoundingClientRect();
        if (event.target.matches(":focus-visible"))
          tip.show(box.left, box.bottom - 8, describe());
      },
      mouseleave: tip.hide,
      blur: tip.hide,
    };
  },
};
