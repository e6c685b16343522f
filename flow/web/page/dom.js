// Builds elements and brings the page up to date. Text only ever becomes text nodes.

const handlers = ["onclick", "oninput", "onchange", "onsubmit"];

function fill(element, classes, parts) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const part of parts.flat(Infinity)) {
    if (part === undefined || part === null || part === false || part === "") continue;
    if (part instanceof Node || typeof part !== "object") {
      element.append(part);
      continue;
    }
    for (const [name, value] of Object.entries(part)) {
      if (handlers.includes(name)) element[name] = value;
      else if (value !== undefined && value !== false) element.setAttribute(name, value);
    }
  }
  return element;
}

// h("a.quiet", {href}, "text") takes a tag with its classes, then attributes and children in any order.
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

// patch makes old's children like fresh's, in place, so that focus, selection and scrolling survive.
export function patch(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, i) => {
    const present = old.childNodes[i];
    if (!present) old.append(node);
    else if (present.nodeName !== node.nodeName || present.dataset?.key !== node.dataset?.key) present.replaceWith(node);
    else if (node instanceof Element) patchElement(present, node);
    else if (present.data !== node.data) present.data = node.data;
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

function patchElement(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of handlers) old[name] = fresh[name];
  const value = fresh.value;
  patch(old, fresh);
  if (old.matches("input, select") && old !== document.activeElement) old.value = value;
}
