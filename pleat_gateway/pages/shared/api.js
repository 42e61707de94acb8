// Calls to the gateway. They fail with an Error that has a `code` and words for a person.

import { failure } from "./errors.js";
import { who } from "./who.js";

async function request(name, body, signal) {
  const response = await fetch(`pleat/${name}`, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      "X-Pleat-Tenant": encodeURIComponent(who.tenant),
      ...(who.token && { Authorization: `Bearer ${who.token}` }),
    },
    body: JSON.stringify({ user: who.user, ...body }),
    signal,
  }).catch(disconnected);
  if (response.ok) return response;
  // A proxy in front of the gateway answers with something other than JSON.
  throw failure((await response.json().catch(disconnected)).error ?? { code: "disconnected" });
}

function disconnected({ name, message }) {
  throw failure({ code: name === "TimeoutError" ? "timed_out" : "disconnected", message });
}

export const call = async (name, body, signal) =>
  (await request(name, body, signal)).json().catch(disconnected);

// Yields the data of each server-sent event.
export async function* stream(name, body, signal) {
  const response = await request(name, body, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { done, value } = await reader.read().catch(disconnected);
    if (done) return;
    const lines = (unfinished + value).split("\n\n");
    unfinished = lines.pop();
    for (const event of lines.map((line) => JSON.parse(line.slice("data: ".length)))) {
      if (event.error) throw failure(event.error);
      yield event;
    }
  }
}
