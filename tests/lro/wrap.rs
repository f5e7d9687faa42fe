//! `lro wrap` and `lro unwrap`.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const FILE: &str = "mcp.json";

fn with_servers(servers: Value) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write(FILE, format!("{:#}\n", json!({ "mcpServers": servers })));
    sandbox
}

fn servers(sandbox: &Sandbox) -> Value {
    serde_json::from_str::<Value>(&sandbox.read(FILE)).unwrap()["mcpServers"].take()
}

fn fixture_entry(name: &str) -> Value {
    json!({ "command": std::env::current_exe().unwrap(), "args": FIXTURE_ARGS, "env": { "FIXTURE": "old", "NAME": name } })
}

/// Starts an entry as its host would.
fn start(sandbox: &Sandbox, entry: &Value) -> Host {
    let args: Vec<_> = entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()).collect();
    let mut command = sandbox.command_of(entry["command"].as_str().unwrap(), &args);
    command.envs(entry["env"].as_object().into_iter().flatten().map(|(name, value)| (name, value.as_str().unwrap())));
    Host::spawn(command.env("LRO_LOG", "off"), Kind::Polling).met()
}

/// With no variable that could lead to the files of whoever runs the tests.
fn run_without_a_file(sandbox: &Sandbox, args: &[&str], answers: &str) -> Ran {
    sandbox.write("answers", answers);
    let mut command = sandbox.command(args);
    command.env_clear().env("HOME", sandbox.path("")).stdin(std::fs::File::open(sandbox.path("answers")).unwrap());
    Ran::from(&mut command)
}

#[test]
fn each_hosts_file_is_wrapped_once_and_restored_to_the_byte() {
    for sample in Sample::all() {
        let sandbox = sample.installed();
        let said = sandbox.run(&["wrap", sample.path]).ok();
        let wrapped = sandbox.read(sample.path);
        let report = said.replace(sample.path, "FILE");
        snapshot(&format!("wrap_{}", sample.host), &sandbox.without_paths(&format!("{report}\n\n{wrapped}")));

        assert_has(sandbox.run(&["wrap", sample.path]).ok(), "Nothing to change");
        assert_eq!(sandbox.read(sample.path), wrapped);
        sandbox.run(&["unwrap", sample.path]).ok();
        assert_eq!(sandbox.read(sample.path), sample.text);
        assert_has(sandbox.run(&["unwrap", sample.path]).ok(), "Nothing to change");
    }
}

#[test]
fn a_file_keeps_the_way_it_was_saved() {
    for sample in Sample::all() {
        let wrapped = |sample: &Sample| {
            let sandbox = sample.installed();
            sandbox.run(&["wrap", sample.path]).ok();
            let text = sandbox.read(sample.path);
            sandbox.run(&["unwrap", sample.path]).ok();
            assert_eq!(sandbox.read(sample.path), sample.text);
            text
        };
        let plain = Sample { text: wrapped(&sample), ..sample };
        let [windows, commented, mixed] = sample.saved_otherwise().each_ref().map(wrapped);
        let [as_windows, as_commented, _] = plain.saved_otherwise();
        assert_eq!((windows, commented), (as_windows.text, as_commented.text));
        assert_eq!(mixed.replace('\r', ""), plain.text);
    }
}

#[test]
fn unwrap_keeps_what_was_edited_since() {
    for sample in Sample::all() {
        let sandbox = sample.installed();
        let edited = |text: &str| format!("{text}{} later\n", if sample.host == "codex" { "#" } else { "//" });
        sandbox.run(&["wrap", sample.path]).ok();
        sandbox.write(sample.path, edited(&sandbox.read(sample.path)));
        sandbox.run(&["unwrap", sample.path]).ok();
        let without_spacing = |text: &str| text.replace([' ', '\n', '\t'], "").replace('\'', "\"");
        assert_eq!(without_spacing(&sandbox.read(sample.path)), without_spacing(&edited(&sample.text)));
    }

    let sandbox = with_servers(json!({ "a": { "command": "a", "args": ["v1"] }, "b": { "command": "b" } }));
    sandbox.run(&["wrap", FILE]).ok();
    let mut edited = servers(&sandbox);
    edited["a"]["args"][3] = "v2".into();
    edited["b"] = json!({ "command": "c" });
    sandbox.write(FILE, json!({ "mcpServers": edited }).to_string());
    sandbox.run(&["unwrap", FILE]).ok();
    assert_eq!(servers(&sandbox), json!({ "a": { "command": "a", "args": ["v2"] }, "b": { "command": "c" } }));
}

