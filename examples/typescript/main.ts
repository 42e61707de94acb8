// Fits a conversation, streams a reply, asks for proposals and reads an error's reason.
//
//   make clients-typescript && cd examples/typescript && npm start
//
// CONTEXT_ADDRESS, DISTILL_ADDRESS, MODEL and PLEAT_TOKEN replace the defaults below.

import { ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

import { ErrorInfoSchema } from "./gen/error_details_pb.js";
import { Role } from "./gen/pleat/chat/v1/chat_pb.js";
import { ContextService } from "./gen/pleat/context/v1/context_pb.js";
import { DistillService } from "./gen/pleat/distill/v1/distill_pb.js";

const {
  CONTEXT_ADDRESS = "127.0.0.1:50051",
  DISTILL_ADDRESS = "127.0.0.1:50052",
  MODEL = "utility_model",
  PLEAT_TOKEN,
} = process.env;

const connect = (address: string) => createGrpcTransport({ baseUrl: `http://${address}` });
const context = createClient(ContextService, connect(CONTEXT_ADDRESS));
const distill = createClient(DistillService, connect(DISTILL_ADDRESS));
const options = { headers: new Headers(PLEAT_TOKEN ? { authorization: `Bearer ${PLEAT_TOKEN}` } : {}) };

const orders = Array.from({ length: 2000 }, (_, n) => `Order ${n}: lentil soup, delivered.`);
const conversation = {
  scope: { tenant: "example", user: "typescript" },
  id: "chat-1",
  messages: [
    { role: Role.USER, content: "I am vegetarian. What do I usually order?" },
    { role: Role.ASSISTANT, toolCalls: [{ id: "call-1", name: "list_orders", arguments: "{}" }] },
    { role: Role.TOOL, toolCallId: "call-1", content: orders.join("\n") },
  ],
};
const prompt = { conversation, model: MODEL, window: 2000 };

// Fit is for a gateway that calls the model itself: it sends `messages`.
const { messages, report } = await context.fit({ prompt }, options);
console.log(`Fit: ${messages.length} messages, ${report?.tokensAfter} of ${report?.window} tokens`);

// Chat fits, calls the model and recovers from a refusal.
for await (const { event } of context.chat({ prompt }, options)) {
  if (event.case === "delta") process.stdout.write(event.value.text);
  if (event.case === "done") console.log(`\nFinished: ${event.value.finishReason}`);
}

const { proposals } = await distill.propose({ conversation, model: MODEL }, options);
for (const { name, value } of proposals) console.log(`Proposed: ${name} = ${value}`);

try {
  await context.fit({ prompt: { model: MODEL } }, options); // It has no conversation.
} catch (thrown) {
  const error = ConnectError.from(thrown);
  const [info] = error.findDetails(ErrorInfoSchema);
  if (!info) throw error; // From gRPC itself, or from a proxy.
  console.log(`Refused: ${info.reason}: ${error.rawMessage}`);
}
