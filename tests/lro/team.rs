//! One server for a team, as its operator and its callers use it.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use rustix::process::Signal;

use crate::support::database::Database;
use crate::support::signer::Signer;
use crate::support::*;

const ROLES: &str = "
[server]
audit = 'calls'
tokens = { ci = 'token-of-ci', dev = 'token-of-dev', boss = 'token-of-boss' }
[tools.deploy]
action = 'approve'
[tools.job]
mode = 'task'
[roles.reader]
callers = ['ci']
subjects = ['svc-*']
groups = ['support']
read_only = true
[roles.lead]
callers = ['boss']
groups = ['ops']
approver = true
[roles.lead.tools.deploy]
action = 'allow'
";

/// With a provider on loopback. `keys` go first.
fn office(keys: &str) -> (Sandbox, Arc<Signer>) {
    let slot = Arc::new(OnceLock::<Arc<Signer>>::new());
    let serving = slot.clone();
    let address = web::mock(move |request, _, socket| {
        let document = serving.wait().document(request.head.split(' ').nth(1).unwrap());
        let status = if document.is_some() { 200 } else { 404 };
        let _ = write!(socket, "HTTP/1.0 {status} x\r\n\r\n{}", document.unwrap_or_default());
    });
    let signer = slot.get_or_init(|| Arc::new(Signer::new(&format!("http://{address}"), "key"))).clone();
    let sandbox = Sandbox::new(&format!("{keys}{ROLES}{}{KEEP_NOTICES}", signer.config()));
    let schema = json!({ "type": "object", "properties": { "tag": { "type": "string" } } });
    let tool =
        |name: &str| json!({ "name": name, "inputSchema": schema, "annotations": { "readOnlyHint": name == "look" } });
    sandbox.write("u.json", json!(["look", "deploy", "job"].map(tool)).to_string());
    (sandbox, signer)
}

/// A person on another machine, which has no config and no store.
struct Laptop {
    home: Sandbox,
    url: String,
    token: String,
}

impl Laptop {
    fn new(server: &Server, token: &str) -> Self {
        Self { home: Sandbox::empty(), url: format!("http://{}/mcp", server.address), token: token.into() }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.home.command(&[&["tasks"], args, &["--url", &self.url]].concat());
        command.env("LRO_TOKEN", &self.token);
        command
    }

    fn tasks(&self, args: &[&str]) -> Ran {
        Ran::from(&mut self.command(args))
    }

    /// Runs the first command that the text quotes.
    fn follow(&self, hint: &Value) -> Ran {
        let command = hint.as_str().unwrap().split('`').find(|part| part.starts_with("lro tasks")).unwrap();
        Ran::from(self.home.command(&command.split(' ').skip(1).collect::<Vec<_>>()).env("LRO_TOKEN", &self.token))
    }
}

/// Without their times, durations and process ids.
fn audit_lines(sandbox: &Sandbox) -> Vec<String> {
    let is_steady = |word: &&str| !word.starts_with("pid=") && !word.starts_with("duration_ms=");
    let steady = |line: &str| line.split_whitespace().skip(3).filter(is_steady).collect::<Vec<_>>().join(" ");
    sandbox.read("lro/audit.log").lines().map(steady).collect()
}

/// Each request goes to the next of the servers.
fn three_callers_do_their_jobs(sandbox: &Sandbox, signer: &Signer, servers: &[Server]) {
    let addresses: Vec<_> = servers.iter().map(|server| server.address.clone()).collect();
    let connect = |kind, token: &str| Host::connect(addresses.clone(), kind, Some(token)).met();
    let lead_token = signer.token("lee", &["ops"]);
    let developer_token = signer.token("dee", &[]);

    for token in ["token-of-ci".into(), signer.token("svc-1", &[]), signer.token("sue", &["support"])] {
        let mut reader = connect(Kind::CoreTasks, &token);
        assert_eq!(reader.tool_names(), ["look"]);
        assert_eq!(text(&reader.call("look", json!({}))), "u:");
        for _ in servers {
            assert_has(reader.call("deploy", json!({ "tag": "by a reader" })), "is not allowed here");
        }
    }
    assert_eq!(
        text(&connect(Kind::Extension, &lead_token).call("deploy", json!({ "tag": "by the lead" }))),
        "u:by the lead"
    );

    let mut developer = connect(Kind::Polling, &developer_token);
    let handle = envelope(&developer.call("deploy", json!({ "tag": "approved" })));
    let id = handle["task_id"].as_str().unwrap();
    assert_has(
        Laptop::new(&servers[0], &developer_token).follow(&handle["next"]).failed(),
        "no one approves their own call",
    );
    assert_has(Laptop::new(&servers[0], "token-of-ci").follow(&handle["next"]).failed(), "no task has the id");
    let notice = sandbox.await_notice("approval", id);
    assert_has(&handle["next"], notice["command"].as_str().unwrap());
    let other = servers.iter().rfind(|server| !notice["command"].to_string().contains(&server.address));
    let lead = Laptop::new(other.unwrap_or(&servers[0]), &lead_token);
    assert_has(lead.tasks(&["list", "--status", "needs-approval"]).ok(), &id[..8]);
    assert_has(lead.tasks(&["approve", id]).ok(), "✔ approved");
    assert_eq!(developer.collect(id)["result"], "u:approved");
    assert_has(lead.tasks(&["get", id]).ok(), "approved by oidc:lee");

    let rejected = developer.start("deploy", json!({ "tag": "rejected" }));
    lead.tasks(&["reject", &rejected, "--reason", "Not today"]).ok();
    assert_eq!(developer.collect(&rejected)["error"], "oidc:lee rejected the call: Not today");
    assert_eq!(sandbox.calls(), ["", "", "", "by the lead", "approved"]);
}

