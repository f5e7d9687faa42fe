// Streamable HTTP of the old era, towards the host and towards the upstream.

import assert from "node:assert/strict";
import { test } from "node:test";
import { completes, echo, echoed, question, slow, slowText } from "./support/calls.js";
import { EVERYTHING, Sandbox, local } from "./support/sandbox.js";
import { attentive, connect } from "./support/sdk.js";

const defaults = ["[defaults]", 'promote_after = "1s"', 'poll_interval = "200ms"'];

async function exercise(t, client) {
  await t.test("a fast call", async () => assert.deepEqual((await client.callTool(echo)).content, echoed));
  await t.test("a promoted call", async () => completes(client, await client.callTool(slow(2)), slowText(2)));
  await t.test("a question", async () => assert.match(JSON.stringify(await client.callTool(question)), /Name: Grace/));
  await t.test("a task stream", async () => {
    const messages = await Array.fromAsync(client.experimental.tasks.callToolStream(slow(0.5)));
    assert.equal(messages[0].type, "taskCreated");
    assert.equal(messages.at(-1).result.content[0].text, slowText(0.5));
  });
  await t.test("a prompt and a resource", async () => {
    const { messages } = await client.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } });
    assert.match(messages[0].content.text, /Oslo/);
    const { contents } = await client.readResource({ uri: "demo://resource/dynamic/text/7" });
    assert.match(contents[0].text, /^Resource 7/);
  });
}

test("the SDK 1.x client on `lro serve --listen`", async (t) => {
  const sandbox = new Sandbox(t);
  const url = await sandbox.configure(...defaults, sandbox.upstream()).listen();
  const client = await connect(sandbox, url, attentive());
  await exercise(t, client);
  await t.test("the session's end", () => client.transport.terminateSession());
});

test("server-everything as a `url` upstream", async (t) => {
  const sandbox = new Sandbox(t);
  const args = ["--import", local("support/loopback.js"), EVERYTHING, "streamableHttp"];
  const url = await sandbox.serve(process.execPath, args);
  sandbox.configure(...defaults, "[upstreams.everything]", `url = "${url}"`);
  await exercise(t, await connect(sandbox, sandbox.lro, attentive()));
});
