// Single-key shortcuts. They act on the card that has the focus, and never while typing.

import { byId, focusRow } from "../shared/dom.js";
import { neighbour, undo } from "./decisions.js";
import { focusedId } from "./state.js";

const STEPS = { J: 1, K: -1 };

// On a layout with another script, a key means the letter that it has on a US keyboard.
const letterOf = ({ key, code }) =>
  /^[\p{ASCII}\p{Script=Latin}]$/u.test(key) ? key.toUpperCase() : code.match(/^Key(.)$/)?.[1];

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=checkbox]), dialog *")) return;
  const [letter, id] = [letterOf(event), focusedId()];
  const control = event.shiftKey && !byId("bulk").hidden
    ? byId("bulk").querySelector(`[aria-keyshortcuts="Shift+${CSS.escape(letter)}"]`)
    : byId(id)?.querySelector(`[aria-keyshortcuts="${CSS.escape(letter)}"]`);
  if (!control && !STEPS[letter] && letter !== "U") return;
  event.preventDefault();
  if (STEPS[letter]) focusRow(neighbour(id, id ? STEPS[letter] : 1)?.id);
  else if (event.repeat) return; // A key that is held down must not decide the whole queue.
  else if (control) control.click();
  else undo();
}
