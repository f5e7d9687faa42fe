// @modelcontextprotocol/client 2.x speaks 2026-07-28 to lro, in front of a server that doesn't.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { answer, collect, completes, echo, echoed, question, slow, slowText } from "./support/calls.js";
import { Sandbox, eventually } from "./support/sandbox.js";

const transports = {
  stdio: (sandbox) => new StdioClientTransport({ ...sandbox.lro, stderr: "pipe" }),
  HTTP: async (sandbox) => new StreamableHTTPClientTransport(await sandbox.listen()),
};

for (const [name, open] of Object.entries(transports)) {
  test(`the 2.x client on ${name}`, async (t) => {
    const sandbox = new Sandbox(t);
    const config = ["[defaults]", 'promote_after = "1s"', sandbox.upstream()];
    const transport = await open(sandbox.configure(...config));
    const client = new Client(
      { name: "interop", version: "1.0.0" },
      { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: "auto" } },
    );
    client.setRequestHandler("elicitation/create", () => answer);
    sandbox.record(transport.stderr);
    sandbox.defer(() => client.close());
    await client.connect(transport);
    await client.listTools();

    await t.test("negotiates the new era", () => assert.equal(client.getNegotiatedProtocolVersion(), "2026-07-28"));
    await t.test("a fast call", async () => assert.deepEqual((await client.callTool(echo)).content, echoed));
    await t.test("a promoted call", async () => completes(client, await client.callTool(slow(2)), slowText(2)));
    await t.test("a question", async () => assert.match(JSON.stringify(await client.callTool(question)), /Name: Grace/));

    await t.test("a change of the tool list", async () => {
      let changes = 0;
      client.setNotificationHandler("notifications/tools/list_changed", () => changes++);
      const subscription = await client.listen({ toolsListChanged: true });
      sandbox.configure(...config, `[tools.${question.name}]`, 'mode = "task"');
      await eventually(() => assert.notEqual(changes, 0));
      await subscription.close();
    });
    await t.test("a task's question", async () => {
      assert.match(JSON.stringify(await collect(client, await client.callTool(question))), /Name: Grace/);
    });
  });
}
