// What server-everything answers directly, it answers through lro.

import assert from "node:assert/strict";
import { test } from "node:test";
import { LoggingMessageNotificationSchema, ResourceUpdatedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { CANCEL, CHECK, SLOW, slow } from "./support/calls.js";
import { LRO, Sandbox, eventually } from "./support/sandbox.js";
import { attentive, connect } from "./support/sdk.js";

const TEXT = "demo://resource/dynamic/text/7";
const link = { url: "https://example.invalid/consent", elicitationId: "consent" };

const CALLS = [
  ["echo", { message: 'héllo "🌍"\n' }],
  ["echo", { message: 7 }],
  ["get-annotated-message", { messageType: "error", includeImage: true }],
  ["get-env", {}],
  ["get-resource-links", { count: 3 }],
  ["get-resource-reference", { resourceType: "Text", resourceId: 2 }],
  ["get-roots-list", {}],
  ["get-structured-content", { location: "New York" }],
  ["get-sum", { a: 0.1, b: 0.2 }],
  ["get-tiny-image", {}],
  ["gzip-file-as-resource", { name: "hi.gz", data: "data:text/plain,hi", outputType: "resource" }],
  ["no-such-tool", {}],
  ["trigger-elicitation-request", {}],
  ["trigger-sampling-request", { prompt: "Say it back" }],
  ["trigger-url-elicitation", link],
  ["trigger-url-elicitation", { ...link, errorPath: true }],
];

const PROMPTS = [
  ["simple-prompt"],
  ["args-prompt", { city: "Oslo" }],
  ["args-prompt", {}],
  ["completable-prompt", { department: "Sales", name: "Eve" }],
  ["resource-prompt", { resourceType: "Text", resourceId: "3" }],
  ["no-such-prompt"],
];

/** A result or an error, less the clock times and random ids that the server puts in. */
async function outcome(promise) {
  const settled = await promise.then(
    (result) => ({ result }),
    ({ code, message, data }) => ({ error: { code, message, data } }),
  );
  return JSON.parse(JSON.stringify(settled).replace(/\d+:\d\d:\d\d\s[AP]M|[\da-f]{8}-[\da-f-]{27}/g, "…"));
}

test("server-everything behind `lro serve --`", async (t) => {
  const sandbox = new Sandbox(t);
  const { command, args, env } = sandbox.everything;
  const direct = await connect(sandbox, sandbox.everything, attentive());
  const proxied = await connect(sandbox, { command: LRO, args: ["serve", "--", command, ...args], env }, attentive());

  /** Does the same with both clients. Only what is marked `fails` may end in a JSON-RPC error. */
  const same = (name, act, { fails = false } = {}) =>
    t.test(name, async () => {
      const [expected, actual] = await Promise.all([direct, proxied].map((client) => outcome(act(client))));
      assert.equal("error" in expected, fails, JSON.stringify(expected));
      assert.deepEqual(actual, expected);
    });

  await t.test("tools/list, but for tasks and widened output schemas", async () => {
    const [theirs, { tools }] = await Promise.all([direct.listTools(), proxied.listTools()]);
    const untouched = (tool) => ({ ...tool, execution: null, outputSchema: "outputSchema" in tool });
    assert.deepEqual(tools.slice(0, -2).map(untouched), theirs.tools.map(untouched));
    assert.deepEqual(tools.slice(-2).map(({ name }) => name), [CHECK, CANCEL]);
  });
  await t.test("instructions", () => assert.ok(proxied.getInstructions().includes(direct.getInstructions().trim())));

  for (const [name, input] of CALLS) {
    const call = (client) => client.callTool({ name, arguments: input });
    await same(`tools/call ${name} ${JSON.stringify(input)}`, call, { fails: "errorPath" in input });
  }
  await same("the questions that those calls asked", async ({ asked }) => {
    assert.equal(asked.length, 3);
    return asked;
  });
  await same(`progress of ${SLOW}`, async (client) => {
    const steps = [];
    const result = await client.callTool(slow(0.6), undefined, { onprogress: (step) => steps.push(step) });
    // The SDK drops a last step that it reads together with the result.
    return [steps[0] ?? assert.fail("no progress"), result];
  });

  await same("prompts/list", (client) => client.listPrompts());
  for (const [name, input] of PROMPTS) {
    const fails = name === "no-such-prompt" || JSON.stringify(input) === "{}";
    const get = (client) => client.getPrompt({ name, arguments: input });
    await same(`prompts/get ${name} ${JSON.stringify(input ?? null)}`, get, { fails });
  }

  await same("resources/list", (client) => eventually(async () => {
    const list = await client.listResources();
    assert.ok(list.resources.some(({ name }) => name === "hi.gz"));
    return list;
  }));
  await same("resources/read of each", async (client) => {
    const { resources } = await client.listResources();
    return Promise.all(resources.map(({ uri }) => client.readResource({ uri })));
  });
  await same("resources/templates/list", (client) => client.listResourceTemplates());
  await same("resources/read by a template", (client) => client.readResource({ uri: TEXT }));
  await same("resources/read of an unknown URI", (client) => client.readResource({ uri: "demo://none" }), { fails: true });

  await same("completion of a prompt's argument", (client) =>
    client.complete({
      ref: { type: "ref/prompt", name: "completable-prompt" },
      argument: { name: "name", value: "" },
      context: { arguments: { department: "Sales" } },
    }),
  );
  await same("completion of a template's variable", (client) =>
    client.complete({
      ref: { type: "ref/resource", uri: "demo://resource/dynamic/text/{resourceId}" },
      argument: { name: "resourceId", value: "4" },
    }),
  );

  /** The first notification that a toggle's timer sends. */
  async function toggled(client, name, schema) {
    const heard = [];
    client.setNotificationHandler(schema, ({ params }) => heard.push(params));
    const started = await client.callTool({ name, arguments: {} });
    const first = await eventually(() => heard[0] ?? assert.fail(`${name} sent nothing`));
    return { started, first, stopped: await client.callTool({ name, arguments: {} }) };
  }
  await same("a subscription's updates", async (client) => [
    await client.subscribeResource({ uri: TEXT }),
    await toggled(client, "toggle-subscriber-updates", ResourceUpdatedNotificationSchema),
    await client.unsubscribeResource({ uri: TEXT }),
  ]);
  await same("log messages", async (client) => {
    await client.setLoggingLevel("debug");
    const { started, stopped } = await toggled(client, "toggle-simulated-logging", LoggingMessageNotificationSchema);
    return [started, stopped];
  });
  await same("ping", (client) => client.ping());
});
