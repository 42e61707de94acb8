// The one thing that this tab is doing, which the user can stop, and what it is waiting for.

import { byId } from "../shared/dom.js";
import { complain, hush, tell } from "../shared/notice.js";

export let task = null; // An AbortController.
let ticker, reminder;

// Runs `action`. If that fails or is stopped, `nextStep(error)` gives the buttons to offer.
export async function run(action, nextStep = () => []) {
  if (task) {
    reminder = tell("Wait for this to finish, or press Stop.");
    return;
  }
  setTask(new AbortController());
  hush();
  try {
    await action(task.signal);
  } catch (error) {
    if (task.signal.aborted) tell("Stopped.", nextStep(error));
    else complain(error, nextStep(error));
  }
  waitFor(null);
  setTask(null);
  reminder?.remove();
  // The button that was pressed has often gone, and the focus with it.
  if (document.activeElement.matches("body, [hidden]")) byId("draft").focus();
}

function setTask(next) {
  task = next;
  dispatchEvent(new Event("chatchange"));
}

// Says what the task is waiting for, and for how long. Most waits are too short to mention.
export function waitFor(what) {
  clearInterval(ticker);
  byId("wait").hidden = true;
  if (!what) return;
  const start = Date.now();
  ticker = setInterval(() => {
    const seconds = Math.floor((Date.now() - start) / 1000);
    byId("wait").textContent = seconds < 3 ? `${what}…` : `${what}… ${seconds} s`;
    byId("wait").hidden = false;
  }, 500);
}
