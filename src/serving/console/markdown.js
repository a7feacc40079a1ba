// The Markdown that models write, as DOM nodes. marked only parses it: no HTML is ever made from a
// model's text, so HTML stays text. An image becomes a link.

import { copyButton, element, unescaped } from "./dom.js";
import "./marked.js";
import { formula, highlighted } from "./typeset.js";

const MOST_DEPTH = 24;
const SAFE_ADDRESS = /^(https?:\/\/|mailto:)/;
const BLOCK_MATHS = /^(?:\$\$([^]{1,4000}?)\$\$|\\\[([^]{1,4000}?)\\\])/;
// A price is no formula: the dollar signs must touch the text, and no digit may follow.
const INLINE_MATHS = /^(?:\\\((.{1,1000}?)\\\)|\$([^\s$](?:[^$\n]{0,1000}[^\s$\\])?)\$(?!\w))/;

function mathsIn(source, pattern) {
  const [raw, first, second] = pattern.exec(source) ?? [];
  return raw && { type: "maths", raw, text: first ?? second, isBlock: pattern === BLOCK_MATHS };
}

globalThis.marked?.use({
  mangle: false,
  // With these two rules off, a tag is ordinary text, and the Markdown around it is still parsed.
  tokenizer: { html() {}, tag() {} },
  extensions: [
    { name: "maths", level: "block", tokenizer: (source) => mathsIn(source, BLOCK_MATHS) },
    {
      name: "maths",
      level: "inline",
      start: (source) => source.search(/\$|\\[([]/),
      tokenizer: (source) => mathsIn(source, BLOCK_MATHS) ?? mathsIn(source, INLINE_MATHS),
    },
  ],
});

function codeBlock({ text, lang }) {
  const code = highlighted(text, lang?.split(/\s/)[0]);
  return element("div", { class: "code" }, element("pre", { tabindex: 0 }, code), copyButton(text));
}

function link(token, label) {
  // A bare address, unlike the one in [label](address), is escaped too.
  const hasLabel = /^!?\[/.test(token.raw);
  const href = hasLabel ? token.href : unescaped(token.href);
  if (!SAFE_ADDRESS.test(href)) return token.raw;
  const shown = hasLabel ? label : unescaped(token.text);
  return element("a", { href, target: "_blank", rel: "noreferrer" }, token.text ? shown : href);
}

function list({ ordered, start, items }, render) {
  const rows = items.map(({ task, checked, tokens }) => {
    const row = element("li", {}, render(tokens));
    if (task) (row.firstElementChild ?? row).prepend(checked ? "☑ " : "☐ ");
    return row;
  });
  return ordered ? element("ol", { start }, rows) : element("ul", {}, rows);
}

function table({ header, rows }, render) {
  const row = (cells, tag) => element("tr", {}, cells.map((cell) => element(tag, {}, render(cell.tokens))));
  const whole = element("table", {}, row(header, "th"), rows.map((cells) => row(cells, "td")));
  return element("div", { class: "wide-table" }, whole);
}

function nodeOf(token, render) {
  switch (token.type) {
    case "space":
      return [];
    case "heading":
      return element(`h${Math.min(token.depth + 2, 6)}`, {}, render(token.tokens));
    case "paragraph":
    case "text": // It has tokens of its own only as the content of a list item.
      return token.tokens ? element("p", {}, render(token.tokens)) : token.raw;
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return element(token.type, {}, render(token.tokens));
    case "hr":
    case "br":
      return element(token.type);
    case "code":
      return codeBlock(token);
    case "maths":
      return formula(token);
    case "codespan":
      return element("code", {}, unescaped(token.text));
    case "escape":
      return unescaped(token.text);
    case "link":
      return link(token, render(token.tokens));
    case "image":
      return link(token, unescaped(token.text));
    case "list":
      return list(token, render);
    case "table":
      return table(token, render);
    default:
      return token.raw;
  }
}

function nodesOf(tokens, depth) {
  const render = (children) => nodesOf(children, depth + 1);
  return tokens.flatMap((token) => (depth < MOST_DEPTH ? nodeOf(token, render) : token.raw));
}

export function markdown(text) {
  try {
    // marked recognizes a code block that is still open only if a line break ends it.
    return nodesOf(marked.lexer(`${text}\n`), 0);
  } catch {
    // A model that loops can nest quotes or lists deeply enough to overflow the lexer's stack.
    // A build that found no marked ends up here too.
    return [element("p", {}, text)];
  }
}
