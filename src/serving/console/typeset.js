// Highlighted code and maths, as DOM nodes. Each library is fetched when it is first needed, and
// until then, or in a build without it, the text stays plain.

import { element, unescaped } from "./dom.js";

const MOST_CHARACTERS = 30_000;
const MOST_KEPT = 500;

const fetched = new Map();
const kept = new Map();

// An answer is drawn again for every frame, so each result is kept.
function typeset(library, key, plain, make) {
  if (!fetched.has(library.file)) fetched.set(library.file, import(library.file).catch(() => {}));
  const made = () => {
    if (kept.size > MOST_KEPT) kept.clear();
    try {
      if (!kept.has(key)) kept.set(key, make(globalThis[library.name]));
      return kept.get(key).cloneNode(true);
    } catch {
      return plain; // The language is unknown, or the formula is unfinished.
    }
  };
  if (key.length > MOST_CHARACTERS) return plain;
  if (globalThis[library.name]) return made();
  fetched.get(library.file).then(() => plain.replaceWith(made()));
  return plain;
}

// highlight.js gives only spans and escaped text, which are read here without an HTML parser.
function spansOf(html) {
  const open = [element("code")];
  for (const [, kind, end, text] of html.matchAll(/<span class="([^"]*)">|(<\/span>)|([^<]+)/g)) {
    if (end) open.pop();
    else if (text) open.at(-1).append(unescaped(text));
    else open.push(open.at(-1).appendChild(element("span", { class: kind })));
  }
  return open[0];
}

export function highlighted(text, language) {
  const plain = element("code", {}, text);
  if (!language) return plain;
  return typeset({ file: "./highlight.js", name: "hljs" }, `code ${language} ${text}`, plain, (hljs) =>
    hljs.getLanguage(language) ? spansOf(hljs.highlight(language, text, true).value) : plain.cloneNode(true),
  );
}

// MathML needs neither fonts nor styles from KaTeX.
export function formula({ raw, text, isBlock }) {
  return typeset({ file: "./katex.js", name: "katex" }, `maths ${raw}`, element("span", {}, raw), (katex) => {
    const node = element("span", { class: isBlock ? "maths block" : "maths" });
    katex.render(text, node, { output: "mathml", displayMode: isBlock, strict: false, maxSize: 20 });
    return node;
  });
}
