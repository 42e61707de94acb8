// Markdown as elements. Marked only splits the text into tokens, so HTML in it stays text.

import { el } from "../shared/dom.js";
import { lexer } from "../vendor/marked.js";

const inside = ({ tokens }) => tokens.map(node);
const wrapIn = (tag) => (token) => el(tag, {}, inside(token));

// An image becomes a link too, since the page loads nothing from elsewhere.
function link(token) {
  if (!/^(https?|mailto):/i.test(token.href)) return token.raw;
  const properties = { href: token.href, title: token.href, target: "_blank", rel: "noreferrer" };
  return el("a", properties, token.text ? inside(token) : token.href);
}

const row = (tag, cells) => el("tr", {}, cells.map(wrapIn(tag)));

const NODES = {
  space: () => "",
  def: () => "",
  text: (token) => (token.tokens ? el("span", {}, inside(token)) : token.text),
  escape: ({ text }) => text,
  html: ({ raw, block }) => (block ? el("p", {}, raw.trimEnd()) : raw),
  paragraph: wrapIn("p"),
  blockquote: wrapIn("blockquote"),
  strong: wrapIn("strong"),
  em: wrapIn("em"),
  del: wrapIn("del"),
  heading: (token) => el(`h${Math.min(token.depth + 2, 6)}`, {}, inside(token)),
  list: ({ ordered, start, items }) => el(ordered ? "ol" : "ul", { start }, items.map(wrapIn("li"))),
  checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  code: ({ text }) => el("pre", { dir: "ltr" }, text),
  codespan: ({ text }) => el("code", {}, text),
  table: ({ header, rows }) => el("table", {}, row("th", header), rows.map((cells) => row("td", cells))),
  br: () => el("br"),
  hr: () => el("hr"),
  link,
  image: link,
};

const node = (token) => NODES[token.type]?.(token) ?? token.raw;

export function markdown(text) {
  try {
    return lexer(text).map(node);
  } catch {
    return text; // Thousands of nested quotes overflow the stack.
  }
}