#[test]
fn three_callers_do_their_jobs_on_one_server() {
    let (sandbox, signer) = office("");
    three_callers_do_their_jobs(&sandbox, &signer, &[sandbox.server()]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn three_callers_do_their_jobs_across_two_postgres_replicas() {
    let database = Database::new();
    let (sandbox, signer) = office(&format!("store.url = '{}'", database.url()));
    three_callers_do_their_jobs(&sandbox, &signer, &[sandbox.server(), sandbox.server()]);
}

#[test]
fn every_verb_prints_from_afar_what_it_prints_at_the_store() {
    let (sandbox, _) = office("");
    let server = sandbox.server();
    let mut host = server.client(Kind::Polling, Some("token-of-dev"));
    host.answers = false;
    let laptop = Laptop::new(&server, "token-of-dev");
    let form = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    let id = &host.start("job", json!({ "tag": "1", "log": "said", "ask": "elicitation/create", "form": form }));
    let following = laptop.command(&["logs", "-f", id]).stdout(Stdio::piped()).spawn().unwrap();
    let waiting = laptop.command(&["wait", id]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    sandbox.await_notice("question", id);
    // Only now: a task keeps a log message only while it is the server's only call.
    let failed = &*host.start("job", json!({ "fail": "tool" }));

    assert_has(laptop.tasks(&["answer", id, "n=x"]).failed(), "the question stays open");
    let mut terminal = Terminal::run(laptop.command(&["answer", &id[..6]]));
    terminal.await_text("Ctrl-D");
    terminal.type_text("7\n");
    assert_eq!(terminal.status(), Some(0));
    assert_has(String::from_utf8(waiting.wait_with_output().unwrap().stdout).unwrap(), r#""content":{"n":7}"#);
    assert_has(String::from_utf8(following.wait_with_output().unwrap().stdout).unwrap(), "info said");

    let printed = |Ran { status, stdout, stderr }| (status, stdout, stderr);
    for args in [
        &["list", "--json"][..],
        &["list", "--json", "--status", "failed,cancelled", "--tool", "job", "--caller", "dev", "--since", "1h"],
        &["list", "--json", "--limit", "1"],
        &["get", id],
        &["get", id, "--json"],
        &["get", id, "--raw"],
        &["logs", id, "--json"],
        &["wait", id, failed],
        &["wait", id, failed, "--json"],
        &["cancel", id],
        &["answer", id, "{}"],
    ] {
        assert_eq!(printed(laptop.tasks(args)), printed(sandbox.run(&[&["tasks"], args].concat())), "{args:?}");
    }

    assert_eq!(laptop.tasks(&["rerun", failed, "tag=2", "fail=null"]).ok(), "u:2");
    let mut interrupted = laptop.command(&["rerun", failed, "gate=never"]).stderr(Stdio::piped()).spawn().unwrap();
    sandbox.await_calls(4);
    assert_eq!(laptop.tasks(&["wait", "--timeout", "100ms", &running_task(&laptop)]).status, 124);
    signal(interrupted.id(), Signal::INT);
    assert_eq!(interrupted.wait().unwrap().code(), Some(1));
    until("it is cancelled", || sandbox.received("notifications/cancelled").len() == 1);

    assert_has(laptop.tasks(&["rm", id]).ok(), "✔ removed");
    until("its bytes are gone", || !sandbox.store_has("said"));
    assert_eq!(laptop.tasks(&["rm", "--ended"]).ok(), "✔ removed 3 tasks");
    assert!(!laptop.home.path("lro").exists());
}

fn running_task(laptop: &Laptop) -> String {
    laptop.tasks(&["list", "--status", "running", "--json"]).json()[0]["task_id"].as_str().unwrap().into()
}

#[test]
fn a_wrong_url_or_token_says_what_to_do() {
    let (sandbox, signer) = office("");
    let server = sandbox.server();
    let mut claims = signer.claims("ada", &[]);
    claims["aud"] = "elsewhere".into();
    let foreign = signer.sign(&claims);
    let anonymous = Sandbox::new("");
    let open_server = anonymous.server();
    let page = web::mock(|_, _, socket| drop(write!(socket, "HTTP/1.0 200 OK\r\n\r\n<html>")));
    for (address, token, advice) in [
        (&server.address, "", "put yours in $LRO_TOKEN, or run `lro login http://"),
        (&server.address, &*foreign, "does not take the token in $LRO_TOKEN"),
        (&server.address, "a\nb", "has characters that no token has"),
        (&open_server.address, "any", "it needs [server.tokens] or [server.oidc]"),
        (&page, "any", "check --url"),
    ] {
        let laptop = Laptop { url: format!("http://{address}"), ..Laptop::new(&server, token) };
        let said = laptop.tasks(&["list"]).failed();
        assert_has(&said, advice);
        assert!(!said.contains("audience"));
    }
    sandbox.await_log(r#"a token is refused: its audience is "elsewhere""#);
    assert!(!sandbox.log().contains(&foreign[40..]));
    let laptop = Laptop::new(&server, "token-of-dev");
    assert_has(laptop.tasks(&["rm", ".."]).failed(), "is not a task's id");
    assert_eq!(laptop.tasks(&["list", "--store", "x.db"]).status, 2);
}

#[test]
fn each_call_has_one_line_and_each_decision_names_its_person() {
    let (sandbox, _) = office("");
    let server = sandbox.server();
    let secret = json!({ "tag": "an-argument" });
    let mut reader = server.client(Kind::NewPolling, Some("token-of-ci"));
    reader.call("look", secret.clone());
    reader.call("look", json!({ "fail": "tool" }));
    reader.call("deploy", secret.clone());
    let mut developer = server.client(Kind::Polling, Some("token-of-dev"));
    developer.call("made-up-name", secret.clone());
    let approved = &developer.start("deploy", secret);
    let boss = Laptop::new(&server, "token-of-boss");
    boss.tasks(&["approve", approved]).ok();
    developer.collect(approved);
    let cancelled = &developer.start("job", json!({ "gate": "never" }));
    boss.tasks(&["cancel", cancelled]).ok();
    until("its owner has seen that", || audit_lines(&sandbox).len() == 9);
    Laptop::new(&server, "token-of-dev").tasks(&["rm", approved]).ok();
    assert_eq!(
        audit_lines(&sandbox).join("\n").replace(approved, "A").replace(cancelled, "C").replace('"', ""),
        "call caller=ci role=reader tool=look outcome=completed
call caller=ci role=reader tool=look outcome=failed
refused caller=ci tool=deploy rule=[roles.reader] action role=reader
call caller=ci role=reader tool=deploy outcome=refused
call caller=dev tool=made-up-name outcome=completed
approved caller=dev tool=deploy rule=[tools.deploy] action task=A by=boss
call caller=dev tool=deploy outcome=completed task=A
call caller=dev tool=job outcome=cancelled task=C
cancelled caller=dev tool=job task=C by=boss
removed caller=dev tool=deploy task=A by=dev"
    );
    assert_eq!(sandbox.read("lro/audit.log").matches(" duration_ms=").count(), 6);

    let metrics =
        web::request(&server.address, "GET /metrics", &[("authorization", "Bearer token-of-boss")], "").text();
    for series in [
        r#"lro_tool_calls_total{upstream="u",tool="look",outcome="failed"} 1"#,
        r#"lro_tool_calls_total{upstream="u",tool="deploy",outcome="refused"} 1"#,
        r#"lro_tool_calls_total{upstream="u",tool="(other)",outcome="completed"} 1"#,
        r#"lro_tool_call_duration_seconds_count{upstream="u",tool="look"} 2"#,
        r#"lro_calls_total{upstream="u",outcome="result"} 4"#,
    ] {
        assert_has(&metrics, series);
    }
    assert!(!metrics.contains("made-up-name"));
}

#[test]
fn a_call_whose_process_was_killed_gets_its_line_from_the_next() {
    let (sandbox, _) = office("");
    let first = sandbox.server();
    let id = first.client(Kind::Polling, Some("token-of-boss")).start("job", json!({ "gate": "never" }));
    sandbox.await_calls(1);
    drop(first);
    let _next = sandbox.server();
    sandbox.await_notice("ended", &id);
    assert_eq!(
        audit_lines(&sandbox),
        [format!(r#"call caller="boss" role="lead" tool="job" outcome="failed" task={id}"#)]
    );
}

#[test]
fn ci_can_snapshot_each_role_without_any_secret() {
    let (sandbox, _) = office("");
    sandbox.run(&["tools", "--record", "lists.json"]).ok();
    sandbox.save(&sandbox.read("lro.toml").replace("token-of-ci", "${UNSET}"));
    let tools = |args: &[&str]| sandbox.run(&[&["tools", "--from", "lists.json"], args].concat());
    let tables = [&["--as", "ci"][..], &["--as", "oidc:lee", "--group", "ops"], &["--as", "oidc:ci"]]
        .map(|args| tools(args).ok());
    snapshot("tools_as_callers", &tables.join("\n\n"));

    sandbox.write("reader.json", tools(&["--as", "ci", "--json"]).ok());
    tools(&["--as", "oidc:svc-1", "--check", "reader.json"]).ok();
    sandbox.save(&sandbox.read("lro.toml").replace("read_only = true", "read_only = true\napprover = true"));
    assert_has(tools(&["--as", "ci", "--check", "reader.json"]).stdout, r#"+    "approver": true"#);
    assert_has(tools(&["--as", "bos"]).failed(), "did you mean `boss`?");
    assert_has(tools(&["--as", "ci", "--group", "ops"]).failed(), "only an OIDC caller has groups");
}

#[test]
fn a_role_that_no_one_has_gets_a_warning_and_a_bad_provider_an_error() {
    let check = |config: &str| Sandbox::new(config).run(&["validate", "--strict", "--connect"]).failed();
    let tokens = "server.tokens = { ci = 'one', deploy = 'two' }\n";
    let oidc = "server.oidc = { issuer = 'https://login.example.com', audience = 'x' }\n";
    for (config, warning) in [
        (format!("{tokens}roles.r.callers = ['ci', 'depoly']"), "no token is named `depoly`"),
        (format!("{tokens}roles.r.callers = ['x*']"), "the role `r` matches no one"),
        (format!("{tokens}roles.r.approver = true"), "give it `callers`"),
        (format!("{tokens}roles.r.groups = ['ops']"), "need [server.oidc]"),
        (format!("{tokens}roles.all.callers = ['*']\nroles.r.callers = ['ci']"), "move this one up"),
        (format!("{oidc}roles.all.subjects = ['*']\nroles.r.groups = ['ops']"), "move this one up"),
        (
            format!("{tokens}roles.r = {{ callers = ['ci'], tools.wrok.action = 'deny' }}"),
            "[roles.r.tools.wrok] matches no tool",
        ),
        (format!("{tokens}roles.r = {{ callers = ['ci'], action = 'deny' }}"), "`action` belongs under"),
        ("server.oidc.audience = 'x'".into(), "needs an `issuer`"),
        (oidc.replace("https", "http"), "is not an https:// address"),
        (
            oidc.replace(".com", ".com/.well-known/openid-configuration"),
            r#"write issuer = "https://login.example.com""#,
        ),
        (oidc.replace('}', r#", scopes = ['a"b'] }"#), "is not a scope"),
        ("server.public_url = 'mcp.example.com'".into(), "`public_url` is not"),
    ] {
        assert_has(check(&config), warning);
    }
}

#[test]
fn each_caller_has_a_process_and_lro_status_counts_them() {
    let sandbox = Sandbox::with_config(&format!(
        "server.tokens = {{ a = 'token-a', b = 'token-b' }}{}instances = 'per_caller'",
        upstream("u", "old")
    ));
    let server = sandbox.server();
    let mut hosts = [(Kind::Polling, "token-a"), (Kind::NewPolling, "token-b")]
        .map(|(kind, token)| server.client(kind, Some(token)));
    let held = hosts[0].begin("work", json!({ "gate": "go" }));
    assert_has(hosts[1].call("work", json!({ "ask": "elicitation/create", "add_tool": "of_b" })), "heard {");
    until("its list has the tool", || hosts[1].tool_names().contains(&"of_b".into()));
    assert_eq!(hosts[0].tool_names(), ["work", "other", "typed"]);
    until("the status counts", || sandbox.run(&["status"]).ok().contains("running for 2 callers"));
    hosts[1].call("work", json!({ "exit": true }));
    sandbox.open("go");
    assert_eq!(text(&hosts[0].reply(held)), "u:");
}
