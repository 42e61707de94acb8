// The message box: its draft, which outlasts a reload, and its commands.

import { button, byId, count } from "../shared/dom.js";
import { complain } from "../shared/notice.js";
import { clear, compact, send } from "./actions.js";
import { KEY } from "./state.js";
import { task } from "./task.js";

const MOST_CHARACTERS = 1_000_000;
const draft = byId("draft");

function setDraft(text) {
  draft.value = text;
  saveDraft();
}

const saveDraft = () => sessionStorage.setItem(KEY, draft.value);

function submit() {
  const text = draft.value.trim();
  if (!text) return;
  // The text leaves the box once it is stored. Whatever was typed meanwhile stays.
  const take = () => setDraft(draft.value.replace(text, "").trimStart());
  const giveBack = () => setDraft(`${text}\n${draft.value}`.trim());
  const [, word, rest] = text.match(/^\/(\p{L}+)(?:\s+(.*))?$/su) ?? [];
  const command = word?.toLowerCase();
  if (!command || task) return send(text, take);
  if (command === "compact" || (command === "clear" && !rest)) {
    take();
    return command === "clear" ? clear() : compact(rest, giveBack);
  }
  const problem = command === "clear"
    ? "To hide everything so far from the model, send /clear by itself."
    : `There is no /${word}. The commands are /compact and /clear.`;
  complain(new Error(problem), button("Send it as a message", () => send(text, take)));
}

// Checked before the text goes in, since a box takes many seconds to lay out megabytes.
addEventListener("beforeinput", (event) => {
  const { target: box, data } = event;
  if (!data || !box.matches("textarea")) return;
  const length = box.value.length - (box.selectionEnd - box.selectionStart) + data.length;
  if (length <= MOST_CHARACTERS) return;
  event.preventDefault();
  const sizes = `${count(length, "character")}, and a message here may have a million`;
  complain(new Error(`That is too long for the model: it has ${sizes}. Paste a part of it.`));
});

draft.value = sessionStorage.getItem(KEY) ?? draft.value;
draft.oninput = saveDraft;
draft.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  submit();
};
byId("send").onclick = submit;
