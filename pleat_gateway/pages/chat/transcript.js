// Draws the messages, and the lines and marks that show what the model is given.

import { button, byId, count, el, when } from "../shared/dom.js";
import { chat } from "./state.js";

const SPEAKERS = { user: "You", assistant: "Assistant", tool: "Tool result", system: "System" };
const list = byId("transcript");
const scroller = byId("scroller");
let summaryShown = false;

// `onEdit(index, text, resend)` is null while the chat is busy.
export function drawTranscript(onEdit) {
  keepingTheEndInView(() => {
    byId("welcome").hidden = chat.turns.length > 0;
    list.replaceChildren();
    chat.turns.forEach((turn, index) => {
      list.append(turnItem(turn, index, onEdit));
      if (index === chat.clearedUpto) list.append(clearedLine());
      if (index === chat.summary?.upto) list.append(summaryLine(chat.summary));
    });
  });
}

// Adds an empty reply, and returns the function that extends it by a delta.
export function drawComingReply() {
  const reasoning = el("div", { className: "text", dir: "auto" });
  const thoughts = el("details", { hidden: true }, el("summary", {}, "Reasoning"), reasoning);
  const text = el("div", { className: "text coming", dir: "auto" });
  const item = el("li", { className: "turn assistant" }, heading("assistant"), thoughts, text);
  keepingTheEndInView(() => list.append(item));
  return (delta) => keepingTheEndInView(() => {
    text.append(delta.content ?? "");
    reasoning.append(delta.reasoning_content ?? "");
    if (delta.reasoning_content) thoughts.hidden = false;
  });
}

export const scrollToEnd = () => scroller.scrollTo(0, scroller.scrollHeight);

function keepingTheEndInView(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
  change();
  if (atEnd) scrollToEnd();
}

const heading = (role, ...more) => el("div", { className: "speaker" }, SPEAKERS[role], more);
const textOf = (text) => el("div", { className: "text", dir: "auto" }, text);
const tucked = (label, body) => el("details", {}, el("summary", {}, label), body);
const badge = (text) => el("span", { className: "badge" }, text);

function turnItem({ message, note }, index, onEdit) {
  const { role, content, reasoning_content: reasoning, tool_calls: calls = [] } = message;
  const dropped = chat.dropped.includes(index);
  const covered = role !== "system" && index <= Math.max(chat.clearedUpto, chat.summary?.upto ?? -1);
  const edit = () => {
    item.replaceChildren(heading(role), editor(message, index, onEdit));
    item.querySelector("textarea").focus();
  };
  const item = el("li", { className: `turn ${role}` },
    heading(role,
      chat.shortened.includes(index) && badge("Shortened"),
      dropped && badge("Dropped"),
      content && button("Edit", edit, { className: "quiet", disabled: !onEdit })),
    reasoning && tucked("Reasoning", textOf(reasoning)),
    role === "tool"
      ? tucked(count(content.length, "character"), el("pre", {}, content))
      : content && textOf(content),
    calls.map((call) => el("pre", {}, `${call.function.name}(${call.function.arguments})`)),
    note && el("p", { className: "small note" }, note));
  item.classList.toggle("unsent", dropped || covered);
  return item;
}

function editor(message, index, onEdit) {
  const box = el("textarea", { value: message.content, ariaLabel: "Edited message", dir: "auto" });
  const finish = (resend) => box.value.trim() && onEdit(index, box.value, resend);
  const cancel = () => {
    drawTranscript(onEdit);
    list.querySelectorAll(".turn")[index].querySelector("button").focus();
  };
  // Clearing goes by position, so a reply in the place of a cleared message would be hidden too.
  const canResend = message.role === "user" && index > chat.clearedUpto;
  return el("div", { className: "editor", onkeydown: ({ key }) => { if (key === "Escape") cancel(); } },
    box,
    el("div", { className: "actions" },
      button("Save", () => finish(false), { className: "primary" }),
      canResend && button("Resend from here", () => finish(true), { title: "Replaces the later messages" }),
      button("Cancel", cancel)));
}

const line = (...children) => el("div", { className: "line" }, children);
const clearedLine = () => el("li", { className: "fold cleared" }, line("Cleared here"));

function summaryLine({ text, covers, at }) {
  const about = `The model reads this in place of ${count(covers, "message")}. Written ${when(at)}.`;
  const details = chat.details.join(", ");
  const body = el("div", { className: "summary" },
    textOf(text),
    details && el("p", { className: "small" }, "Also kept exactly: ", el("code", {}, details)),
    el("p", { className: "small" }, about));
  const show = (shown) => {
    summaryShown = shown;
    body.hidden = !shown;
    toggle.ariaExpanded = shown;
    toggle.textContent = shown ? "Hide summary" : "Show summary";
  };
  const toggle = button("", () => show(!summaryShown));
  show(summaryShown);
  return el("li", { className: "fold" }, line("Summarised up to here", toggle), body);
}
