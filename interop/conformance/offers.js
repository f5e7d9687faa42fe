// The tools, prompts and resources that the conformance scenarios call by name.

import { setTimeout as sleep } from "node:timers/promises";

// The scenarios look at the types of binary content, never into it.
const bytes = Buffer.from("fixture").toString("base64");
const image = { type: "image", mimeType: "image/png", data: bytes };
const audio = { type: "audio", mimeType: "audio/wav", data: bytes };
const text = (text) => ({ type: "text", text });
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Embedded" } });
const say = (words) => ({ content: [text(words)] });
const fail = (words) => ({ ...say(words), isError: true });
const converse = (...blocks) => ({ messages: blocks.map((content) => ({ role: "user", content })) });

const string = { type: "string" };
const form = (properties, message = "Fill this in") => ({
  method: "elicitation/create",
  params: { message, requestedSchema: { type: "object", properties } },
});
const sample = (prompt) => ({
  method: "sampling/createMessage",
  params: { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 },
});
const who = form({ name: string });
const confirm = form({ confirm: { type: "boolean" } });
const roots = { method: "roots/list", params: {} };
const titled = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }));

const returning = (...content) => ({ run: () => ({ content }) });

/** A tool that asks each round's questions in turn, and returns all the answers. */
const asking = (...rounds) => ({
  async run(input, { ask }) {
    const answers = {};
    for (const round of rounds) Object.assign(answers, await ask(round instanceof Function ? round(input) : round));
    return say(`state-ok ${JSON.stringify(answers)}`);
  },
});

/** A tool that reports three steps by `log` or `progress`. */
const reporting = (channel) => ({
  async run(_, call) {
    for (const step of [0, 50, 100]) {
      call[channel](step);
      await sleep(50);
    }
    return say("Reported");
  },
});

/** A tool that adds an entry to a list. */
const growing = (list, offer) => ({
  run(_, { announce }) {
    const offers = { tools, prompts }[list];
    offers[`added_${Object.keys(offers).length}`] = offer;
    announce(list);
    return say("Added");
  },
});

export const tools = {
  test_simple_text: returning(text("Plain text")),
  test_image_content: returning(image),
  test_audio_content: returning(audio),
  test_embedded_resource: returning(embedded("test://embedded-resource")),
  test_multiple_content_types: returning(text("Three kinds"), image, embedded("test://mixed-content-resource")),
  test_error_handling: { run: () => fail("This tool always fails") },
  test_tool_with_logging: reporting("log"),
  test_logging_tool: reporting("log"),
  test_tool_with_progress: reporting("progress"),
  test_reconnection: returning(text("No stream was closed")),
  test_trigger_tool_change: growing("tools", returning(text("New"))),
  test_trigger_prompt_change: growing("prompts", { run: () => converse(text("New")) }),

  test_custom_header: {
    inputSchema: { type: "object", properties: { region: { ...string, "x-mcp-header": "Region" } } },
    run: ({ region }) => say(`Region ${region}`),
  },
  json_schema_2020_12_tool: {
    ...returning(text("Accepted")),
    inputSchema: {
      $schema: "https://json-schema.org/draft/2020-12/schema",
      type: "object",
      $defs: { address: { $anchor: "addressDef", type: "object", properties: { city: string } } },
      properties: { address: { $ref: "#/$defs/address" }, phone: string, email: string },
      allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
      if: { required: ["address"] },
      then: { required: ["phone"] },
      else: { required: ["email"] },
      additionalProperties: false,
    },
  },

  test_sampling: asking(({ prompt }) => ({ reply: sample(prompt) })),
  test_elicitation: asking(({ message }) => ({ user: form({ username: string, email: string }, message) })),
  test_missing_capability: asking({ greeting: sample("Greet") }),
  test_streaming_elicitation: asking({ who }),
  test_elicitation_sep1034_defaults: asking({
    defaults: form({
      name: { ...string, default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { ...string, enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  }),
  test_elicitation_sep1330_enums: asking({
    enums: form({
      untitledSingle: { ...string, enum: ["option1", "option2"] },
      titledSingle: { ...string, oneOf: titled("value1", "value2") },
      legacyEnum: { ...string, enum: ["opt1", "opt2"], enumNames: ["One", "Two"] },
      untitledMulti: { type: "array", items: { ...string, enum: ["option1", "option2"] } },
      titledMulti: { type: "array", items: { anyOf: titled("value1", "value2") } },
    }),
  }),

  test_input_required_result_elicitation: asking({ user_name: who }),
  test_input_required_result_sampling: asking({ capital_question: sample("Name a capital") }),
  test_input_required_result_list_roots: asking({ client_roots: roots }),
  test_input_required_result_request_state: asking({ confirm }),
  test_input_required_result_tampered_state: asking({ confirm }),
  test_input_required_result_multiple_inputs: asking({ user_name: who, greeting: sample("Greet"), client_roots: roots }),
  test_input_required_result_multi_round: asking({ step1: who }, { step2: form({ color: string }) }),
  test_input_required_result_capabilities: {
    run: (input, call) =>
      asking({
        ...(call.client.elicitation && { who }),
        ...(call.client.sampling && { greeting: sample("Greet") }),
      }).run(input, call),
  },

  greet: { run: ({ name }) => say(`Hello, ${name}!`) },
  slow_compute: { run: ({ seconds }, { signal }) => sleep(seconds * 1000, say(`Took ${seconds} s`), { signal }) },
  failing_job: { run: () => sleep(200, fail("The job failed")) },
  protocol_error_job: { run: () => Promise.reject(new Error("The job crashed")) },
  confirm_delete: asking({ confirm }),
  multi_input: asking({ who, confirm }),
  test_tool_with_task: {
    async run(_, { ask }) {
      const { user_name } = await ask({ user_name: who });
      return sleep(2000, say(`Worked for ${user_name.content.name}`));
    },
  },
};

const required = (...names) => names.map((name) => ({ name, required: true }));

export const prompts = {
  test_simple_prompt: { run: () => converse(text("Plain text")) },
  test_prompt_with_image: { run: () => converse(image, text("Describe it")) },
  test_prompt_with_arguments: {
    arguments: required("arg1", "arg2"),
    run: ({ arg1, arg2 }) => converse(text(`${arg1} and ${arg2}`)),
  },
  test_prompt_with_embedded_resource: {
    arguments: required("resourceUri"),
    run: ({ resourceUri }) => converse(embedded(resourceUri), text("Summarise it")),
  },
  test_input_required_result_prompt: {
    run: async (_, { ask }) => converse(text(JSON.stringify(await ask({ user_context: form({ context: string }) })))),
  },
};

const contents = {
  "static-text": { mimeType: "text/plain", text: "Static text" },
  "static-binary": { mimeType: "image/png", blob: bytes },
  "watched-resource": { mimeType: "text/plain", text: "Watched" },
};

export const resources = Object.fromEntries(Object.keys(contents).map((name) => [name, { uri: `test://${name}` }]));
export const templates = { data: { uriTemplate: "test://template/{id}/data" } };

export function read(uri) {
  const id = uri.match(/^test:\/\/template\/(.+)\/data$/)?.[1];
  return id ? { mimeType: "application/json", text: JSON.stringify({ id }) } : contents[uri.replace("test://", "")];
}
