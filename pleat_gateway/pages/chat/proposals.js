// Asks for facts worth remembering, when a chat ends or lies idle.

import { call } from "../shared/api.js";
import { count, el } from "../shared/dom.js";
import { mention } from "../shared/notice.js";
import { modelForProposals, requireModel } from "./models.js";
import { change, chat, idsOf, liveTurns, requestFor } from "./state.js";
import { task } from "./task.js";

const IDLE_MS = 2 * 60 * 1000;
let [timer, triedAt] = [null, 0];

// Returns how many proposals the chat has given so far.
export async function propose(signal) {
  await requireModel();
  await withdrawProposals(signal);
  const [{ id: chatId, activeAt }, sent] = [chat, liveTurns()];
  const { proposals } = !sent.length ? { proposals: [] } : await call("propose", {
    ...requestFor(sent),
    model: modelForProposals(),
    at: new Date(activeAt),
    time_zone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  }, signal);
  await change((stored) => {
    if (stored.id !== chatId) return; // The chat has ended meanwhile.
    stored.proposedAt = activeAt;
    for (const { id, evidence, turns } of proposals) {
      stored.proposals[id] = idsOf([...turns, ...evidence.map(({ index }) => index)], sent);
    }
  });
  await withdrawProposals(signal); // The user may have edited a message while the model read it.
  return Object.keys(chat.proposals).length;
}

// Deletes the undecided proposals whose messages have been edited, deleted or cleared. Otherwise
// the model that reads the next chat would be shown them.
export async function withdrawProposals(signal) {
  const live = new Set(liveTurns().map((turn) => turn.id));
  for (const [proposal_id, sources] of Object.entries(chat.proposals)) {
    if (sources.every((id) => live.has(id))) continue;
    await call("forget", { proposal_id }, signal);
    await change((stored) => delete stored.proposals[proposal_id]);
  }
}

export const announcement = (proposals) =>
  [`${count(proposals, "proposal")} from this chat.`, el("a", { href: "review" }, "Review now")];

// A chat that went idle while the page was closed is due at once. A failure is passed over in
// silence, since ending the chat asks again.
export function proposeWhenIdle() {
  clearTimeout(timer);
  if (task || Math.max(chat.proposedAt, triedAt) >= chat.activeAt) return;
  timer = setTimeout(async () => {
    triedAt = chat.activeAt;
    const proposals = await propose().catch(() => 0);
    if (proposals) mention(...announcement(proposals));
  }, chat.activeAt + IDLE_MS - Date.now());
}
