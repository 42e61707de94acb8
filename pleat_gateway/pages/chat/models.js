// The model picker, and the meter that shows how full its window is.

import { call } from "../shared/api.js";
import { byId, el, number } from "../shared/dom.js";
import { change, chat, knownWindow } from "./state.js";

const UTILITY = "utility_model";
let windows = null; // By model, once the services have answered.

export const modelForProposals = () => (windows.has(UTILITY) ? UTILITY : chat.model);

const choose = (model) => change((stored) => Object.assign(stored, { model, window: 0 }));

// With no model configured, any LiteLLM model string may be typed.
export async function loadModels() {
  if (windows) return;
  const models = await call("models");
  const names = models.map(({ name }) => name);
  if (names.length && !names.includes(chat.model)) {
    await choose(names.find((name) => name !== UTILITY) ?? UTILITY);
  }
  windows = new Map(models.map((model) => [model.name, knownWindow(model)]));
  const picker = names.length
    ? el("select", {}, names.map((name) => new Option(name, name)))
    : el("input", { placeholder: "Model: openai/gpt-6-sol", autocapitalize: "off" });
  const onchange = () => choose(picker.value.trim());
  byId("picker").replaceChildren(Object.assign(picker, { ariaLabel: "Model", onchange }));
  drawModel();
}

export async function requireModel() {
  await loadModels();
  if (!chat.model) throw new Error("Type a model's name in the box below, such as openai/gpt-6-sol.");
}

export function drawModel() {
  const picker = byId("picker").firstElementChild;
  if (picker && picker !== document.activeElement) picker.value = chat.model;
  const size = chat.window || windows?.get(chat.model);
  byId("meter").hidden = !size;
  byId("meter").value = size ? chat.used / size : 0;
  byId("fullness").textContent = size
    ? `${number(chat.used)} of ${number(size)} tokens`
    : `${number(chat.used)} tokens, window unknown`;
}
