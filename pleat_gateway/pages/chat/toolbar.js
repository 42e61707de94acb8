// The model picker, and the meter that shows how full its window is.

import { listModels } from "../shared/api.js";
import { byId, el } from "../shared/dom.js";
import { chat, save } from "./state.js";

const UTILITY = "utility_model";
let windows = new Map();

export const modelForProposals = () => (windows.has(UTILITY) ? UTILITY : chat.model);

// With no model configured, any LiteLLM model string may be typed.
export async function drawPicker() {
  windows = new Map((await listModels()).map((model) => [model.id, model.context_length]));
  const names = [...windows.keys()];
  if (names.length && !windows.has(chat.model)) {
    chat.model = names.find((name) => name !== UTILITY) ?? UTILITY;
  }
  const picker = names.length
    ? el("select", {}, names.map((name) => new Option(name, name)))
    : el("input", { placeholder: "Model: openai/gpt-4o", autocapitalize: "off" });
  const onchange = () => {
    Object.assign(chat, { model: picker.value.trim(), window: 0 });
    save();
    drawMeter();
  };
  Object.assign(picker, { value: chat.model, ariaLabel: "Model", onchange });
  byId("picker").replaceChildren(picker);
  drawMeter();
}

export function drawMeter() {
  const size = chat.window || windows.get(chat.model);
  const [used, of] = [chat.used, size ?? 0].map((n) => n.toLocaleString("en"));
  byId("meter").value = size ? chat.used / size : 0;
  byId("fullness").textContent = size ? `${used} of ${of} tokens` : "";
}
