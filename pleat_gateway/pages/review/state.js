// All that the review page shows, by id, and the queue in which its calls wait their turn.

import { call } from "../shared/api.js";
import { needsToken } from "../shared/errors.js";
import { complain } from "../shared/notice.js";
import { who } from "../shared/who.js";

const PAGE = 100;
const RETRY_MS = 3000;
const TIMEOUT_MS = 30_000; // A call that hangs would hold up all those behind it.

// Whose data is shown is kept in the address, so that Back and a reload come back to it.
const address = new URLSearchParams(location.hash.slice(1));

export const state = {
  user: address.get("user") ?? who.user,
  everyone: address.has("all"),
  query: "",
  shown: null, // The `user`, `everyone` and `query` that the lists were read for.
  waiting: { items: [], more: false, limit: PAGE },
  refused: { items: [], more: false, limit: PAGE },
  facts: { items: [], more: false, limit: PAGE },
  problem: null, // Why the lists could not be read.
  saving: new Map(), // What is being done to each proposal or fact.
  unsaved: new Map(), // Why the last decision on a card failed.
  selected: new Set(),
  edits: new Map(), // What has been typed in each open editor.
};

export const draw = () => dispatchEvent(new Event("statechange"));

export const ask = (name, body) => call(name, body, AbortSignal.timeout(TIMEOUT_MS));

let last = Promise.resolve();
let queued = 0;
let retry;
const otherTabs = new BroadcastChannel("pleat.review");

// Runs `job` after the earlier ones. One change can make other proposals stale, so the lists are
// read again after the last. As the reading takes its turn too, it never shows an older state.
function inTurn(job) {
  queued += 1;
  last = last.then(job).catch(complain).then(() => --queued || read()).finally(draw);
}

export const refresh = () => inTurn(() => {});

// Marks the items with these ids as `doing` something until `job` has run.
export function save(ids, doing, job) {
  for (const id of ids) state.saving.set(id, doing);
  draw();
  inTurn(() => job().finally(() => {
    for (const id of ids) state.saving.delete(id);
    draw();
    otherTabs.postMessage(null);
  }));
}

export function show(whose) {
  Object.assign(state, whose);
  const fields = { user: state.user, ...(state.everyone && { all: "" }) };
  history.replaceState(null, "", `#${new URLSearchParams(fields)}`);
  draw();
  refresh();
}

export function showMore(list) {
  if (!list.more || list.limit > list.items.length) return;
  list.limit += PAGE;
  refresh();
}

async function read() {
  clearTimeout(retry);
  const { user, everyone, query } = state;
  const proposals = (list) => ask(list, { user, all_users: everyone, limit: state[list].limit });
  try {
    const [waiting, refused, facts] = await Promise.all([
      proposals("waiting"),
      proposals("refused"),
      ask("facts", { user, query, limit: state.facts.limit }),
    ]);
    if (everyone !== state.shown?.everyone) places.clear();
    // The card that is being read stays even if someone else has decided it, or the next key
    // would land on another.
    const focused = state.waiting.items.filter(({ id }) => id === focusedId());
    setCards([...focused.map((card) => ({ ...card, gone: true })), ...waiting.items]);
    state.waiting.more = waiting.more;
    Object.assign(state.refused, refused);
    Object.assign(state.facts, facts);
    Object.assign(state, { shown: { user, everyone, query }, problem: null });
  } catch (error) {
    state.problem = error;
    if (needsToken(error)) state.shown = null;
    else retry = setTimeout(refresh, RETRY_MS);
  }
}

export const focusedId = () => document.activeElement.closest(".card")?.id;

const places = new Map();

// Each card keeps the place at which it first appeared, and doubted ones come last.
export function setCards(cards) {
  for (const { id } of cards) if (!places.has(id)) places.set(id, places.size);
  const doubted = ({ check }) => check === "CHECK_DOUBTED";
  state.waiting.items = [...new Map(cards.map((card) => [card.id, card])).values()]
    .sort((a, b) => doubted(a) - doubted(b) || places.get(a.id) - places.get(b.id));
}

otherTabs.onmessage = refresh;
addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("beforeunload", (event) => state.saving.size && event.preventDefault());
