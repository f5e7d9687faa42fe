// A connected client sees an edit of lro.toml.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { completes, echo, echoed } from "./support/calls.js";
import { Sandbox, eventually } from "./support/sandbox.js";
import { connect } from "./support/sdk.js";

test("a tool changes mode and a second server appears, without reconnecting", async (t) => {
  const sandbox = new Sandbox(t);
  const first = (mode) => [sandbox.upstream(), "[tools.echo]", `mode = "${mode}"`];
  const client = await connect(sandbox.configure(...first("passthrough")));
  assert.deepEqual((await client.callTool(echo)).content, echoed);

  // Like a host, this client lists again only when it is told to.
  let tools = [];
  client.setNotificationHandler(ToolListChangedNotificationSchema, async () => ({ tools } = await client.listTools()));
  const listed = (name) => tools.find((tool) => tool.name === name) ?? assert.fail(`${name} was not announced`);

  sandbox.configure(...first("task"));
  await eventually(() => assert.equal(listed("echo").execution?.taskSupport, "optional"));
  await completes(client, await client.callTool(echo), echoed[0].text);

  sandbox.configure(...first("task"), sandbox.upstream("second"), 'prefix = "second_"');
  await eventually(() => listed("second_echo"));
  assert.deepEqual((await client.callTool({ ...echo, name: "second_echo" })).content, echoed);
});
