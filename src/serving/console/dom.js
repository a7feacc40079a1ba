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

export function button(label, click) {
  const node = element("button", { type: "button" }, label);
  node.addEventListener("click", click);
  return node;
}

// A page that came over plain HTTP has no navigator.clipboard, and this works on any.
export function copyButton(text) {
  const node = button("Copy", () => {
    const supply = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", supply, { once: true });
    node.textContent = document.execCommand("copy") ? "Copied" : "Not allowed";
    document.removeEventListener("copy", supply);
    setTimeout(() => (node.textContent = "Copy"), 1500);
  });
  return node;
}

export const byId = (id) => document.getElementById(id);

// A model's name without its owner or folder.
export const shortName = (name) => name.replace(/^[\w./-]*\/(?=.)/, "");

const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'", "&#x27;": "'" };

// Undoes a library's escaping of text for HTML.
export const unescaped = (text) => text.replace(/&(amp|lt|gt|quot|#39|#x27);/g, (entity) => ENTITIES[entity]);