#[test]
fn a_remote_entry_keeps_its_secrets_out_of_arguments_and_its_later_edits() {
    let remote = |key: &str| {
        let url = format!("https://example.com/mcp?key={key}");
        json!({ "type": "sse", "url": url, "headers": { "X-Key": key, "X_Key": "other" }, "timeout": 90 })
    };
    let own_sign_in = json!({ "url": "https://example.com/mcp", "oauth": { "clientId": "the-hosts" } });
    let socket = json!({ "type": "ws", "url": "wss://example.com/mcp" });
    let sandbox = with_servers(json!({ "a": remote("first-secret"), "b": own_sign_in, "c": socket }));
    let said = sandbox.run(&["wrap", FILE]).ok();
    assert_has(&said, "b is left alone: the host has settings of its own for its sign-in");
    assert_has(&said, "c is left alone: lro doesn't speak its transport");
    assert!(!servers(&sandbox)["a"]["args"].to_string().contains("secret"));
    assert!(!sandbox.run(&["unwrap", FILE, "--dry-run"]).ok().contains("first-secret"));

    sandbox.write(FILE, sandbox.read(FILE).replace("first-secret", "second-secret"));
    sandbox.run(&["init", "--from", FILE]).ok();
    assert_has(sandbox.read("lro.toml"), r#"headers.X-Key = "second-secret""#);
    sandbox.run(&["unwrap", FILE]).ok();
    assert_eq!(servers(&sandbox), json!({ "a": remote("second-secret"), "b": own_sign_in, "c": socket }));
}

#[test]
fn a_wrapped_remote_entry_reaches_its_server_with_its_headers() {
    let far = Sandbox::new("server.tokens.host = 'the-token'");
    let server = far.server();
    let headers = json!({ "Authorization": "Bearer the-token" });
    let sandbox =
        with_servers(json!({ "u": { "url": format!("http://{}/mcp?a=b", server.address), "headers": headers } }));
    sandbox.run(&["wrap", FILE]).ok();
    start(&sandbox, &servers(&sandbox)["u"]).call("work", json!({ "tag": "through" }));
    assert_eq!(far.calls(), ["through"]);
}

#[test]
fn a_wrapped_entry_serves_with_its_variables_and_its_timeout() {
    let mut entry = fixture_entry("u");
    entry["timeout"] = 90.into();
    let sandbox = with_servers(json!({ "u": entry }));
    sandbox.run(&["wrap", FILE]).ok();
    let mut host = start(&sandbox, &servers(&sandbox)["u"]);
    host.call("work", json!({ "tag": "through" }));
    assert_eq!((sandbox.calls(), sandbox.starts("u").len()), (vec!["through".into()], 1));
    let limit = || sandbox.processes().pop().map(|mut process| process["hosts"][0]["call_limit"].take());
    until("the limit is the entry's", || {
        limit() == Some(json!({ "value": "1m 30s", "why": "set in lro's arguments" }))
    });
}

#[test]
fn shared_rules_apply_to_each_entry_and_outlast_a_typo() {
    let sandbox = with_servers(json!({ "a": fixture_entry("a"), "b": fixture_entry("b") }));
    for (rules, cause) in [
        (upstream("u", "old"), "has upstreams"),
        ("server.listen = '127.0.0.1:0'".into(), "`listen`"),
        ("[".into(), ":1:"),
    ] {
        sandbox.write("rules.toml", rules);
        assert_has(sandbox.run(&["wrap", FILE, "-c", "rules.toml"]).failed(), cause);
    }
    sandbox.write("rules.toml", "tools.work.action = 'deny'");
    sandbox.run(&["wrap", FILE, "-c", "rules.toml"]).ok();
    sandbox.write("rules.toml", "tools.work.action = deny");
    for name in ["a", "b"] {
        let mut host = start(&sandbox, &servers(&sandbox)[name]);
        assert_has(&host.greeting["instructions"], "last good config");
        let tools = host.tool_names();
        assert!(!tools.is_empty() && !tools.contains(&"work".into()), "{tools:?}");
    }
}

#[test]
fn only_the_named_servers_are_changed() {
    let sandbox = with_servers(json!({ "build": { "command": "a" }, "files": { "command": "b" } }));
    let before = sandbox.read(FILE);
    assert_has(sandbox.run(&["wrap", FILE, "--only", "biuld"]).failed(), "did you mean `build`?");
    sandbox.run(&["wrap", FILE, "--only", "build"]).ok();
    assert_eq!(servers(&sandbox)["files"], json!({ "command": "b" }));
    sandbox.run(&["wrap", FILE]).ok();
    sandbox.run(&["unwrap", FILE, "--only", "build"]).ok();
    assert_eq!(servers(&sandbox)["build"], json!({ "command": "a" }));
    assert_eq!(servers(&sandbox)["files"]["args"], json!(["serve", "--", "b"]));
    sandbox.run(&["unwrap", FILE]).ok();
    assert_eq!(sandbox.read(FILE), before);
}

#[test]
fn a_file_that_was_wrapped_elsewhere_can_be_unwrapped() {
    let sandbox = with_servers(json!({ "a": { "command": "/opt/lro", "args": ["serve", "--", "a", "-v"] } }));
    sandbox.run(&["unwrap", FILE]).ok();
    assert_eq!(servers(&sandbox), json!({ "a": { "command": "a", "args": ["-v"] } }));
}

#[test]
fn a_dry_run_shows_a_diff_without_secrets_and_writes_nothing() {
    for sample in Sample::all() {
        for merge in [&[][..], &["--merge"]] {
            let sandbox = sample.installed();
            let files = || project_files(sandbox.path(""));
            let before = files();
            let shown = sandbox.run(&[&["wrap", sample.path, "--dry-run"], merge].concat()).ok();
            assert!(shown.contains("\n+") && !shown.contains(SECRET), "{shown}");
            assert_eq!(files(), before);
        }
    }
}

#[test]
fn a_link_and_a_mode_are_kept_and_the_backup_is_private() {
    let sandbox = with_servers(json!({ "a": { "command": "a" } }));
    let before = sandbox.read(FILE);
    std::fs::set_permissions(sandbox.path(FILE), Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(FILE, sandbox.path("link.json")).unwrap();
    let said = sandbox.run(&["wrap", "link.json"]).ok();
    let backup = said.lines().find_map(|line| line.split_once("The backup is ")).unwrap().1;
    let mode = |name| sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(FILE), mode(backup), sandbox.read(backup)), (0o640, 0o600, before.clone()));
    assert!(sandbox.path("link.json").is_symlink() && sandbox.read(FILE) != before);
    sandbox.run(&["unwrap", FILE]).ok();
    assert_eq!(sandbox.read(FILE), before);
}

