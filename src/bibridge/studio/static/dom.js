// Describing elements, and bringing the document into line. Text only ever becomes a text node, never markup.

const SVG_TAGS = ["svg", "polyline"];
const LIVE_PROPERTIES = ["value", "checked"];

/** A child that is left out keeps its place as an empty text, so that its siblings stay the same elements. */
export function h(tag, props, ...children) {
  const plain = (child) => (child?.tag ? child : child || child === 0 ? String(child) : "");
  return { tag, props: props ?? {}, children: children.flat(Infinity).map(plain) };
}

/** An element with another `key` is made anew. One with `draw` fills itself. */
export function patch(parent, children) {
  children.forEach((wanted, place) => {
    let node = parent.childNodes[place];
    if (!node || node.described?.tag !== wanted.tag || node.described?.props.key !== wanted.props?.key) {
      const made = create(wanted);
      node ? node.replaceWith(made) : parent.append(made);
      node = made;
    }
    if (wanted.tag) update(node, wanted);
    else if (node.data !== wanted) node.data = wanted;
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function create({ tag }) {
  if (!tag) return document.createTextNode("");
  return SVG_TAGS.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function update(element, wanted) {
  const before = element.described?.props ?? {};
  const { key, draw, ...props } = { ...Object.fromEntries(Object.keys(before).map((name) => [name, null])), ...wanted.props };
  element.described = wanted;
  for (const [name, value] of Object.entries(props)) {
    if (value === before[name] || LIVE_PROPERTIES.includes(name)) continue;
    if (name.startsWith("on")) element[name] = value;
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  draw ? draw(element) : patch(element, wanted.children);
  // Last, since a value depends on a slider's range and on a menu's options.
  for (const name of LIVE_PROPERTIES) {
    if (!(name in wanted.props) || String(element[name]) === String(props[name])) continue;
    element[name] = props[name];
    // Whoever is about to type here then replaces a suggestion that came late, and does not add to it.
    if (element === document.activeElement) element.select?.();
  }
}
