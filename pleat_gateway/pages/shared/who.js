// Whose chat and facts the pages show. The token lasts only as long as the tab.

import { button, byId, el } from "./dom.js";

export const who = {
  user: localStorage.getItem("pleat.user") ?? "guest",
  tenant: localStorage.getItem("pleat.tenant") ?? "",
  token: sessionStorage.getItem("pleat.token") ?? "",
};

const inputs = {
  user: el("input", { value: who.user, autocapitalize: "off" }),
  tenant: el("input", { value: who.tenant, autocapitalize: "off" }),
  token: el("input", { value: who.token, type: "password", autocomplete: "off" }),
};

function save() {
  localStorage.setItem("pleat.user", inputs.user.value.trim());
  localStorage.setItem("pleat.tenant", inputs.tenant.value.trim());
  sessionStorage.setItem("pleat.token", inputs.token.value.trim());
  location.reload();
}

const dialog = el("dialog", { ariaLabel: "Who you are" },
  el("form", { method: "dialog", onsubmit: save },
    el("h2", {}, "Who you are"),
    el("p", { className: "small" }, "A token is needed only if the services ask for one."),
    el("label", {}, "User", inputs.user),
    el("label", {}, "Tenant", inputs.tenant),
    el("label", {}, "Token", inputs.token),
    el("div", { className: "actions" },
      el("button", { className: "primary" }, "Save"),
      button("Cancel", () => dialog.close()))));

export const askWho = () => dialog.showModal();

document.body.append(dialog);
byId("who").textContent = [who.tenant, who.user || "no user"].filter(Boolean).join(" / ");
byId("who").title = "Change the user, tenant or token";
byId("who").onclick = askWho;
