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

// Returns the line, so that it can be removed once it no longer holds.
function show(news) {
  notice.replaceChildren(news);
  return news;
}

export const tell = (text, ...actions) => show(line(text, actions));

export const complain = (error, ...actions) => show(problemLine(error, ...actions));

// For news that nobody asked for, which must not take away a choice that is on offer.
export const mention = (text, ...actions) => notice.querySelector("button") || tell(text, ...actions);

export const hush = () => notice.replaceChildren();
