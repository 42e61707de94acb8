// The page's one line of news, with an optional button or link.

import { button, byId, el } from "./dom.js";
import { askWho } from "./who.js";

function show(className, text, action) {
  byId("notice").replaceChildren(el("p", { className }, el("span", {}, text), action));
}

export const tell = (text, action) => show("", text, action);

export function complain(error, action) {
  const denied = error.status === 401 || error.status === 403;
  show("problem", error.message, denied ? button("Enter a token", askWho) : action);
}

export const hush = () => byId("notice").replaceChildren();
