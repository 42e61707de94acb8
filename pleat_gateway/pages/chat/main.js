// The chat page, which is drawn again whenever the chat or the tab's task changes.

import { byId } from "../shared/dom.js";
import { needsToken } from "../shared/errors.js";
import { complain, tell } from "../shared/notice.js";
import { edit, end, isUnanswered, loadSample, offerToRetry, remove } from "./actions.js";
import "./composer.js";
import { drawModel, loadModels } from "./models.js";
import { proposeWhenIdle } from "./proposals.js";
import { chat } from "./state.js";
import { task } from "./task.js";
import { drawTranscript, onTurnActions } from "./transcript.js";

const RETRY_MS = 2000;

function draw() {
  drawTranscript();
  drawModel();
  byId("send").hidden = byId("sample").disabled = Boolean(task);
  byId("stop").hidden = !task;
  byId("end").disabled = Boolean(task) || !chat.turns.length;
  proposeWhenIdle();
}

// Keeps trying, since the page may be opened before the services are up.
async function connect(complaint) {
  try {
    await loadModels();
    complaint?.remove();
  } catch (error) {
    complaint ??= complain(error);
    if (!needsToken(error)) setTimeout(connect, RETRY_MS, complaint);
  }
}

onTurnActions({ edit, remove });
byId("stop").onclick = () => task?.abort();
byId("sample").onclick = loadSample;
byId("end").onclick = end;
addEventListener("chatchange", draw);

draw();
if (isUnanswered()) tell("The last message has no reply.", offerToRetry());
connect();
