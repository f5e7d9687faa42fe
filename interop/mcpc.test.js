// Apify's command-line client runs tasks on tools that have none.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { SLOW, slow, slowText } from "./support/calls.js";
import { Sandbox, local, run } from "./support/sandbox.js";

test("mcpc on server-everything through lro", async (t) => {
  const sandbox = new Sandbox(t);
  sandbox.configure("[defaults]", 'poll_interval = "200ms"', sandbox.upstream());
  const servers = join(sandbox.dir, "mcp.json");
  writeFileSync(servers, JSON.stringify({ mcpServers: { lro: sandbox.lro } }));

  async function mcpc(...args) {
    const running = run(process.execPath, [local("node_modules/.bin/mcpc"), "--json", ...args], { env: sandbox.env });
    running.child.stdin.end();
    return JSON.parse((await running).stdout);
  }
  const call = (flag, seconds) => mcpc("@lro", "tools-call", flag, SLOW, JSON.stringify(slow(seconds).arguments));

  sandbox.defer(() => mcpc("close", "@lro"));
  await mcpc("connect", `${servers}:lro`, "@lro");

  await t.test("tools-call --task", async () => {
    assert.deepEqual((await call("--task", 1)).content, [{ type: "text", text: slowText(1) }]);
  });

  let taskId;
  await t.test("tools-call --detach", async () => {
    const task = await call("--detach", 120);
    assert.equal(task.status, "working");
    taskId = task.taskId;
  });
  await t.test("tasks-list", async () => {
    const { tasks } = await mcpc("@lro", "tasks-list");
    assert.deepEqual(tasks.map(({ status }) => status).sort(), ["completed", "working"]);
    assert.equal(tasks.find(({ status }) => status === "working").taskId, taskId);
  });
  await t.test("tasks-get", async () => assert.equal((await mcpc("@lro", "tasks-get", taskId)).status, "working"));
  await t.test("tasks-cancel", async () => {
    assert.equal((await mcpc("@lro", "tasks-cancel", taskId)).status, "cancelled");
    assert.equal((await mcpc("@lro", "tasks-get", taskId)).status, "cancelled");
  });
});
