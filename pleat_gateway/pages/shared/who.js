// Who is at the page. The token lasts only as long as the tab.

import { button, byId, el } from "./dom.js";

const storageOf = (field) => (field === "token" ? sessionStorage : localStorage);
const stored = (field) => storageOf(field).getItem(`pleat.${field}`);
const user = stored("user") ?? "guest";

export const who = {
  user,
  reviewer: stored("reviewer") ?? user,
  tenant: stored("tenant") ?? "",
  token: stored("token") ?? "",
};

// The chat page asks for the `user`, and the review page for the `reviewer`.
const person = byId("who").name;

const input = (name, label, properties) => el("label", {}, label,
  el("input", { name, value: who[name], autocapitalize: "off", ...properties }));

function save({ target: form }) {
  for (const [field, value] of new FormData(form)) {
    storageOf(field).setItem(`pleat.${field}`, value.trim());
  }
  location.reload();
}

const dialog = el("dialog", { ariaLabel: "Who you are" },
  el("form", { method: "dialog", onsubmit: save },
    el("h2", {}, "Who you are"),
    el("p", { className: "small" }, "A token is needed only if the services ask for one."),
    input(person, person === "user" ? "User" : "Reviewer"),
    input("tenant", "Tenant"),
    input("token", "Token", {
      type: "password",
      autocomplete: "off",
      pattern: "[ -~]*", // A header can hold nothing else.
      title: "A token has only ASCII letters, digits and punctuation.",
    }),
    el("div", { className: "actions" },
      el("button", { className: "primary" }, "Save"),
      button("Cancel", () => dialog.close()))));

export const askWho = () => dialog.showModal();

document.body.append(dialog);
byId("who").textContent = [who.tenant, who[person] || `no ${person}`].filter(Boolean).join(" / ");
byId("who").title = `Change the ${person}, tenant or token`;
byId("who").onclick = askWho;
