// The chat page: what each thing that the user does leads to.

import { call } from "../shared/api.js";
import { button, byId } from "../shared/dom.js";
import { complain, hush, tell } from "../shared/notice.js";
import { propose, proposeWhenIdle } from "./proposals.js";
import { reply } from "./reply.js";
import {
  UNMARKED, chat, conversation, followOtherTabs, save, startOver, takeReport, takeSummary,
} from "./state.js";
import { drawMeter, drawPicker } from "./toolbar.js";
import { drawTranscript, scrollToEnd } from "./transcript.js";

const draft = byId("draft");
let running = null; // The AbortController of the one action in progress.

function draw() {
  const busy = Boolean(running);
  drawTranscript(busy ? null : (...change) => act((signal) => edit(...change, signal)));
  drawMeter();
  byId("send").hidden = busy;
  byId("stop").hidden = !busy;
  byId("sample").disabled = busy;
  byId("end").disabled = busy || !chat.turns.length;
  proposeWhenIdle(busy);
}

function saveAndDraw() {
  save();
  draw();
}

async function act(action, wayOut = offerToRetry) {
  if (running) return;
  running = new AbortController();
  hush();
  draw();
  try {
    await action(running.signal);
  } catch (error) {
    if (running.signal.aborted) tell("Stopped.", wayOut());
    else complain(error, wayOut());
  }
  running = null;
  saveAndDraw();
  if (document.activeElement === document.body) draft.focus();
}

const isUnanswered = () =>
  chat.turns.at(-1)?.message.role === "user" && chat.turns.length > chat.clearedUpto + 1;
const offerToRetry = () => isUnanswered() && button("Ask again", () => act(answer));

function answer(signal) {
  chat.activeAt = Date.now();
  saveAndDraw();
  scrollToEnd();
  return reply(signal);
}

async function submit(text, signal) {
  const [, command, rest] = text.match(/^\/(compact|clear)(?:\s+(.*))?$/is) ?? [];
  if (!command) {
    chat.turns.push({ message: { role: "user", content: text } });
    return answer(signal);
  }
  if (!chat.turns.length) return tell("The chat is empty.");
  return command.toLowerCase() === "clear" ? clear(signal) : compact(rest, signal);
}

async function compact(instructions, signal) {
  const prompt = { ...conversation(), model: chat.model };
  tell("Writing a summary…");
  const { summary } = await call("compact", { ...prompt, instructions }, signal);
  if (!summary?.text) return tell("There is nothing to fold yet.");
  takeSummary(summary);
  takeReport(await call("fit", prompt, signal));
  hush();
}

async function clear(signal) {
  takeSummary(await call("clear", conversation(), signal));
  Object.assign(chat, { used: 0, ...UNMARKED });
}

// The service knows which summary still matches, so the page only has to ask.
async function edit(index, content, resend, signal) {
  chat.turns[index] = { message: { ...chat.turns[index].message, content } };
  if (resend) chat.turns.length = index + 1;
  if (index <= chat.summary?.upto) chat.summary = null;
  Object.assign(chat, { ...UNMARKED, activeAt: Date.now() });
  saveAndDraw();
  takeSummary(await call("summary", conversation(), signal));
  if (resend) await answer(signal);
}

// Folding on request shows a fold even in a window that would hold the whole sample.
async function loadSample(signal) {
  const messages = await (await fetch("pages/chat/sample.json")).json();
  Object.assign(chat, { turns: messages.map((message) => ({ message })), activeAt: Date.now() });
  saveAndDraw();
  await compact("", signal);
  await answer(signal);
}

async function end(signal) {
  tell("Looking for facts worth remembering…");
  if (!(await propose(signal))) tell("That chat had nothing new to remember.");
  startOver();
}

function hasModel() {
  if (!chat.model) complain(new Error("Choose a model first."));
  return Boolean(chat.model);
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const text = draft.value.trim();
  if (!text || running || !hasModel()) return;
  draft.value = "";
  act((signal) => submit(text, signal));
};
draft.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  draft.form.requestSubmit();
};
byId("stop").onclick = () => running?.abort();
byId("sample").onclick = () => hasModel() && act(loadSample);
byId("end").onclick = () => act(end, () => button("End it anyway", () => act(startOver)));

followOtherTabs(() => running, draw);
if (isUnanswered()) tell("The last message has no reply.", offerToRetry());
drawTranscript(null);
await drawPicker().catch(complain);
draw();