#[test]
fn a_file_that_cannot_be_read_or_written_is_left_as_it_was() {
    let utf_16: Vec<_> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(_, &[u8], _); 6] = [
        (FILE, b"{\"mcpServers\": {\n  \"a\": { \"key\": \"hunter22\" \"command\": \"a\" }}}", "mcp.json:2:"),
        ("config.toml", b"[mcp_servers.a]\ncommand = 'a'\nkey = hunter22\n", "config.toml:3:7"),
        (FILE, b"{\"key\": \"hunter22\"}", "no servers were found"),
        (FILE, b"", "no servers were found"),
        (FILE, &utf_16, "UTF-16"),
        (FILE, &[b'['; 100_000], "mcp.json:1:"),
    ];
    for (name, content, cause) in cases {
        let sandbox = Sandbox::empty();
        sandbox.write(name, content);
        let error = sandbox.run(&["wrap", name]).failed();
        assert!(error.contains(cause) && !error.contains(SECRET), "{error}");
        assert_eq!(std::fs::read(sandbox.path(name)).unwrap(), content);
    }

    let sandbox = with_servers(json!({ "a": { "command": "a" } }));
    let before = sandbox.read(FILE);
    assert_has(sandbox.run(&["wrap", "other.json"]).failed(), "no such file");
    // There is no room for a backup.
    sandbox.write("lro", "");
    assert_has(sandbox.run(&["wrap", FILE]).failed(), "can't write");
    std::fs::remove_file(sandbox.path("lro")).unwrap();
    std::fs::set_permissions(sandbox.path(FILE), Permissions::from_mode(0o444)).unwrap();
    assert_has(sandbox.run(&["wrap", FILE]).failed(), "can't write mcp.json");
    assert_eq!(project_files(sandbox.path("")), [(sandbox.path(FILE), before)]);
}

