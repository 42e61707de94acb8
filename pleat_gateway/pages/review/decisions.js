// Deciding proposals, and undoing that.

import { button, count, focusEditor, focusRow } from "../shared/dom.js";
import { complain, tell } from "../shared/notice.js";
import { who } from "../shared/who.js";
import { showFactsOf } from "./facts.js";
import { ask, draw, focusedId, save, setCards, state } from "./state.js";

const WORDS = {
  approve: ["Approving", "Approved"],
  reject: ["Rejecting", "Rejected"],
  dismiss: ["Dismissing", "Dismissed"],
  reopen: ["Reopening", "Reopened"],
};
const undoable = []; // The proposals of each decision, the latest last.
let latest; // The last decision that was asked for.

export const undecided = () => state.waiting.items.filter(({ id }) => !state.saving.has(id));

export const selection = () => undecided().filter(({ id }) => state.selected.has(id));

export const ownerOf = (proposal) => proposal.scope?.user ?? "";

// The undecided card after (1) or before (-1) the one with this id.
export function neighbour(id, direction) {
  const cards = direction > 0 ? state.waiting.items : state.waiting.items.toReversed();
  const further = cards.slice(cards.findIndex((card) => card.id === id) + 1);
  return further.find((card) => !state.saving.has(card.id));
}

const isTyping = () => document.activeElement.matches("input:not([type=checkbox], [readonly])");

// The request is made now, from the card as the reviewer sees it, however long it then waits.
function requestFor(proposal, decision, keep_both) {
  const { id, value, replaces } = proposal;
  const request = { id, decision, user: ownerOf(proposal), reviewer: who.reviewer };
  if (decision !== "approve") return request;
  const edit = state.edits.get(id) ?? value;
  return { ...request, replaces, keep_both, edited_value: edit === value ? null : edit };
}

export function decide(proposals, decision, keepBoth = false) {
  const fresh = proposals.filter(({ id }) => !state.saving.has(id));
  if (!fresh.length) return;
  const requests = fresh.map((proposal) => requestFor(proposal, decision, keepBoth));
  const before = focusedId();
  const mine = (latest = {});
  save(fresh.map(({ id }) => id), WORDS[decision][0], async () => {
    const outcome = await resolve(requests);
    if (outcome.done.length && decision !== "reopen") undoable.push(outcome.done);
    report(outcome, decision);
    // Back to a card that needs another look, unless the reviewer has gone on to other things.
    const [again] = outcome.again;
    const hasWaited = latest === mine && focusedId() === mine.focus && !isTyping();
    if (again && hasWaited) focusEditor(again.id);
  });
  if (state.saving.has(before)) focusRow((neighbour(before, 1) ?? neighbour(before, -1))?.id);
  mine.focus = focusedId();
}

// Waits its turn, so that it undoes a decision that is still being saved.
export const undo = () => save([], "", async () => {
  const proposals = undoable.pop();
  if (!proposals) return tell("There is no decision to undo.");
  const outcome = await resolve(proposals.toReversed().map((proposal) => requestFor(proposal, "reopen")));
  const failed = proposals.filter(({ id }) => state.unsaved.has(id));
  if (failed.length) undoable.push(failed);
  report(outcome, "reopen");
  setCards([...state.waiting.items, ...outcome.done]);
  draw();
  focusRow(outcome.done.at(-1)?.id);
});

// Sorts the proposals into those that are `done` and those to decide `again`.
async function resolve(requests) {
  const outcome = { done: [], again: [], error: null };
  for (const request of requests) {
    const { id, decision } = request;
    try {
      const proposal = await ask("resolve", request);
      const isStale = decision === "approve" && proposal.status === "PROPOSAL_STATUS_STALE";
      outcome[isStale ? "again" : "done"].push(proposal);
      replaceCard(id, isStale && proposal);
    } catch (error) {
      outcome.error = error;
      if (error.code === "already_decided" || error.code === "not_found") replaceCard(id, null);
      else {
        outcome.again.push({ id });
        state.unsaved.set(id, error.message); // Later news may soon replace the notice.
      }
    }
    state.saving.delete(id);
    draw();
  }
  return outcome;
}

function replaceCard(id, proposal) {
  state.waiting.items = state.waiting.items.flatMap((card) => (card.id === id ? proposal || [] : card));
  state.selected.delete(id);
  state.unsaved.delete(id);
  if (!proposal) state.edits.delete(id);
}

function report({ done, again, error }, decision) {
  const name = (some) => (some.length === 1 ? some[0].name : count(some.length, "proposal"));
  const stale = again.filter(({ status }) => status);
  const news = [
    done.length && `${WORDS[decision][1]}: ${name(done)}.`,
    stale.length && `The fact has changed, so decide again: ${name(stale)}.`,
    error?.message,
  ].filter(Boolean).join(" ");
  const user = done.length === 1 ? ownerOf(done[0]) : state.user;
  const steps = [
    user !== state.user && button(`Facts about ${user || "no user"}`, () => showFactsOf(user)),
    done.length && decision !== "reopen" && button("Undo", undo, { ariaKeyShortcuts: "U" }),
  ];
  if (error) complain(Object.assign(error, { message: news }), steps);
  else tell(news, steps);
}
