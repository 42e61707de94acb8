// The gateway's errors are written for programmers. This says them to the person at the page.

import { who } from "./who.js";

const FIELDS = {
  edited_value: "The value",
  value: "The value",
  name: "The name",
  instructions: "The text after /compact",
  query: "The search",
  reviewer: "Your name",
  user: "The user's name",
  tenant: "The tenant",
  messages: "The chat's messages",
};

// The message starts with a field's path, such as `facts[0].value`.
function invalid(message) {
  const [, field, problem] = message.match(/^(?:\S+\.)?(\w+) (.*?)(?: \(limits\.\w+\))?\.?$/s) ?? [];
  if (!Object.hasOwn(FIELDS, field)) return `Pleat could not accept that: ${message}`;
  return `${FIELDS[field]} ${problem}. Change it and try again.`;
}

function denied(message) {
  const right = message.match(/the (\w+) right/)?.[1];
  if (right) return `This page needs a token with the “${right}” right.`;
  return "This token may not do that here. Check the tenant, or enter another token.";
}

// Each is a sentence, or makes one from the gateway's message.
const WORDS = {
  disconnected: "The gateway cannot be reached. Check that it is running, and try again.",
  unreachable: "Pleat's services are not answering. Check that they are running, and try again.",
  store_unavailable: "Pleat cannot reach its database. Try again in a moment.",
  overloaded: "Pleat is busy. Try again in a moment.",
  timed_out: "That took too long. Try again.",
  unauthenticated: who.token ? "That token was not accepted." : "This page needs a token.",
  permission_denied: denied,
  invalid_request: invalid,
  not_found: "That no longer exists: someone has deleted it.",
  already_decided: "Someone else has decided or changed that already. Look at it again.",
  superseded: "This was changed from somewhere else meanwhile. Try again.",
  context_length_exceeded: "The last message is too long for the model. Edit it, or delete it.",
  model_not_found: "Pleat does not know that model. Choose another.",
  model_unavailable: "The model is not answering. Try again in a moment.",
  model_auth: "The model's provider did not accept Pleat's key. Ask whoever runs Pleat to check it.",
  model_rejected: (message) => `The model's server would not take this chat. ${message}`,
  tools_unsupported: "This model cannot read the chat's tool calls. Choose another.",
  rate_limit_exceeded: "The model's provider is limiting requests. Wait a little, and try again.",
  stream_interrupted: "The reply broke off. Try again.",
  unusable_answer: "The model's answer could not be used. Try again.",
};

export function failure({ code, message = "" }) {
  const words = WORDS[code] ?? "Something went wrong in Pleat. Try again, or look in its log.";
  const error = new Error(typeof words === "string" ? words : words(message), { cause: message });
  return Object.assign(error, { code });
}

export const needsToken = ({ code }) => code === "unauthenticated" || code === "permission_denied";
