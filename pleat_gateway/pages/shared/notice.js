// The page's one line of news, with buttons or links for the next step.

import { button, byId, el } from "./dom.js";
import { needsToken } from "./errors.js";
import { askWho } from "./who.js";

const notice = byId("notice");

const line = (text, actions, properties) =>
  el("p", properties, el("span", {}, text), el("span", { className: "steps" }, actions.flat()));

// The gateway's own words are in the tooltip, for whoever runs it.
export const problemLine = (error, ...actions) =>
  line(error.message, needsToken(error) ? [button("Enter a token", askWho)] : actions, {
    className: "problem",
    title: error.cause ?? "",
  });

export const tell = (text, ...actions) => notice.replaceChildren(line(text, actions));

// Returns the line, which stays connected until other news replaces it.
export function complain(error, ...actions) {
  notice.replaceChildren(problemLine(error, ...actions));
  return notice.firstChild;
}

// For news that nobody asked for, which must not take away a choice that is on offer.
export const mention = (text, ...actions) => notice.querySelector("button") || tell(text, ...actions);

export const hush = () => notice.replaceChildren();
