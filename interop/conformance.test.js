// The official conformance suite, against `lro serve --listen` in front of conformance/server.js.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Sandbox, local, run } from "./support/sandbox.js";

/** `scenarios` counts those that the revision requires, and those that the suite runs without scoring. */
const RUNS = [
  { host: "2025-11-25", upstream: "2025-11-25", scenarios: 30 + 3 },
  { host: "2025-11-25", upstream: "2026-07-28", scenarios: 30 + 3 },
  { host: "2026-07-28", upstream: "2026-07-28", scenarios: 37 + 13 },
];

/** The scenarios that verify nothing here, with the status of their checks. */
const IDLE = {
  // The suite skips it for every server: it has no harness for `notifications/tasks` yet.
  "tasks-status-notifications": "SKIPPED",
  // It needs a tool that closes its own HTTP stream in mid-call, which no upstream can do to lro's.
  "server-sse-polling": "INFO",
};

for (const { host, upstream, scenarios } of RUNS) {
  test(`the requirements of ${host}, with an upstream of ${upstream}`, async (t) => {
    const sandbox = new Sandbox(t);
    const fixture = { command: process.execPath, args: [local("conformance/server.js"), sandbox.dir] };
    const rules = readFileSync(local("conformance/lro.toml"), "utf8");
    const url = await sandbox.configure(rules, sandbox.upstream("fixture", fixture), `protocol = "${upstream}"`).listen();

    const results = join(sandbox.dir, "results");
    const args = ["server", "--url", url.href, "--requirements", host, "--output-dir", results];
    const suite = await run(process.execPath, [local("node_modules/.bin/conformance"), ...args]).catch((error) => error);

    const folders = readdirSync(results);
    for (const folder of folders) {
      const scenario = folder.replace(/^server-|-\d{4}-\d\d-\d\dT.*$/g, "");
      await t.test(scenario, () => {
        const checks = JSON.parse(readFileSync(join(results, folder, "checks.json")));
        const expected = IDLE[scenario] ?? "SUCCESS";
        // A warning counts as a failure.
        assert.deepEqual(checks.filter(({ status }) => status !== expected && status !== "INFO"), []);
        assert.ok(checks.some(({ status }) => status === expected), "nothing was checked");
      });
    }
    assert.equal(folders.length, scenarios, suite.stdout);
    assert.equal(suite.code ?? 0, 0, suite.stderr);
  });
}
