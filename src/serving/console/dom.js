// Strings become text nodes, so nothing that a model or a user wrote can be read as markup.

export function element(tag, attributes = {}, ...children) {
  const isGraphic = tag === "svg" || tag === "path";
  const node = isGraphic
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}

export const byId = (id) => document.getElementById(id);

// A model's name without its owner or folder.
export const shortName = (name) => name.replace(/^[\w./-]*\/(?=.)/, "");
