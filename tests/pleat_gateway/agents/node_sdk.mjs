// Run by test_node_sdk.py, which scripts the model. The SDK finds the gateway in OPENAI_BASE_URL.

import assert from "node:assert/strict";
import OpenAI from "openai";

const openai = new OpenAI({ maxRetries: 0 });
const { completions } = openai.chat;
const hi = { model: "m", messages: [{ role: "user", content: "Hi" }] };

assert.deepEqual((await openai.models.list()).data.map(({ id }) => id), ["m", "utility_model"]);

for (const stream of [false, true]) {
  const cities = [];
  const weather = {
    name: "weather",
    parameters: { type: "object", properties: { city: { type: "string" } } },
    parse: JSON.parse,
    function: ({ city }) => `${cities.push(city)} degrees`,
  };
  const usage = stream && { stream_options: { include_usage: true } };
  const tools = [{ type: "function", function: weather }];
  const runner = completions.runTools({ ...hi, tools, stream, ...usage });
  assert.equal(await runner.finalContent(), "Cold in Oslo, and mild in Lima. 🎉");
  assert.deepEqual(cities, ["Oslo", "Lima"]);
  assert.ok((await runner.totalUsage()).completion_tokens > 0);

  const unknown = completions.create({ ...hi, model: "other", stream });
  await assert.rejects(unknown, { status: 404, code: "model_not_found" });
}

const turn = [...hi.messages, { role: "assistant", content: "The cat sat on a mat and then ran to his old red box. ".repeat(15) }];
const messages = [...Array(40).fill(turn).flat(), ...hi.messages];
const fitted = await completions.stream({ ...hi, messages }).finalChatCompletion();
assert.equal(fitted.choices[0].message.content, "It fits.");
assert.ok(fitted.pleat.summary.covers > 0);

const broken = completions.stream(hi).finalContent();
await assert.rejects(broken, { code: "stream_interrupted" });
