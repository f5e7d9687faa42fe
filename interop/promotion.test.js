// A slow call outlasts the host's timeout, with the TypeScript SDK 1.x as a polling client.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ErrorCode } from "@modelcontextprotocol/sdk/types.js";
import { CANCEL, collect, completes, envelope, question, slow, slowText } from "./support/calls.js";
import { Sandbox } from "./support/sandbox.js";
import { attentive, connect } from "./support/sdk.js";

const impatient = [undefined, { timeout: 2000 }];
const weather = { name: "get-structured-content", arguments: { location: "Chicago" } };
const drizzle = { temperature: 36, conditions: "Light rain / drizzle", humidity: 82 };

test("directly, a 5 s call runs into a 2 s timeout", async (t) => {
  const sandbox = new Sandbox(t);
  const client = await connect(sandbox, sandbox.everything);
  await assert.rejects(client.callTool(slow(5), ...impatient), { code: ErrorCode.RequestTimeout });
});

test("through lro, the same call gives its result", async (t) => {
  const sandbox = new Sandbox(t);
  sandbox.configure("[defaults]", 'promote_after = "1s"', 'poll_wait = "1s"', sandbox.upstream());
  const client = await connect(sandbox);
  await completes(client, await client.callTool(slow(5), ...impatient), slowText(5), ...impatient);
});

test("a promoted call can be cancelled", async (t) => {
  const sandbox = new Sandbox(t);
  sandbox.configure("[defaults]", 'promote_after = "200ms"', sandbox.upstream());
  const client = await connect(sandbox);
  const { task_id } = envelope(await client.callTool(slow(60)));
  const reply = await client.callTool({ name: CANCEL, arguments: { id: task_id } });
  assert.deepEqual(envelope(reply), { status: "cancelled", task_id });
});

test("a tool with an outputSchema is promoted without the client throwing", async (t) => {
  const sandbox = new Sandbox(t);
  sandbox.configure("[defaults]", 'promote_after = "1s"', sandbox.upstream(), "max_concurrent = 1");
  const client = await connect(sandbox);
  assert.deepEqual((await client.callTool(weather)).structuredContent, drizzle);

  // The tool is instant, so it is made slow by waiting for the upstream's only slot.
  await client.callTool(slow(4));
  const handle = await client.callTool(weather);
  assert.ok(!handle.isError);
  assert.deepEqual(handle.structuredContent, envelope(handle));
  await completes(client, handle, drizzle);
});

test("a tool with an outputSchema runs in task mode without the client throwing", async (t) => {
  const sandbox = new Sandbox(t);
  sandbox.configure(sandbox.upstream(), `[tools.${weather.name}]`, 'mode = "task"');
  const client = await connect(sandbox);
  const handle = await client.callTool(weather);
  assert.ok(!handle.isError);
  await completes(client, handle, drizzle);
});

test("a task's question reaches a polling client", async (t) => {
  const sandbox = new Sandbox(t);
  sandbox.configure("[defaults]", 'mode = "task"', sandbox.upstream());
  const client = await connect(sandbox, sandbox.lro, attentive());
  const reply = await collect(client, await client.callTool(question));
  assert.equal(envelope(reply).status, "completed");
  assert.match(JSON.stringify(reply), /Name: Grace/);
  assert.equal(client.asked.length, 1);
});
