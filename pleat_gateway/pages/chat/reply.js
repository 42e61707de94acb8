// Streams one reply into the chat, and says how its prompt was fitted.

import { call, complete } from "../shared/api.js";
import { byId, count } from "../shared/dom.js";
import { complain } from "../shared/notice.js";
import { chat, conversation, takeReport } from "./state.js";
import { drawComingReply } from "./transcript.js";

export async function reply(signal) {
  const extend = drawComingReply();
  const facts = await knownFacts();
  const { conversation_id, messages } = conversation();
  const body = { model: chat.model, messages, pleat: { conversation_id, facts } };
  const turn = { message: { role: "assistant", content: "" }, note: "This reply is unfinished." };
  try {
    for await (const { choices: [choice], pleat: report, usage } of complete(body, signal)) {
      if (choice) {
        addDelta(turn.message, choice.delta);
        extend(choice.delta);
      }
      if (report) {
        takeReport(report);
        turn.note = describe(report, facts.length, choice.finish_reason);
      }
      if (usage) chat.used += usage.completion_tokens;
    }
    if (!turn.message.content) throw new Error("The model's reply has no text.");
  } finally {
    if (turn.message.content) chat.turns.push(turn);
    byId("spoken").textContent = turn.message.content;
  }
}

// Asked on each turn, so that a forgotten fact is gone at once. The chat works without them.
async function knownFacts() {
  try {
    return (await call("facts")).map(({ name, value }) => `${name}: ${value}`);
  } catch (error) {
    complain(new Error(`Replying without approved facts: ${error.message}`));
    return [];
  }
}

// Extras such as signed thinking are kept, since some models need them back.
function addDelta(message, { role, ...fields }) {
  for (const [name, value] of Object.entries(fields)) {
    message[name] = typeof value === "string" ? (message[name] ?? "") + value : value;
  }
}

function describe(report, facts, finishReason) {
  const { summary, shortened, dropped, attempts, tokens_before, tokens_after } = report;
  const cuts = [
    summary?.text && `${count(summary.covers, "message")} summarised`,
    shortened.length && `${count(shortened.length, "tool result")} shortened`,
    dropped.length && `${count(dropped.length, "message")} dropped`,
    attempts > 1 && `${count(attempts - 1, "refusal")} from the model server`,
  ].filter(Boolean);
  const sizes = `${tokens_before.toLocaleString("en")} to ${count(tokens_after, "token")}`;
  return [
    cuts.length && `Fitted from ${sizes}: ${cuts.join(", ")}.`,
    report.fold_error && `No summary could be made: ${report.fold_error}`,
    report.truncated_by_server && "The model server cut the prompt.",
    finishReason === "length" && "The reply reached its length limit.",
    facts && `The model was told ${count(facts, "approved fact")}.`,
  ].filter(Boolean).join(" ");
}
