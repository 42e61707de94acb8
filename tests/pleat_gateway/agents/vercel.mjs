// Vercel's AI SDK on its defaults: `node vercel.mjs URL whole|streamed`. It prints the last answer.

import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [url, way] = process.argv.slice(2);
const rows = (number) => Array.from({ length: 60 }, (_, n) => `Row ${number}.${n} sold ${n * 7}.`);
const read_page = tool({
  description: "Read one page of the report.",
  inputSchema: z.object({ number: z.number() }),
  execute: ({ number }) => `Page ${number}. ${rows(number).join(" ")}`,
});
const result = await (way === "streamed" ? streamText : generateText)({
  model: createOpenAI({ baseURL: `${url}/v1` })("m"),
  prompt: "Read the report, page by page.",
  tools: { read_page },
  stopWhen: stepCountIs(20),
});
console.log(await result.text);
