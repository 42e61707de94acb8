// One proposal: what it says, its evidence, and the decisions that it allows.

import { badge, button, day, el, focusRow, when } from "../shared/dom.js";
import { decide, ownerOf } from "./decisions.js";
import { setEdit, showFactsOf, statement } from "./facts.js";
import { highlight } from "./highlight.js";
import { draw, state } from "./state.js";

// `proposal` also says whether it is `selected`, `editing`, `saving`, `unsaved` or `gone` from the queue.
export function waitingCard(proposal) {
  const { id, value, replaces, retracts, saving, editing } = proposal;
  const action = (label, key, onclick, className = "") =>
    button(label, onclick, { ariaKeyShortcuts: key, className, disabled: Boolean(saving) });
  const approve = (keepBoth) => decide([proposal], "approve", keepBoth);
  const className = retracts ? "card retraction" : "card";
  return el("li", { className, tabIndex: 0, ariaBusy: Boolean(saving) },
    checkbox(proposal),
    statement(proposal),
    editing && editor(proposal, approve),
    consequence(proposal),
    el("p", { className: "badges" }, badges(proposal)),
    proposal.evidence.map((found) => quotation(found, value)),
    el("p", { className: "small" }, origin(proposal)),
    el("div", { className: "actions" },
      action("Approve", "A", () => approve(false), "primary"),
      replaces && !retracts && action("Keep both", "B", () => approve(true)),
      !retracts && action("Edit", "E", () => setEdit(id, state.edits.get(id) ?? value)),
      action("Reject", "R", () => decide([proposal], "reject")),
      action("Dismiss", "D", () => decide([proposal], "dismiss"))));
}

function checkbox({ id, name, selected }) {
  const onchange = () => {
    state.selected[selected ? "delete" : "add"](id);
    draw();
    focusRow(id);
  };
  const labels = { ariaLabel: `Select ${name}`, ariaKeyShortcuts: "X" };
  return el("input", { type: "checkbox", checked: selected, onchange, ...labels });
}

function editor({ id, saving }, approve) {
  const oninput = () => state.edits.set(id, input.value);
  const onkeydown = ({ key, isComposing, repeat }) => {
    if (isComposing || repeat) return;
    if (key === "Enter") approve(false);
    if (key === "Escape") setEdit(id, null);
  };
  const properties = { ariaLabel: "Edited value", dir: "auto", readOnly: Boolean(saving) };
  const input = el("input", { value: state.edits.get(id), oninput, onkeydown, ...properties });
  return el("div", { className: "editor" },
    input,
    button("Cancel", () => setEdit(id, null), { className: "quiet" }));
}

function consequence({ name, replaces, replaces_name, retracts }) {
  if (retracts) return el("p", { className: "replaces" }, "Retracts this fact: approval ends it");
  if (!replaces) return null;
  const fact = replaces_name && replaces_name !== name && `${replaces_name}: `;
  return el("p", { className: "replaces" }, "Replaces ", fact, el("del", { dir: "auto" }, replaces));
}

const CHECKS = {
  CHECK_CONFIRMED: ["Confirmed: the user said this", "good"],
  CHECK_DOUBTED: ["Doubted: the user may not have said this"],
  CHECK_UNSPECIFIED: ["Not checked", "plain"],
};

const badges = ({ check, grounded, status, saving, unsaved, gone }) => [
  saving ? badge(`${saving}…`, "plain") : badge(...CHECKS[check]),
  check === "CHECK_UNSPECIFIED" && !grounded && badge("Not in the quoted words"),
  status === "PROPOSAL_STATUS_STALE" && badge("The fact changed since this was proposed"),
  unsaved && !saving && badge(`Not saved. ${unsaved}`),
  gone && badge("No longer waiting"),
];

function quotation({ quote, role, speaker, index }, value) {
  const author = `${role === "ROLE_USER" ? "User" : "Assistant"}${speaker ? ` (${speaker})` : ""}`;
  return el("blockquote", {},
    el("p", { dir: "auto" }, highlight(quote, value)),
    el("footer", { className: "small" }, `${author}, message ${index + 1}`));
}

function origin(proposal) {
  const { model, said_at, created_at } = proposal;
  const user = ownerOf(proposal);
  return [
    "About ",
    button(user || "no user", () => showFactsOf(user), { className: "link", title: "Show this user's facts" }),
    ` · said ${day(said_at ?? created_at)} · proposed by ${model}`,
  ];
}

export function refusedRow(proposal) {
  const { status, reviewer, decided_at, saving } = proposal;
  const how = status === "PROPOSAL_STATUS_REJECTED" ? "Rejected" : "Dismissed";
  return el("li", { className: "row" },
    statement(proposal),
    button("Reopen", () => decide([proposal], "reopen"), { disabled: Boolean(saving) }),
    el("p", { className: "small" },
      `${how}${reviewer && ` by ${reviewer}`}, ${when(decided_at)}. `,
      origin(proposal)));
}
