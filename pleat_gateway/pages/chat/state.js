// The chat, which lives in this browser: one for each tenant and user, shared by their tabs.
// It refers to messages by id. Positions exist only in a request and its response.

import { who } from "../shared/who.js";
import { read, write } from "./storage.js";

export const KEY = `pleat.chat.${JSON.stringify([who.tenant, who.user])}`;

// randomUUID is missing from pages served over plain HTTP.
const newId = () => crypto.getRandomValues(new BigUint64Array(2)).reduce((id, n) => id + n.toString(36), "");

// A turn holds an OpenAI message. It may also have `cleared`, and a reply may have `unfinished`,
// a `note` on how its prompt was fitted, and the ids of the turns that were `recalled` for it.
export const newTurn = (message) => ({ id: newId(), message });

// What the last report said of the prompt.
export const UNFITTED = { summary: null, marks: {}, details: [] };

// The report's lists of messages. `marks` has the turns' ids for each.
const MARKS = ["shortened", "dropped", "quoted", "pinned"];

export const blank = () => ({
  id: newId(),
  model: "",
  turns: [],
  ...UNFITTED,
  used: 0,
  window: 0,
  proposals: {}, // By id: the ids of the turns that each came from.
  activeAt: 0,
  proposedAt: 0, // The `activeAt` of the last request for proposals.
});

export let chat;
const otherTabs = new BroadcastChannel(KEY);

function show(stored) {
  chat = stored;
  dispatchEvent(new Event("chatchange"));
}

// Runs `edit` on the stored chat, which may be newer than `chat`, and tells every tab.
export async function change(edit) {
  show(await write(KEY, (stored = blank()) => {
    edit(stored);
    return stored;
  }));
  otherTabs.postMessage(null);
}

otherTabs.onmessage = async () => show(await read(KEY));

export const removeTurn = (id) => change((stored) => {
  stored.turns = stored.turns.filter((turn) => turn.id !== id);
});

// A reply is stored before its first word, to hold its place.
export const isEmpty = ({ message }) => !message.content && !message.tool_calls;

// The turns that a model may read.
export const liveTurns = () => chat.turns.filter((turn) => !turn.cleared && !isEmpty(turn));

export const requestFor = (turns) =>
  ({ conversation_id: chat.id, model: chat.model, messages: turns.map((turn) => turn.message) });

// In each of these, `sent` holds the turns of the request that the service is answering.

export const idsOf = (indexes, sent) => indexes.flatMap((index) => sent[index]?.id ?? []);

export function takeMarks(stored, report, sent) {
  const { summary } = report;
  stored.summary = summary?.text ? { ...summary, upto: sent[summary.upto].id } : null;
  stored.marks = Object.fromEntries(MARKS.map((mark) => [mark, idsOf(report[mark] ?? [], sent)]));
}

export function takeReport(stored, report, sent) {
  const live = new Set(stored.turns.filter((turn) => !turn.cleared).map((turn) => turn.id));
  if (!sent.every((turn) => live.has(turn.id))) return; // Another tab has changed them.
  takeMarks(stored, report, sent);
  stored.details = report.details;
  stored.used = report.tokens_after;
  stored.window = knownWindow(report);
}

export const knownWindow = ({ window, window_source }) =>
  window_source === "WINDOW_SOURCE_DEFAULT" ? 0 : window;

// Pleat 0.1 kept the chat in localStorage, and referred to messages by position.
function fromRelease1() {
  const old = JSON.parse(localStorage.getItem(KEY));
  if (!old) return null;
  const { clearedUpto = -1, summary, shortened, dropped, ...same } = old;
  const turns = old.turns.map((turn, index) => ({ ...turn, id: newId(), cleared: index <= clearedUpto }));
  const stored = { ...blank(), ...same, turns };
  takeMarks(stored, { summary, shortened, dropped }, turns);
  // Under the old id, the service would still hide that many messages.
  return clearedUpto < 0 ? stored : { ...stored, id: newId() };
}

chat = await write(KEY, (stored) => fromRelease1() ?? stored ?? blank());
localStorage.removeItem(KEY);
