// One approved fact, with each value that it has had.

import { button, count, el, when } from "../shared/dom.js";
import { statement } from "./proposal.js";

export function factRow(fact, forget) {
  const ask = () => confirm(`Forget “${fact.name}” and its history for good?`) && forget(fact);
  return el("li", { className: "row" },
    el("div", {},
      statement(fact),
      el("details", { className: "small" },
        el("summary", {}, `History: ${count(fact.history.length, "version")}`),
        el("ol", {}, fact.history.toReversed().map(version)))),
    button("Forget", ask));
}

function version({ value, reviewer, at, conversation_id }) {
  const by = reviewer && ` by ${reviewer}`;
  const from = conversation_id && `, from chat ${conversation_id}`;
  return el("li", {}, el("bdi", {}, value), ` approved${by}, ${when(at)}${from}`);
}
