// The review page: a queue of proposals, what was refused, and one user's facts.

import { button, byId, drawList, focusRow, number } from "../shared/dom.js";
import { problemLine } from "../shared/notice.js";
import { decide, selection, undecided } from "./decisions.js";
import { NEW_FACT, editFact, exportUser, factRow, showFactsOf } from "./facts.js";
import { onKey } from "./keys.js";
import { refusedRow, waitingCard } from "./proposal.js";
import { draw, focusedId, refresh, show, showMore, state } from "./state.js";

const READ_AHEAD = 30; // More cards are read when the focus is this near the end.
const selectAll = byId("all").control;
let drawnProblem;

const withState = (item) => ({
  ...item,
  selected: state.selected.has(item.id),
  editing: state.edits.has(item.id),
  saving: state.saving.get(item.id),
  unsaved: state.unsaved.get(item.id),
});

function drawPage() {
  const { shown, problem } = state;
  for (const id of ["user", "query"]) if (byId(id) !== document.activeElement) byId(id).value = state[id];
  byId("everyone").checked = state.everyone;
  if (problem?.message !== drawnProblem) {
    byId("problem").replaceChildren(problem ? problemLine(problem, button("Try again", refresh)) : "");
    drawnProblem = problem?.message;
  }
  byId("ledger").hidden = !shown;
  byId("ledger").classList.toggle("outdated", Boolean(problem));
  if (!shown) return;
  drawQueue();
  drawFacts(shown);
  for (const list of ["waiting", "refused", "facts"]) byId(`more-${list}`).hidden = !state[list].more;
}

function drawQueue() {
  const { waiting, refused, saving } = state;
  const [left, selected] = [undecided().length, selection().length];
  const wasEmpty = !byId("waiting").children.length;
  drawList(byId("waiting"), waiting.items.map(withState), waitingCard);
  // While a reopened proposal is in both lists, its id is its card's.
  const isWaiting = new Set(waiting.items.map(({ id }) => id));
  drawList(byId("refused"), refused.items.filter(({ id }) => !isWaiting.has(id)).map(withState), refusedRow);
  if (wasEmpty && document.activeElement.matches("body, #everyone")) focusRow(waiting.items[0]?.id);

  byId("progress").textContent = [
    left && `${number(left)}${waiting.more ? "+" : ""} waiting`,
    selected && `${number(selected)} selected`,
    saving.size && `saving ${number(saving.size)}…`,
  ].filter(Boolean).join(" · ");
  byId("all").hidden = !left;
  byId("bulk").hidden = !selected;
  Object.assign(selectAll, { checked: selected === left, indeterminate: selected > 0 && selected < left });
}

function drawFacts({ user, query }) {
  const facts = state.edits.has(NEW_FACT.id) ? [NEW_FACT, ...state.facts.items] : state.facts.items;
  const rows = facts.map((fact) => ({ ...fact, user, editing: state.edits.has(fact.id) }));
  drawList(byId("facts"), rows, factRow);
  byId("facts-title").textContent = `Facts about ${user || "no user"}`;
  byId("no-facts").textContent = query
    ? "No fact matches."
    : "Approved proposals appear here, and go to the model in this user's chats.";
}

const bulkButton = (label, key, className = "") =>
  button(label, () => decide(selection(), label.toLowerCase()), {
    ariaLabel: `${label} selected`,
    ariaKeyShortcuts: `Shift+${key}`,
    title: `Shift+${key}`,
    className,
  });

byId("bulk").append(
  bulkButton("Approve", "A", "primary"), bulkButton("Reject", "R"), bulkButton("Dismiss", "D"));
selectAll.onchange = () => {
  state.selected = new Set(selectAll.checked ? undecided().map(({ id }) => id) : []);
  draw();
};
byId("waiting").addEventListener("focusin", () => {
  if (state.waiting.items.slice(-READ_AHEAD).some(({ id }) => id === focusedId())) showMore(state.waiting);
});
for (const list of ["waiting", "refused", "facts"]) byId(`more-${list}`).onclick = () => showMore(state[list]);
byId("user").onchange = ({ target }) => show({ user: target.value.trim() });
byId("everyone").onchange = ({ target }) => show({ everyone: target.checked });
byId("query").oninput = ({ target }) => show({ query: target.value.trim() });
byId("to-facts").onclick = () => showFactsOf(state.user);
byId("add").onclick = () => editFact(NEW_FACT);
byId("export").onclick = () => exportUser(state.shown.user);
addEventListener("keydown", onKey);
addEventListener("statechange", drawPage);

draw();
refresh();
