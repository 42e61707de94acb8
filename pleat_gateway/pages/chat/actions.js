// What each thing that the user does leads to. All of them run as the tab's task.

import { call } from "../shared/api.js";
import { button } from "../shared/dom.js";
import { tell } from "../shared/notice.js";
import { requireModel } from "./models.js";
import { announcement, propose, withdrawProposals } from "./proposals.js";
import { reply } from "./reply.js";
import {
  UNFITTED, blank, change, chat, liveTurns, newTurn, removeTurn, requestFor, takeMarks, takeReport,
} from "./state.js";
import { run, waitFor } from "./task.js";
import { scrollToEnd, showRecall } from "./transcript.js";

export const isUnanswered = () => liveTurns().at(-1)?.message.role === "user";

export function offerToRetry(error) {
  const { id, unfinished } = liveTurns().at(-1) ?? {};
  if (!unfinished && !isUnanswered()) return [];
  if (error?.code === "context_length_exceeded") return button("Delete it", () => remove(id));
  return button("Ask again", () => run(async (signal) => {
    if (unfinished) await removeTurn(id);
    await answer(signal);
  }, offerToRetry));
}

// Changes the turns, which makes the chat due for proposals again.
const changeTurns = (edit) => change((stored) => {
  edit(stored);
  stored.activeAt = Date.now();
});

function answer(signal) {
  showRecall(null);
  scrollToEnd();
  return reply(signal);
}

export const send = (content, onStored) => run(async (signal) => {
  await changeTurns((stored) => stored.turns.push(newTurn({ role: "user", content })));
  onStored();
  await answer(signal);
}, offerToRetry);

// `giveBack` returns the command to the message box.
export const compact = (instructions, giveBack) => run(async (signal) => {
  try {
    await fold(instructions, signal);
  } catch (error) {
    giveBack();
    await findSummary().catch(() => {}); // The fold may have been stored all the same.
    throw error;
  }
});

async function fold(instructions, signal) {
  await requireModel();
  const sent = liveTurns();
  waitFor("Writing a summary");
  const { summary } = sent.length ? await call("compact", { ...requestFor(sent), instructions }, signal) : {};
  if (!summary?.text) return tell("There is nothing to fold yet.");
  const report = await call("fit", requestFor(sent), signal);
  await change((stored) => takeReport(stored, report, sent));
}

// The service knows which summary still matches the messages.
async function findSummary(signal) {
  const sent = liveTurns();
  const summary = sent.length ? await call("summary", requestFor(sent), signal) : null;
  await change((stored) => takeMarks(stored, { summary }, sent));
}

// Cleared messages are never sent again. The summaries of them are deleted too.
export const clear = () => run(async (signal) => {
  if (!liveTurns().length) return tell("There is nothing to clear.");
  await change((stored) => {
    for (const turn of stored.turns) turn.cleared = turn.message.role !== "system";
    Object.assign(stored, UNFITTED, { used: 0 });
  });
  await withdrawProposals(signal);
  await call("forget-summaries", { conversation_id: chat.id }, signal);
});

// Runs `edit(turns, index)` on the turn with this id, and drops what was made from its old words.
async function rewrite(id, edit, signal) {
  await changeTurns((stored) => {
    const index = stored.turns.findIndex((turn) => turn.id === id);
    if (index >= 0) edit(stored.turns, index);
  });
  await withdrawProposals(signal);
  await findSummary(signal);
}

// The edited turn is a new one, with a new id and without the old reasoning.
export const edit = (id, content, resend) => run(async (signal) => {
  await rewrite(id, (turns, index) => {
    const { cleared, message: { role, tool_calls, tool_call_id } } = turns[index];
    const turn = { ...newTurn({ role, content, tool_calls, tool_call_id }), cleared };
    turns.splice(index, resend ? Infinity : 1, turn);
  }, signal);
  if (resend) await answer(signal);
}, offerToRetry);

export const remove = (id) => run((signal) => rewrite(id, (turns, index) => {
  const [turn] = turns.splice(index, 1);
  tell("The message was deleted.", button("Undo", () => restore(turn, turns[index - 1]?.id)));
}, signal));

// A turn that comes back above a cleared one is cleared too.
const restore = (turn, afterId) => run(async (signal) => {
  await changeTurns(({ turns }) => {
    const index = turns.findIndex(({ id }) => id === afterId) + 1;
    turns.splice(index, 0, { ...turn, cleared: turn.cleared || turns[index]?.cleared });
  });
  await findSummary(signal);
});

// Folding on request shows a fold even in a window that would hold the whole sample.
export const loadSample = () => run(async (signal) => {
  await requireModel();
  const messages = await (await fetch("pages/chat/sample.json")).json();
  await changeTurns((stored) => stored.turns.push(...messages.map(newTurn)));
  await fold("", signal);
  await answer(signal);
  showRecall(chat.turns.at(-1).id);
}, offerToRetry);

const startOver = () => change((stored) => Object.assign(stored, blank(), { model: stored.model }));

export const end = () => run(async (signal) => {
  const { activeAt } = chat;
  waitFor("Looking for facts worth remembering");
  const proposals = await propose(signal);
  if (chat.activeAt !== activeAt) return tell("The chat went on in another tab, so it was not ended.");
  await startOver();
  if (proposals) tell(...announcement(proposals));
  else tell("That chat had nothing new to remember.");
}, () => button("End it anyway", () => run(startOver)));
