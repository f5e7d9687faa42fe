// The upstream for the conformance suite: JSON-RPC on stdio, in either era, with no tasks.

import { createHmac, randomBytes } from "node:crypto";
import { createInterface } from "node:readline";
import { prompts, read, resources, templates, tools } from "./offers.js";

const META = "io.modelcontextprotocol/";
const serverInfo = { name: "fixture", version: "1.0.0" };
const capabilities = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { subscribe: true },
  completions: {},
  logging: {},
};
const uncached = { ttlMs: 0, cacheScope: "private" };

const secret = randomBytes(32);
const running = new Map();
const questions = new Map();
const listeners = new Map();
/** What `initialize` and `logging/setLevel` said. The new era has no session. */
let session;
let asked = 0;

/** A JSON-RPC error. */
class Failure {
  constructor(code, message, data) {
    Object.assign(this, { code, message, data });
  }
}

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const notify = (name, params) => send({ method: `notifications/${name}`, params });
const seal = (text) => `${createHmac("sha256", secret).update(text).digest("hex")}:${text}`;

function unseal(state = seal("{}")) {
  const text = state.slice(state.indexOf(":") + 1);
  if (seal(text) !== state) throw new Failure(-32602, "The requestState was altered");
  return JSON.parse(text);
}

/** Ends a new-era round. The next one runs the handler again, with the answers so far. */
class Unanswered {
  constructor(inputRequests, answers) {
    this.result = { resultType: "input_required", inputRequests, requestState: seal(JSON.stringify(answers)) };
  }
}

function askInRounds(wanted, { requestState, inputResponses }) {
  const given = Object.entries(inputResponses ?? {}).filter(([, answer]) => answer instanceof Object);
  const answers = { ...Object.fromEntries(given), ...unseal(requestState) };
  const open = Object.entries(wanted).filter(([key]) => !(key in answers));
  if (open.length > 0) throw new Unanswered(Object.fromEntries(open), answers);
  return answers;
}

async function askInRequests(wanted) {
  const ask = async ([key, request]) => {
    const id = ++asked;
    send({ id, ...request });
    const { result, error } = await new Promise((resolve) => questions.set(id, resolve));
    if (error) throw new Failure(error.code, error.message);
    return [key, result];
  };
  return Object.fromEntries(await Promise.all(Object.entries(wanted).map(ask)));
}

/** A server must not ask what the client has not declared. */
function need(client, capability) {
  if (client[capability]) return;
  throw new Failure(-32021, `The client has not declared ${capability}`, { requiredCapabilities: { [capability]: {} } });
}

function announce(list) {
  if (session) notify(`${list}/list_changed`);
  for (const [id, filter] of listeners) {
    if (filter[`${list}ListChanged`]) notify(`${list}/list_changed`, { _meta: { [`${META}subscriptionId`]: id } });
  }
}

function invoke(offers, params, signal) {
  const { name, arguments: input = {}, _meta = {} } = params;
  if (!Object.hasOwn(offers, name)) throw new Failure(-32602, `Nothing is named ${name}`);
  const { progressToken } = _meta;
  const client = session?.capabilities ?? _meta[`${META}clientCapabilities`];
  return offers[name].run(input, {
    signal,
    announce,
    client,
    ask(wanted) {
      for (const { method } of Object.values(wanted)) need(client, method.split("/")[0]);
      return session ? askInRequests(wanted) : askInRounds(wanted, params);
    },
    log: (data) => (session || _meta[`${META}logLevel`]) && notify("message", { level: "info", data }),
    progress: (progress) => progressToken !== undefined && notify("progress", { progressToken, progress, total: 100 }),
  });
}

const list = (offers, defaults) =>
  Object.entries(offers).map(([name, offer]) => ({ name, description: `Fixture ${name}`, ...defaults, ...offer }));
const cacheable = (result) => (session ? result : { ...result, ...uncached });

const methods = {
  initialize(params) {
    session = params;
    return { protocolVersion: "2025-11-25", capabilities, serverInfo };
  },
  "server/discover": () =>
    cacheable({ supportedVersions: ["2026-07-28"], capabilities, _meta: { [`${META}serverInfo`]: serverInfo } }),
  "subscriptions/listen"({ notifications }, signal, id) {
    listeners.set(id, notifications);
    notify("subscriptions/acknowledged", { notifications, _meta: { [`${META}subscriptionId`]: id } });
    return new Promise((resolve) => (signal.onabort = () => resolve(listeners.delete(id))));
  },
  "tools/list": () => cacheable({ tools: list(tools, { inputSchema: { type: "object" } }) }),
  "tools/call": (params, signal) => invoke(tools, params, signal),
  "prompts/list": () => cacheable({ prompts: list(prompts) }),
  "prompts/get": (params, signal) => invoke(prompts, params, signal),
  "resources/list": () => cacheable({ resources: list(resources) }),
  "resources/templates/list": () => cacheable({ resourceTemplates: list(templates) }),
  "resources/read"({ uri }) {
    const content = read(uri);
    if (!content) throw new Failure(session ? -32002 : -32602, "No such resource", { uri });
    return cacheable({ contents: [{ uri, ...content }] });
  },
  "completion/complete": ({ argument }) => ({ completion: { values: [`${argument.value}!`] } }),
  "resources/subscribe": () => ({}),
  "resources/unsubscribe": () => ({}),
  "logging/setLevel": () => ({}),
  ping: () => ({}),
};

async function reply({ id, method, params = {} }, signal) {
  try {
    if (!Object.hasOwn(methods, method)) throw new Failure(-32601, `No method ${method}`);
    const result = await methods[method](params, signal, id);
    return { result: session ? result : { resultType: "complete", ...result } };
  } catch (thrown) {
    if (thrown instanceof Unanswered) return { result: thrown.result };
    return { error: thrown instanceof Failure ? thrown : new Failure(-32603, thrown.message) };
  }
}

async function receive(message) {
  const { id, method, params } = message;
  if (!method) return questions.get(id)?.(message);
  if (method === "notifications/cancelled") return running.get(params.requestId)?.abort();
  if (id === undefined) return;
  const call = new AbortController();
  running.set(id, call);
  const response = await reply(message, call.signal);
  running.delete(id);
  if (!call.signal.aborted) send({ id, ...response });
}

createInterface({ input: process.stdin })
  .on("line", (line) => receive(JSON.parse(line)))
  .on("close", () => process.exit());
