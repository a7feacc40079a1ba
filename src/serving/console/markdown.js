// The Markdown that models write, as DOM nodes. HTML stays text, and an image becomes a link.

import { element } from "./dom.js";

const MOST_DEPTH = 12;
const FENCE = /^\s*(`{3,}|~{3,})[^`]*$/;
const HEADING = /^(#{1,6})\s+(.*)/;
const RULE = /^\s*([-*_])\1{2,}\s*$/;
const QUOTE = /^\s*> ?/;
const ITEM = /^(\s*)([-*+]|(\d{1,9})[.)])\s+/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
const SPAN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,999}?)\k<ticks>/,
    /\*\*(?<strong>\S.{0,999}?)\*\*(?!\*)/,
    /~~(?<struck>\S.{0,999}?)~~/,
    /(?<![\w*])(?<mark>[*_])(?<stressed>[^\s*_].{0,999}?)(?<!\s)\k<mark>(?!\w)/,
    /!?\[(?<label>[^\]]{0,999})\]\((?<address>(?:https?:\/\/|mailto:)[^\s)]{1,2000})\)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

function span({ escaped, code, strong, struck, stressed, label, address }, depth) {
  if (escaped) return escaped;
  if (code) return element("code", {}, code);
  if (address) return element("a", { href: address, target: "_blank", rel: "noreferrer" }, label || address);
  return element(strong ? "strong" : struck ? "del" : "em", {}, inline(strong ?? struck ?? stressed, depth + 1));
}

function inline(text, depth = 0) {
  const nodes = [];
  let end = 0;
  for (const match of depth < MOST_DEPTH ? text.matchAll(SPAN) : []) {
    nodes.push(text.slice(end, match.index), span(match.groups, depth));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

const indentOf = (line) => line.search(/\S|$/);
const outdented = (line, most) => line.slice(Math.min(most, indentOf(line)));

class Blocks {
  constructor(lines, depth) {
    this.lines = lines;
    this.depth = depth;
    this.at = 0;
  }

  all() {
    const nodes = [];
    for (this.skipBlank(); this.at < this.lines.length; this.skipBlank()) nodes.push(this.next());
    return nodes;
  }

  takeWhile(fits) {
    const start = this.at;
    while (this.at < this.lines.length && fits(this.lines[this.at])) this.at += 1;
    return this.lines.slice(start, this.at);
  }

  skipBlank() {
    this.takeWhile((line) => !line.trim());
  }

  nested(lines) {
    return this.depth < MOST_DEPTH ? new Blocks(lines, this.depth + 1).all() : [lines.join("\n")];
  }

  startsTable() {
    return this.lines[this.at].includes("|") && TABLE_RULE.test(this.lines[this.at + 1] ?? "");
  }

  next() {
    const line = this.lines[this.at];
    if (ITEM.test(line)) return this.list();
    if (this.startsTable()) return this.table();
    if (QUOTE.test(line)) {
      const quoted = this.takeWhile((each) => QUOTE.test(each));
      return element("blockquote", {}, this.nested(quoted.map((each) => each.replace(QUOTE, ""))));
    }
    this.at += 1;
    if (FENCE.test(line)) return this.code(line);
    if (RULE.test(line)) return element("hr");
    const heading = HEADING.exec(line);
    if (heading) return element(`h${Math.min(heading[1].length + 2, 6)}`, {}, inline(heading[2]));
    const starts = [FENCE, HEADING, RULE, QUOTE, ITEM];
    const more = this.takeWhile((each) => each.trim() && !starts.some((start) => start.test(each)) && !this.startsTable());
    return element("p", {}, inline([line, ...more].join("\n")));
  }

  // One that is not closed yet runs to the end, as it does while it streams.
  code(opening) {
    const fence = FENCE.exec(opening)[1];
    const lines = this.takeWhile((line) => !line.trim().startsWith(fence));
    this.at += 1;
    const text = lines.map((line) => outdented(line, indentOf(opening))).join("\n");
    return element("pre", { tabindex: 0 }, element("code", {}, text));
  }

  list() {
    const [, indent, , number] = ITEM.exec(this.lines[this.at]);
    const list = number ? element("ol", { start: number }) : element("ul");
    for (let item; (item = ITEM.exec(this.lines[this.at] ?? "")) && !item[3] === !number; ) {
      const first = this.lines[this.at++].slice(item[0].length);
      const more = this.takeWhile((line) => !line.trim() || indentOf(line) > indent.length);
      list.append(element("li", {}, this.nested([first, ...more.map((line) => outdented(line, item[0].length))])));
    }
    return list;
  }

  table() {
    const [head, , ...body] = this.takeWhile((line) => line.includes("|"));
    const row = (line, tag) => {
      const cells = line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
      return element("tr", {}, cells.map((cell) => element(tag, {}, inline(cell.trim()))));
    };
    const table = element("table", {}, row(head, "th"), body.map((line) => row(line, "td")));
    return element("div", { class: "wide-table" }, table);
  }
}

export function markdown(text) {
  return new Blocks(text.split(/\r?\n/), 0).all();
}
