// One proposal: what it says, its evidence, and the decisions that it allows.

import { button, el, when } from "../shared/dom.js";
import { highlight } from "./highlight.js";

export const statement = ({ name, value }) =>
  el("p", { className: "statement" }, el("span", { dir: "auto" }, name), el("bdi", {}, value));

// `decide(proposal, decision, options)` records a decision.
export function waitingCard(proposal, decide) {
  const { value, replaces, evidence, grounded, status } = proposal;
  const input = el("input", { value, ariaLabel: "Edited value", dir: "auto", hidden: true });
  const approve = (keep_both) => {
    const edited = input.hidden || input.value === value ? {} : { edited_value: input.value };
    decide(proposal, "approve", { keep_both, ...edited });
  };
  const edit = () => {
    input.hidden = false;
    input.select();
  };
  input.onkeydown = ({ key, isComposing }) => {
    if (isComposing) return;
    if (key === "Enter") approve(false);
    if (key === "Escape") {
      input.hidden = true;
      card.focus();
    }
  };
  const action = (label, key, onclick, className = "") =>
    button(label, onclick, { ariaKeyShortcuts: key, className });
  const card = el("li", { className: "card", tabIndex: 0 },
    statement(proposal),
    input,
    replaces && el("p", { className: "replaces" }, "Replaces ", el("del", { dir: "auto" }, replaces)),
    evidence.map((found) => quotation(found, value)),
    el("p", { className: "small" },
      status === "PROPOSAL_STATUS_STALE" && warning("The fact changed since this was proposed"),
      !grounded && warning("Not in the quoted words"),
      origin(proposal)),
    el("div", { className: "actions" },
      action("Approve", "A", () => approve(false), "primary"),
      replaces && action("Keep both", "B", () => approve(true)),
      action("Edit", "E", edit),
      action("Reject", "R", () => decide(proposal, "reject")),
      action("Dismiss", "D", () => decide(proposal, "dismiss"))));
  return card;
}

export function refusedRow(proposal, decide) {
  const how = proposal.status === "PROPOSAL_STATUS_REJECTED" ? "Rejected" : "Dismissed";
  return el("li", { className: "row" },
    el("div", {},
      statement(proposal),
      el("p", { className: "small" }, `${how} ${when(proposal.decided_at)} · `, origin(proposal))),
    button("Reopen", () => decide(proposal, "reopen")));
}

const warning = (text) => el("span", { className: "badge" }, text);

const origin = ({ scope, model, created_at }) =>
  `About ${scope?.user || "no user"} · proposed by ${model}, ${when(created_at)}`;

function quotation({ quote, role, index }, value) {
  const speaker = role === "ROLE_USER" ? "User" : "Assistant";
  return el("blockquote", {},
    el("p", { dir: "auto" }, highlight(quote, value)),
    el("footer", { className: "small" }, `${speaker}, message ${index + 1}`));
}