#[test]
fn with_no_file_the_installed_hosts_are_found_and_each_is_asked_about() {
    let sandbox = Sandbox::empty();
    assert_has(run_without_a_file(&sandbox, &["wrap"], "").failed(), "no host's file");
    Sample::all().for_each(|sample| sandbox.write(sample.path, sample.text));
    let changed = || Sample::all().filter(|sample| sandbox.read(sample.path) != sample.text).map(|sample| sample.host);

    assert_has(run_without_a_file(&sandbox, &["wrap"], "").failed(), "pass --yes");
    assert_eq!(changed().count(), 0);
    let said = run_without_a_file(&sandbox, &["wrap"], &format!("y\n{}", "n\n".repeat(10))).ok();
    assert_has(said, "Next, start a new session of Claude Code");
    assert_eq!(changed().collect::<Vec<_>>(), ["claude_code"]);

    // A broken file stops no other.
    sandbox.write(".zed/settings.json", "{");
    assert_has(run_without_a_file(&sandbox, &["wrap", "--yes"], "").failed(), ".zed/settings.json:1:");
    assert_eq!(changed().count(), Sample::all().count());
    std::fs::remove_file(sandbox.path(".zed/settings.json")).unwrap();
    run_without_a_file(&sandbox, &["unwrap", "--yes"], "").ok();
    assert_eq!(changed().count(), 0);
}

#[test]
fn each_hosts_file_can_be_merged_and_restored() {
    for sample in Sample::all() {
        let sandbox = sample.installed();
        let said = sandbox.run(&["wrap", sample.path, "--merge", "-c", "all.toml"]).ok();
        let report = format!("{}\n\n{}", said.replace(sample.path, "FILE"), sandbox.read(sample.path));
        snapshot(&format!("merge_{}", sample.host), &sandbox.without_paths(&report));
        sandbox.run(&["validate", "all.toml"]).ok();
        assert_has(sandbox.run(&["wrap", sample.path, "--merge", "-c", "all.toml"]).ok(), "Nothing to change");
        sandbox.run(&["unwrap", sample.path]).ok();
        assert_eq!(project_files(sandbox.path(sample.path))[0].1, sample.text);
        assert!(!sandbox.path("all.toml").exists());
    }
}

#[test]
fn a_command_to_paste_has_a_path_with_a_space_in_quotes() {
    let sandbox = with_servers(json!({ "a": fixture_entry("a") }));
    let said = sandbox.run(&["wrap", FILE, "--merge", "-c", "my rules.toml"]).ok();
    assert_has(&said, "`lro validate --connect '");
    assert_has(&said, "my rules.toml'`");
}

