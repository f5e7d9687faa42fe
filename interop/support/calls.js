// Calls to server-everything and lro's polling tools, for a client of either SDK.

import assert from "node:assert/strict";

export const SLOW = "trigger-long-running-operation";
export const CHECK = "check_long_running_task";
export const CANCEL = "cancel_long_running_task";

export const slow = (duration) => ({ name: SLOW, arguments: { duration, steps: 2 } });
export const slowText = (duration) => `Long running operation completed. Duration: ${duration} seconds, Steps: 2.`;
export const echo = { name: "echo", arguments: { message: "héllo" } };
export const echoed = [{ type: "text", text: "Echo: héllo" }];
export const question = { name: "trigger-elicitation-request", arguments: {} };
export const answer = { action: "accept", content: { name: "Grace" } };

export const envelope = (result) => JSON.parse(result.content[0].text);

/** Polls as a model would, from a handle to the reply that ends its task. `options` follow each request. */
export async function collect(client, handle, ...options) {
  const { task_id: id, status } = envelope(handle);
  assert.equal(status, "running");
  for (let attempt = 1; attempt <= 30; attempt++) {
    const reply = await client.callTool({ name: CHECK, arguments: { id, attempt } }, ...options);
    if (envelope(reply).status !== "running") return reply;
  }
  assert.fail(`Task ${id} never ended`);
}

/** Asserts that a handle's task completes with this result. */
export async function completes(client, handle, result, ...options) {
  const ended = envelope(await collect(client, handle, ...options));
  assert.deepEqual(ended, { status: "completed", task_id: envelope(handle).task_id, result });
}
