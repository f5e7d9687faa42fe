// The tasks of 2025-11-25, where only one side has them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { collect, envelope, question, slow, slowText } from "./support/calls.js";
import { Sandbox } from "./support/sandbox.js";
import { attentive, connect } from "./support/sdk.js";

const research = (input) => ({ name: "simulate-research-query", arguments: input });

function start(t, client) {
  const sandbox = new Sandbox(t);
  sandbox.configure("[defaults]", 'promote_after = "1s"', 'poll_interval = "200ms"', sandbox.upstream());
  return connect(sandbox, sandbox.lro, client);
}

/** The stream's result, which must have come by way of a task. */
async function streamed(client, call) {
  const messages = await Array.fromAsync(client.experimental.tasks.callToolStream(call));
  assert.ifError(messages.at(-1).error);
  assert.match(messages.map(({ type }) => type).join(" "), /^taskCreated( taskStatus)+ result$/);
  return { ...messages.at(-1).result, taskId: messages[0].task.taskId };
}

test("the SDK's task stream works on a tool that has no tasks", async (t) => {
  const client = await start(t);
  const { content, taskId } = await streamed(client, slow(2));
  assert.deepEqual(content, [{ type: "text", text: slowText(2) }]);
  const { tasks } = await client.experimental.tasks.listTasks();
  assert.deepEqual(tasks.map((task) => [task.taskId, task.status]), [[taskId, "completed"]]);
});

test("the SDK's task stream carries a question", async (t) => {
  const client = await start(t, attentive());
  assert.match(JSON.stringify(await streamed(client, question)), /Name: Grace/);
});

test("a task-only tool works from a polling client", async (t) => {
  const client = await start(t);
  const { status, result } = envelope(await collect(client, await client.callTool(research({ topic: "tides" }))));
  assert.equal(status, "completed");
  assert.match(result, /^# Research Report: tides/);
});

test("a task-only tool's question reaches a polling client", async (t) => {
  const client = await start(t, attentive());
  const handle = await client.callTool(research({ topic: "python", ambiguous: true }));
  assert.match(envelope(await collect(client, handle)).result, /Clarification\*\*: User accepted/);
  assert.equal(client.asked.length, 1);
});
