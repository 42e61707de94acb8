// Draws the messages, and the lines and marks that show what the model is given.

import {
  badge, button, byId, count, disclosure, drawList, el, focusEditor, focusRow, when,
} from "../shared/dom.js";
import { markdown } from "./markdown.js";
import { chat, isEmpty } from "./state.js";
import { task } from "./task.js";

const SPEAKERS = { user: "You", assistant: "Assistant", tool: "Tool result", system: "System" };
const LONG = 20_000; // A message with more characters is tucked away: laying it out is slow.
const scroller = byId("scroller");

// What this tab alone shows.
const edits = new Map(); // The text of each open editor, by its turn's id.
let recallShown = null; // The reply whose recalled messages are listed.
let summaryShown = false;
let actions;

// `edit(id, text, resend)` and `remove(id)` change the chat.
export function onTurnActions(given) {
  actions = given;
}

export function drawTranscript() {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
  const turns = chat.turns.filter((turn) => !isEmpty(turn) || turn.message.reasoning_content);
  byId("welcome").hidden = turns.length > 0;
  drawList(byId("transcript"), itemsFor(turns), (item) => (item.line ? lineItem(item) : turnItem(item)));
  if (atEnd) scrollToEnd();
}

export const scrollToEnd = () => scroller.scrollTo(0, scroller.scrollHeight);

export function showRecall(id) {
  recallShown = id;
  drawTranscript();
}

// Gives each turn and line all that its drawing depends on.
function itemsFor(turns) {
  const { summary, details, marks } = chat;
  const lastCleared = turns.findLast((turn) => turn.cleared);
  const lastFolded = turns.findIndex((turn) => turn.id === summary?.upto);
  const turnsById = new Map(turns.map((turn) => [turn.id, turn]));
  const marked = turnsById.get(recallShown) ?? turns.findLast((turn) => turn.recalled);
  return turns.flatMap((turn, index) => [
    {
      ...turn,
      folded: index <= lastFolded && turn.message.role !== "system",
      ...Object.fromEntries(Object.entries(marks).map(([mark, ids]) => [mark, ids.includes(turn.id)])),
      isRecalled: marked?.recalled.includes(turn.id),
      recalled: turn.recalled?.flatMap((id) => turnsById.get(id) ?? []).map(preview),
      listsRecall: turn.id === recallShown,
      editing: edits.has(turn.id),
      coming: Boolean(turn.unfinished && task) && turn === turns.at(-1),
    },
    turn === lastCleared && { id: "cleared", line: true },
    index === lastFolded && { id: "folded", line: true, summary, details, summaryShown },
  ]).filter(Boolean);
}

const preview = ({ id, message }) => ({ id, role: message.role, text: message.content?.slice(0, 200) });

function turnItem(turn) {
  const { id, message, note, coming, editing } = turn;
  const { role, reasoning_content: reasoning, tool_calls: calls = [] } = message;
  const broughtBack = turn.isRecalled || turn.quoted || turn.pinned;
  const unsent = turn.cleared || ((turn.folded || turn.dropped) && !broughtBack);
  const className = `turn ${role}${unsent ? " unsent" : ""}${coming ? " coming" : ""}`;
  const quiet = { className: "quiet" };
  return el("li", { className, tabIndex: -1 },
    el("div", { className: "speaker" }, SPEAKERS[role],
      turn.isRecalled && badge("Recalled", "good"),
      turn.quoted && badge("Quoted", "plain"),
      turn.shortened && badge("Shortened"),
      turn.dropped && badge("Dropped"),
      !editing && !coming && message.content && button("Edit", () => setEdit(id, message.content), quiet),
      !editing && !coming && button("Delete", () => actions.remove(id), quiet)),
    reasoning && disclosure(`${id} reasoning`, "Reasoning", plain(reasoning)),
    editing ? editor(turn) : body(turn),
    calls.map((call) => el("pre", {}, `${call.function.name}(${call.function.arguments})`)),
    turn.unfinished && !coming && el("p", { className: "small note" }, "This reply is unfinished."),
    !turn.unfinished && note && el("p", { className: "small note" }, note),
    turn.recalled?.length > 0 && !coming && recallList(turn));
}

const plain = (text) => el("div", { className: "text", dir: "auto" }, text);
const rich = (text) => el("div", { className: "text markdown", dir: "auto" }, markdown(text));

function body({ id, message: { role, content } }) {
  if (!content) return null;
  const tucked = () => disclosure(id, count(content.length, "character"), el("pre", {}, content));
  if (role === "tool") return tucked();
  if (role === "assistant") return rich(content);
  return content.length > LONG ? [plain(`${content.slice(0, 300)}…`), tucked()] : plain(content);
}

function recallList({ id, recalled, listsRecall }) {
  const label = `Recalled from ${count(recalled.length, "earlier message")}`;
  const toggle = () => showRecall(listsRecall ? null : id);
  return el("div", { className: "small note recall" },
    button(label, toggle, { className: "link", ariaExpanded: listsRecall }),
    listsRecall && recalled.map(({ id: source, role, text }) =>
      button([el("strong", {}, SPEAKERS[role]), " ", text], () => focusRow(source), {
        className: "quiet",
        title: "Go to this message",
      })));
}

// Opens the turn's editor on `text` or, with no text, closes it.
function setEdit(id, text) {
  if (text) edits.set(id, text);
  else edits.delete(id);
  drawTranscript();
  focusEditor(id);
}

function editor({ id, message, cleared }) {
  const oninput = () => edits.set(id, box.value);
  const box = el("textarea", { value: edits.get(id), ariaLabel: "Edited message", dir: "auto", oninput });
  const save = (resend) => {
    if (!box.value.trim()) actions.remove(id);
    else if (resend || box.value !== message.content) actions.edit(id, box.value, resend);
    else setEdit(id);
  };
  const onkeydown = ({ key, isComposing }) => { if (key === "Escape" && !isComposing) setEdit(id); };
  return el("div", { className: "editor", onkeydown },
    box,
    el("div", { className: "actions" },
      button("Save", () => save(false), { className: "primary" }),
      message.role === "user" && !cleared
        && button("Resend from here", () => save(true), { title: "Replaces the later messages" }),
      button("Cancel", () => setEdit(id))));
}

function lineItem({ summary, details }) {
  const line = (...children) => el("div", { className: "line" }, children);
  if (!summary) return el("li", { className: "fold cleared" }, line("Cleared here"));
  const toggle = () => {
    summaryShown = !summaryShown;
    drawTranscript();
  };
  const about = `The model reads this in place of ${count(summary.covers, "message")}.`;
  return el("li", { className: "fold", tabIndex: -1 },
    line("Summarised up to here",
      button(summaryShown ? "Hide summary" : "Show summary", toggle, { ariaExpanded: summaryShown })),
    summaryShown && el("div", { className: "summary" },
      rich(summary.text),
      details.length > 0
        && el("p", { className: "small" }, "Also kept exactly: ", el("code", {}, details.join(", "))),
      el("p", { className: "small" }, `${about} Written ${when(summary.at)}.`)));
}
