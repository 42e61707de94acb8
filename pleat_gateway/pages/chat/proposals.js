// Asks for facts worth remembering, when a chat ends or lies idle.

import { call } from "../shared/api.js";
import { count, el } from "../shared/dom.js";
import { complain, tell } from "../shared/notice.js";
import { chat, conversation, save } from "./state.js";
import { modelForProposals } from "./toolbar.js";

const IDLE_MS = 2 * 60 * 1000;
// The model is never shown a system message, and the later messages keep their indexes.
const IN_PLACE_OF_CLEARED = { role: "system", content: "" };
let timer;

// Returns how many proposals are waiting.
export async function propose(signal) {
  const { activeAt, clearedUpto } = chat;
  const { conversation_id, messages } = conversation();
  const { proposals } = await call("propose", {
    conversation_id,
    messages: messages.fill(IN_PLACE_OF_CLEARED, 0, clearedUpto + 1),
    model: modelForProposals(),
    at: new Date(activeAt),
  }, signal);
  chat.proposedAt = activeAt;
  const waiting = proposals.filter(({ status }) => status === "PROPOSAL_STATUS_PENDING").length;
  if (waiting) {
    tell(`${count(waiting, "proposal")} from this chat.`, el("a", { href: "review" }, "Review now"));
  }
  return waiting;
}

// A chat that went idle while the page was closed is due at once.
export function proposeWhenIdle(isBusy) {
  clearTimeout(timer);
  if (isBusy || chat.proposedAt >= chat.activeAt) return;
  timer = setTimeout(() => propose().then(save, complain), chat.activeAt + IDLE_MS - Date.now());
}
