// Streams one reply into the chat, and says how its prompt was fitted.

import { stream } from "../shared/api.js";
import { byId, count, number } from "../shared/dom.js";
import { failure } from "../shared/errors.js";
import { requireModel } from "./models.js";
import {
  change, chat, idsOf, isEmpty, liveTurns, newTurn, removeTurn, requestFor, takeReport,
} from "./state.js";
import { waitFor } from "./task.js";

const SAVE_MS = 40;

export async function reply(signal) {
  await requireModel();
  const sent = liveTurns();
  const turn = { ...newTurn({ role: "assistant", content: "" }), unfinished: true };
  await change((stored) => stored.turns.push(turn));

  // Another tab may have cleared or deleted the reply meanwhile, and that holds.
  const save = () => change((stored) => {
    Object.assign(stored.turns.find(({ id }) => id === turn.id) ?? {}, turn);
  });
  // Deltas that arrive while a save waits for its turn share that save.
  let [facts, timer] = [0, null];
  let saving = Promise.resolve();
  const saveSoon = () => {
    timer ??= setTimeout(async () => {
      await saving;
      timer = null;
      saving = save().catch(() => {}); // The last save reports the failure.
    }, SAVE_MS);
  };
  try {
    waitFor("Waiting for Pleat");
    for await (const event of stream("chat", requestFor(sent), signal)) {
      const { report, delta, message } = event;
      if ("facts" in event) {
        facts = event.facts;
        waitFor("Summarising older messages, if the chat needs it"); // The rest of a fit is quick.
      }
      if (delta) {
        waitFor(null);
        extend(turn.message, delta);
        saveSoon();
      }
      if (message) {
        turn.message = { ...message, content: message.content ?? turn.message.content };
        turn.unfinished = false;
      }
      if (report) {
        const retrying = report.attempts > 1 ? ", which rejected a longer prompt" : "";
        waitFor(`Waiting for ${chat.model}${retrying}`);
        turn.note = describe(report, facts, event.finish_reason);
        turn.recalled = idsOf(report.recalled, sent);
        report.tokens_after += event.usage?.completion_tokens ?? 0;
        await change((stored) => takeReport(stored, report, sent));
      }
    }
    if (turn.unfinished) throw failure({ code: "stream_interrupted" });
    if (isEmpty(turn)) throw new Error("The model's reply has no text. Try again.");
  } finally {
    clearTimeout(timer);
    await (isEmpty(turn) ? removeTurn(turn.id) : save());
    byId("spoken").textContent = turn.message.content;
  }
}

function extend(message, { text, refusal, reasoning }) {
  message.content += text + refusal;
  if (reasoning) message.reasoning_content = (message.reasoning_content ?? "") + reasoning;
}

// `facts` counts the approved facts, and is null if they could not be read.
function describe(report, facts, finishReason) {
  const { summary, shortened, dropped, attempts, tokens_before, tokens_after } = report;
  const cuts = [
    summary?.text && `${count(summary.covers, "message")} summarised`,
    shortened.length && `${count(shortened.length, "tool result")} shortened`,
    dropped.length && `${count(dropped.length, "message")} dropped`,
    attempts > 1 && `${count(attempts - 1, "rejection")} from the model's server`,
  ].filter(Boolean);
  const leftOut = report.facts_left_out.length;
  const sizes = `${number(tokens_before)} to ${count(tokens_after, "token")}`;
  const some = leftOut ? `${number(facts - leftOut)} of ` : "";
  return [
    cuts.length && `Fitted from ${sizes}: ${cuts.join(", ")}.`,
    report.fold_error && "No summary could be made this time.",
    report.truncated_by_server && "The model's server cut the prompt.",
    finishReason === "length" && "The reply reached its length limit.",
    facts && `The model was told ${some}${count(facts, "approved fact")}.`,
    facts === null && "Approved facts could not be read, so the model was told none.",
  ].filter(Boolean).join(" ");
}
