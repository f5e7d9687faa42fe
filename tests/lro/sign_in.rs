//! `lro login` and `lro logout`, and real processes that share a sign-in. `src/tests/sign_in` has the rest.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use crate::support::database::Database;
use crate::support::*;

/// A server that is its own authorization server. Its tokens are numbered, and only the last pair works.
struct GuardedServer {
    url: String,
    grant: Arc<Mutex<TokenCount>>,
}

#[derive(Default)]
struct TokenCount {
    issued: u32,
    has_run_out: bool,
    reused: u32,
}

impl GuardedServer {
    fn start() -> Self {
        let grant = Arc::<Mutex<TokenCount>>::default();
        let shared = grant.clone();
        let address = web::mock(move |request, body, socket| {
            let (status, body) = respond(&mut shared.lock().unwrap(), request, body);
            let head = "connection: close\r\ncontent-type: application/json\r\nwww-authenticate: Bearer scope=all";
            let _ = write!(socket, "HTTP/1.1 {status} X\r\n{head}\r\n\r\n{body}");
        });
        Self { url: format!("http://{address}/mcp"), grant }
    }
}

fn respond(grant: &mut TokenCount, request: &web::Message, body: &str) -> (u16, Value) {
    let origin = format!("http://{}", request.header("host").unwrap());
    let message: Value = serde_json::from_str(body).unwrap_or_default();
    let is_good =
        request.header("authorization") == Some(&format!("Bearer access-{}", grant.issued)) && !grant.has_run_out;
    let result = match request.head.split([' ', '?']).nth(1).unwrap() {
        "/.well-known/oauth-authorization-server" => {
            let [page, token, register] = ["page", "token", "register"].map(|path| format!("{origin}/{path}"));
            let metadata = json!({
                "issuer": origin, "authorization_endpoint": page, "token_endpoint": token,
                "registration_endpoint": register, "code_challenge_methods_supported": ["S256"],
            });
            return (200, metadata);
        }
        "/register" => return (201, json!({ "client_id": "registered" })),
        "/token" if body.contains("refresh_token=") && !body.contains(&format!("refresh-{}&", grant.issued)) => {
            grant.reused += 1;
            return (400, json!({ "error": "invalid_grant" }));
        }
        "/token" => {
            grant.issued += 1;
            grant.has_run_out = false;
            let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-{}", grant.issued));
            return (200, json!({ "access_token": access, "refresh_token": refresh }));
        }
        "/mcp" if !is_good => return (401, Value::Null),
        "/mcp" if message["method"] == "initialize" => json!({ "protocolVersion": "2025-11-25", "capabilities": {} }),
        "/mcp" if message["id"].is_number() => json!({ "tools": [], "content": [{ "type": "text", "text": "done" }] }),
        _ => return (404, Value::Null),
    };
    (200, json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
}

/// As over SSH.
fn log_in(sandbox: &Sandbox, server: &str) {
    let mut command = sandbox.command(&["login", "--no-browser", server]);
    let mut login = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut printed = BufReader::new(login.stdout.take().unwrap()).lines();
    let page: url::Url = printed.next().unwrap().unwrap().parse().unwrap();
    let asked: HashMap<_, _> = page.query_pairs().collect();
    writeln!(login.stdin.take().unwrap(), "{}?code=c&state={}", asked["redirect_uri"], asked["state"]).unwrap();
    assert_has(printed.next().unwrap().unwrap(), "Signed in");
    assert!(login.wait().unwrap().success());
}

fn share_each_renewal(store: &str) {
    let server = GuardedServer::start();
    let sandbox = Sandbox::with_config(&format!("{store}\nupstreams.r.url = '{}'", server.url));
    let replicas = [(); 3].map(|()| sandbox.server());
    let mut hosts = replicas.each_ref().map(|replica| replica.client(Kind::Polling, None));
    for round in 1..=5 {
        log_in(&sandbox, "r");
        server.grant.lock().unwrap().has_run_out = true;
        let calls = hosts.each_mut().map(|host| host.begin("work", json!({})));
        for (host, call) in hosts.iter_mut().zip(calls) {
            assert_eq!(text(&host.reply(call)), "done");
        }
        let grant = server.grant.lock().unwrap();
        assert_eq!((grant.issued, grant.reused), (2 * round, 0));
    }
}

#[test]
fn processes_share_each_renewal() {
    share_each_renewal("");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_replicas_share_each_renewal() {
    let database = Database::new();
    share_each_renewal(&format!("store.url = '{}'", database.url()));
}

#[test]
fn a_url_with_a_key_is_shown_masked_and_still_names_its_sign_in() {
    let url = GuardedServer::start().url;
    let masked = format!("{url}?key=***");
    let sandbox = Sandbox::empty();
    let call = || {
        Ran::from(
            sandbox.command(&["call", "work", "--url-from", "ADDRESS"]).env("ADDRESS", format!("{url}?key=the-secret")),
        )
    };
    let state = || sandbox.run(&["status", "--json"]).json()["sign_ins"][0]["state"].take();
    assert_has(call().failed(), &format!("run `lro login '{masked}'`"));
    assert_eq!(state(), "needed");
    assert!(!sandbox.run(&["status"]).ok().contains("the-secret"));

    log_in(&sandbox, &masked);
    assert_eq!((call().ok(), state()), ("done".into(), "signed_in".into()));
    assert_has(sandbox.run(&["logout", &masked]).ok(), "can't revoke");
    assert_eq!(state(), "signed_out");
    assert_has(sandbox.run(&["logout", "--all"]).ok(), "no such sign-in");
}

#[test]
fn a_server_that_can_have_no_sign_in_is_told_apart() {
    let fixed = "[upstreams.fixed]\nurl = 'https://example.com'\nheaders.authorization = 'Bearer x'";
    let sandbox = Sandbox::new(fixed);
    for (server, cause) in [
        ("u", "it is a program"),
        ("fixed", "has credentials, which win"),
        ("fixd", "did you mean `fixed`?"),
        ("http://example.com/mcp", "a sign-in needs https"),
    ] {
        assert_has(sandbox.run(&["login", server]).failed(), cause);
    }
    assert_has(Sandbox::empty().run(&["login", "example.com/mcp"]).failed(), "give the server's https:// address");
}

#[test]
fn mistakes_under_oauth_are_named() {
    for (keys, mistake) in [
        ("grant = 'client_credentials'", "needs a `client_secret`"),
        ("client_secret = 'the-secret'", "needs a `client_id`"),
        ("callback_port = 70000", "from 1 to 65535"),
        ("client_metadata_url = 'http://example.com/a'", "not an https:// address"),
        ("scope = ['a']", "did you mean `scopes`?"),
    ] {
        let sandbox = Sandbox::with_config(&format!("[upstreams.r]\nurl = 'https://example.com'\noauth.{keys}"));
        let said = sandbox.run(&["validate"]).failed();
        assert_has(&said, mistake);
        assert!(!said.contains("the-secret"));
    }
}

#[test]
fn a_logout_reaches_the_sign_in_of_a_url_beside_a_config_with_a_store_of_its_own() {
    let url = GuardedServer::start().url;
    let sandbox = Sandbox::empty();
    log_in(&sandbox, &url);
    sandbox.save(&format!("store.path = 'own.db'\nupstreams.r.url = '{url}'"));
    assert_has(sandbox.run(&["logout", &url]).ok(), "Signed out");
}

#[test]
fn a_key_in_the_path_is_masked_where_the_server_quotes_it() {
    let address = web::mock(|request, _, socket| {
        let path = request.head.split(' ').nth(1).unwrap();
        let _ = write!(socket, "HTTP/1.1 404 X\r\nconnection: close\r\n\r\nCannot POST {path}");
    });
    let sandbox = Sandbox::with_config(&format!("upstreams.r.url = 'http://{address}/sk1234567890abcdefgh/mcp'"));
    assert_has(sandbox.run(&["call", "work"]).failed(), "Cannot POST /***/mcp");
}

#[test]
fn a_detached_call_fails_at_once_if_no_one_can_be_asked_to_sign_in() {
    let server = GuardedServer::start();
    let sandbox = Sandbox::empty();
    assert_has(sandbox.run(&["call", "work", "--detach", "--url", &server.url]).failed(), "lro login");
    assert_eq!(sandbox.run(&["tasks", "list"]).ok(), "No tasks.");
}

#[test]
fn a_detached_call_that_needs_approval_waits_even_without_a_sign_in() {
    let server = GuardedServer::start();
    let sandbox = Sandbox::with_config(&format!("defaults.action = 'approve'\nupstreams.r.url = '{}'", server.url));
    sandbox.run(&["call", "work", "--detach"]).ok();
    assert_has(sandbox.run(&["tasks", "list"]).ok(), "approval");
}
