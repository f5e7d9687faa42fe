// A task outlives the host that started it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { CHECK, completes, envelope, slow, slowText } from "./support/calls.js";
import { Sandbox } from "./support/sandbox.js";
import { connect } from "./support/sdk.js";

test("a client starts a task and closes, and a new client collects the result", async (t) => {
  const sandbox = new Sandbox(t);
  sandbox.configure("[defaults]", 'mode = "task"', sandbox.upstream());
  const first = await connect(sandbox);
  const handle = await first.callTool(slow(6));

  const closing = performance.now();
  await first.close();
  assert.ok(performance.now() - closing < 2000, "lro exits before the SDK resorts to a signal");

  const second = await connect(sandbox);
  const { tasks } = envelope(await second.callTool({ name: CHECK, arguments: {} }));
  assert.deepEqual(tasks.map(({ task_id }) => task_id), [envelope(handle).task_id]);
  await completes(second, handle, slowText(6));
});
