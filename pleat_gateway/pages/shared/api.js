// Calls to the gateway. A failure is thrown as an Error with the gateway's message and status.

import { who } from "./who.js";

async function request(path, body, signal) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: {
      "Content-Type": "application/json",
      "X-Pleat-Tenant": encodeURIComponent(who.tenant),
      ...(who.token && { Authorization: `Bearer ${who.token}` }),
    },
    body: body && JSON.stringify({ user: who.user, ...body }),
    signal,
  });
  if (response.ok) return response;
  const failure = await response.json().catch(() => null);
  const message = failure?.error?.message ?? `The gateway answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const call = async (name, body = {}, signal) =>
  (await request(`pleat/${name}`, body, signal)).json();

export const listModels = async () => (await (await request("v1/models")).json()).data;

// Yields the chunks of a streamed completion.
export async function* complete(body, signal) {
  const streamed = { ...body, stream: true, stream_options: { include_usage: true } };
  const response = await request("v1/chat/completions", streamed, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const events = (unfinished + read.value).split("\n\n");
    unfinished = events.pop();
    for (const event of events) {
      const data = event.slice("data: ".length);
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("The reply broke off.");
}