#[test]
fn a_merge_says_that_it_leaves_a_shorter_timeout_out() {
    let sandbox = Sandbox::empty();
    let servers = json!({ "a": { "command": "a", "timeout": 90_000 }, "b": { "command": "b" } });
    sandbox.write(".mcp.json", json!({ "mcpServers": servers }).to_string());
    assert_has(sandbox.run(&["wrap", ".mcp.json", "--merge"]).ok(), "timeouts are left out");
    assert_has(sandbox.run(&["wrap", ".mcp.json", "-c", "rules.toml"]).failed(), "and no upstreams");
}

#[test]
fn a_merged_entry_serves_all_and_an_edited_config_is_never_lost() {
    let mut second = fixture_entry("b");
    second["args"] =
        json!([&["-c", r#"exec "$0" "$@""#, second["command"].as_str().unwrap()], &FIXTURE_ARGS[..]].concat());
    second["command"] = "sh".into();
    let sandbox = with_servers(json!({ "b": second, "a": fixture_entry("a") }));
    let before = servers(&sandbox);
    sandbox.save("# mine");
    assert_has(sandbox.run(&["wrap", FILE, "--merge"]).failed(), "lro.toml exists already");
    assert_eq!((servers(&sandbox), sandbox.read("lro.toml")), (before.clone(), "# mine".into()));

    std::fs::remove_file(sandbox.path("lro.toml")).unwrap();
    sandbox.run(&["wrap", FILE, "--merge"]).ok();
    let mut host = start(&sandbox, &servers(&sandbox)["lro"]);
    host.tool_names();
    until("both have started", || sandbox.starts("a").len() + sandbox.starts("b").len() == 2);
    host.close();

    sandbox.save(&(sandbox.read("lro.toml") + "# mine"));
    sandbox.write(FILE, sandbox.read(FILE) + "\n");
    assert_has(sandbox.run(&["unwrap", FILE]).ok(), "was edited, so it stays");
    assert_eq!(servers(&sandbox), before);
    assert_has(sandbox.read("lro.toml"), "# mine");
}

#[test]
fn a_dry_run_masks_a_secret_wherever_it_stands() {
    let sandbox = Sandbox::empty();
    let text = r#"{"mcpServers": {
        // "old": { "env": { "KEY": "hunter22" } },
        "a": { "command": "a", "env": { "AWS_SECRET": "/hunter22a", "DB_PASSWORD": "$hunter22b", "TOKEN": "hunter22c\/x" } },
        "b": { "command": "b", "args": ["{\"apiKey\":\"hunter22d\"}", "https://example.com/mcp/sk-hunter22-0123456789/sse"] },
        "c": { "command": "npx server --api-key hunter22e", "env": { "HEADERS": "{\"X\": \"hunter22f\"}", "K": "${SEEN}" } }
    }}"#;
    sandbox.write(FILE, text);
    for args in [&["wrap", FILE, "--dry-run"][..], &["wrap", FILE, "--dry-run", "--merge"]] {
        let shown = sandbox.run(args).ok();
        assert!(shown.contains("${SEEN}") && !shown.contains(SECRET), "{shown}");
    }
}

#[test]
fn servers_that_one_tool_runs_are_told_apart_in_a_merge() {
    let image = |name: &str| json!({ "command": "docker", "args": ["run", "-i", name] });
    let sandbox = with_servers(json!({ "a": image("a"), "b": image("b:16"), "twin": image("b:17") }));
    sandbox.run(&["wrap", FILE, "--merge"]).ok();
    assert_eq!(servers(&sandbox).as_object().unwrap().keys().collect::<Vec<_>>(), ["lro", "twin"]);
}

#[test]
fn rules_and_a_merge_apply_to_what_is_wrapped_already() {
    let sandbox = with_servers(json!({ "a": { "command": "a" }, "b": { "command": "b" }, "twin": { "command": "b" } }));
    let before = sandbox.read(FILE);
    sandbox.write("rules.toml", "defaults.mode = 'task'");
    sandbox.run(&["wrap", FILE]).ok();
    sandbox.run(&["wrap", FILE, "-c", "rules.toml"]).ok();
    assert_has(&servers(&sandbox)["a"], "rules.toml");
    assert_has(sandbox.run(&["wrap", FILE, "-c", "rules.toml"]).ok(), "Nothing to change");
    assert_has(sandbox.run(&["wrap", FILE, "--merge"]).ok(), "another server has the same tools");
    assert_eq!(servers(&sandbox).as_object().unwrap().keys().collect::<Vec<_>>(), ["lro", "twin"]);
    sandbox.run(&["unwrap", FILE]).ok();
    assert_eq!(sandbox.read(FILE), before);
}

#[test]
fn a_merge_is_undone_after_its_file_was_moved_and_its_entry_renamed() {
    let sandbox = with_servers(json!({ "a": { "command": "a" } }));
    sandbox.run(&["wrap", FILE, "--merge"]).ok();
    sandbox.write("copy.json", sandbox.read(FILE).replace("\"lro\":", "\"mine\":"));
    sandbox.run(&["unwrap", "copy.json"]).ok();
    assert_has(sandbox.read("copy.json"), r#""command": "a""#);
    assert!(sandbox.path("lro.toml").exists(), "the first file still serves it");
}

#[test]
fn unwrap_keeps_a_helper_that_the_user_allowed_and_half_an_emoji() {
    let sandbox = Sandbox::empty();
    let text =
        r#"{"seen":"\ud83d","mcpServers":{"a":{"command":"a","args":[],"includeTools":["check_long_running_task"]}}}"#;
    sandbox.write(FILE, text);
    sandbox.run(&["wrap", FILE]).ok();
    sandbox.write(FILE, sandbox.read(FILE) + "\n");
    sandbox.run(&["unwrap", FILE]).ok();
    assert_eq!(sandbox.read(FILE).replace(' ', "").trim_end(), text);
}

#[test]
fn a_merge_keeps_what_the_host_has_switched_off_or_on() {
    let merged = |files: &[(&str, Value)]| {
        let sandbox = Sandbox::empty();
        files.iter().for_each(|(name, content)| sandbox.write(name, content.to_string()));
        sandbox.run(&["wrap", files[0].0, "--merge", "-c", "all.toml"]).ok();
        (serde_json::from_str::<Value>(&sandbox.read(files[0].0)).unwrap(), sandbox.read("all.toml"))
    };
    let two = json!({ "a": { "command": "a" }, "b": { "command": "b" } });
    let settings = json!({ "disabledMcpjsonServers": ["b"], "permissions": { "deny": ["mcp__a__fail"] } });
    let (file, config) =
        merged(&[(".mcp.json", json!({ "mcpServers": two })), (".claude/settings.local.json", settings)]);
    assert!(file["mcpServers"]["b"].is_object() && config.contains(r#"tools.fail.action = "deny""#), "{config}");

    let gemini = json!({ "mcpServers": two, "tools": { "exclude": ["mcp_a_fail"] } });
    assert_has(merged(&[(".gemini/settings.json", gemini)]).1, r#"tools.fail.action = "deny""#);

    let local = |program| json!({ "type": "local", "command": [program] });
    let permission = json!({ "*": "deny", "a_*": "allow", "b_fail": "ask" });
    let opencode = json!({ "mcp": { "a": local("a"), "b": local("b") }, "permission": permission });
    let (file, _) = merged(&[("opencode.json", opencode)]);
    assert!(file["mcp"]["b"].is_object() && file["permission"]["lro-project_*"] == "allow", "{file}");

    let with = |program, value| json!({ "command": program, "env": { "KEY": value } });
    let vs_code = json!({ "servers": { "a": with("a", "${input:api-key}"), "b": with("b", "${env:API_KEY}") } });
    let passed = json!({ "LRO_HOST_API_KEY": "${input:api-key}", "API_KEY": "${env:API_KEY}" });
    assert_eq!(merged(&[(".vscode/mcp.json", vs_code)]).0["servers"]["lro-project"]["env"], passed);
}
