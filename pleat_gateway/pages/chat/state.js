// The chat, which lives in this browser: one for each tenant and user.

import { complain } from "../shared/notice.js";
import { who } from "../shared/who.js";

const KEY = `pleat.chat.${JSON.stringify([who.tenant, who.user])}`;

// What the last report said of single messages.
export const UNMARKED = { shortened: [], dropped: [], details: [] };

const blank = () => ({
  // randomUUID is missing from pages served over plain HTTP.
  id: crypto.getRandomValues(new Uint32Array(4)).join("-"),
  model: "",
  turns: [], // Each is { message, note }: an OpenAI message, and what to say under it.
  summary: null,
  clearedUpto: -1,
  ...UNMARKED,
  used: 0,
  window: 0,
  activeAt: 0,
  proposedAt: 0, // The `activeAt` of the last request for proposals.
});

export const chat = blank();
const load = () => Object.assign(chat, JSON.parse(localStorage.getItem(KEY)));
load();

export function save() {
  try {
    localStorage.setItem(KEY, JSON.stringify(chat));
  } catch {
    complain(new Error("The browser's storage is full, so a reload would lose the newest messages."));
  }
}

export const startOver = () => Object.assign(chat, blank(), { model: chat.model });

export const conversation = () => ({
  conversation_id: chat.id,
  messages: chat.turns.map((turn) => turn.message),
});

// A later summary never replaces the clear marker: both lines are shown.
export function takeSummary(summary) {
  if (summary?.cleared) chat.clearedUpto = summary.upto;
  chat.summary = summary?.text ? summary : null;
}

export function takeReport({ summary, shortened, dropped, details, tokens_after, window }) {
  takeSummary(summary);
  Object.assign(chat, { shortened, dropped, details, window, used: tokens_after });
}

// While `isBusy()`, this tab is itself about to save.
export function followOtherTabs(isBusy, changed) {
  addEventListener("storage", ({ key }) => {
    if (key === KEY && !isBusy()) changed(load());
  });
}
