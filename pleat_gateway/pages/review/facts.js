// One user's facts: each with its history, and adding, editing, forgetting and exporting them.

import { badge, button, byId, count, day, disclosure, el, focusEditor, when } from "../shared/dom.js";
import { tell } from "../shared/notice.js";
import { who } from "../shared/who.js";
import { ask, draw, save, show, state } from "./state.js";

export const NEW_FACT = { id: "new-fact", name: "", value: "", history: [] };

export const statement = ({ name, value }) =>
  el("p", { className: "statement" }, el("span", { dir: "auto" }, name), el("bdi", {}, value));

export function showFactsOf(user) {
  show({ user, query: "" });
  byId("facts-title").focus();
}

// Opens the editor of a fact or a proposal on `typed` or, with null, closes it.
export function setEdit(id, typed) {
  if (typed === null) state.edits.delete(id);
  else state.edits.set(id, typed);
  draw();
  focusEditor(id);
  document.activeElement.select?.();
}

export const editFact = ({ id }) => setEdit(id, {});

// `fact` also has its `user`, and says whether it is `editing`.
export function factRow(fact) {
  const { id, history, expires_at } = fact;
  if (fact.editing) return el("li", {}, editor(fact));
  const ended = new Date(expires_at) <= new Date();
  const quiet = { className: "quiet" };
  const how = history.at(-1).retracts ? "Retracted" : "Expired";
  return el("li", { className: `row${ended ? " ended" : ""}`, tabIndex: -1 },
    statement(fact),
    el("div", {}, button("Edit", () => editFact(fact), quiet), button("Forget", () => forget(fact), quiet)),
    expires_at && el("p", { className: "badges" },
      badge(`${ended ? how : "Expires"} ${day(expires_at)}`, "plain")),
    disclosure(id, `History: ${count(history.length, "version")}`,
      el("ol", {}, history.map(version).reverse())));
}

function version(step, index, history) {
  const { value, reviewer, at, said_at, proposed_value, model, expires_at } = step;
  return el("li", {},
    el("bdi", {}, value),
    ` ${verbFor(step, history[index - 1])}${reviewer && ` by ${reviewer}`}, ${when(at)}.`,
    proposed_value && ` The model proposed “${proposed_value}”.`,
    model && said_at && ` Said ${day(said_at)}.`,
    expires_at && !step.retracts && ` Until ${day(expires_at)}.`);
}

function verbFor({ value, retracts, model, proposed_value }, previous) {
  if (retracts) return "retracted";
  if (model) return proposed_value ? "edited and approved" : "approved";
  if (!previous) return "added";
  return value === previous.value ? "had its expiry changed" : "edited";
}

// A fact expires at the start of its date, in the reviewer's time zone.
const dateOf = (time) => (time ? new Date(time).toLocaleDateString("sv") : "");
const timeOf = (date) => (date ? new Date(`${date}T00:00`) : null);

function editor(fact) {
  const { id } = fact;
  const typed = state.edits.get(id); // Only the fields that have been typed in.
  const fields = () => ({ name: fact.name, value: fact.value, expiry: dateOf(fact.expires_at), ...typed });
  const field = (name, label, properties) => el("label", {}, label, el("input", {
    value: fields()[name],
    dir: "auto",
    oninput: ({ target }) => { typed[name] = target.value; },
    ...properties,
  }));
  const onsubmit = (event) => {
    event.preventDefault();
    if (state.saving.has(id)) return;
    tell("Saving…");
    (id === NEW_FACT.id ? add : update)(fact, fields());
  };
  const onkeydown = ({ key, isComposing }) => { if (key === "Escape" && !isComposing) setEdit(id, null); };
  return el("form", { className: "editor", onsubmit, onkeydown },
    id === NEW_FACT.id ? field("name", "Name", { required: true }) : statement(fact),
    field("value", "Value", { required: true }),
    field("expiry", "Expires on (optional)", { type: "date", max: "9999-12-30" }),
    el("div", { className: "actions" },
      el("button", { className: "primary" }, "Save"),
      button("Cancel", () => setEdit(id, null))));
}

const add = ({ id, user }, { name, value, expiry }) => save([id], "Saving", async () => {
  const fact = { name, value, expires_at: timeOf(expiry) };
  const { added, withheld } = await ask("add-fact", { user, reviewer: who.reviewer, ...fact });
  if (withheld.length) throw new Error("That holds a secret, which is never stored. Change it and try again.");
  state.edits.delete(id);
  byId("add").focus();
  tell(added ? `Added: ${name}.` : `That is a fact already: ${name}.`);
});

// `seen` is the fact as it is shown above the editor. If it has changed since, nothing is saved.
const update = (seen, { value, expiry }) => save([seen.id], "Saving", async () => {
  const { id, user } = seen;
  const changes = {
    ...(value !== seen.value && { value }),
    ...(expiry !== dateOf(seen.expires_at) && { expires_at: timeOf(expiry), never_expires: !expiry }),
  };
  if (Object.keys(changes).length) {
    const request = { user, id, reviewer: who.reviewer, replaces: seen.value, ...changes };
    const saved = await ask("update-fact", request);
    state.facts.items = state.facts.items.map((fact) => (fact.id === id ? saved : fact));
  }
  state.edits.delete(id);
  tell(`Saved: ${seen.name}.`);
});

function forget({ id, user, name }) {
  if (!confirm(`Forget “${name}” and its history for good?`)) return;
  save([id], "Forgetting", async () => {
    await ask("forget", { user, fact_id: id });
    state.facts.items = state.facts.items.filter((fact) => fact.id !== id);
    tell(`Forgotten: ${name}.`);
  });
}

export const exportUser = (user) => save([], "", async () => {
  tell("Exporting…");
  const data = JSON.stringify(await ask("export", { user }), null, 2);
  const href = URL.createObjectURL(new Blob([data], { type: "application/json" }));
  el("a", { href, download: `pleat-${user || "no-user"}.json` }).click();
  URL.revokeObjectURL(href);
  tell(`Exported all that is stored about ${user || "no user"}.`);
});
