//! What a real process says while it runs a task.

use crate::support::*;

#[test]
fn a_failure_has_the_last_lines_that_came_just_before_it() {
    let sandbox = Sandbox::new("defaults.mode = 'task'");
    let mut host = sandbox.host(Kind::Polling);
    for _ in 0..10 {
        let lines = "  at some frame\n".repeat(300) + "AssertionError";
        let id = host.start("work", json!({ "late_stderr": lines, "fail": "tool" }));
        let log = host.collect(&id)["log"].take();
        assert_eq!((log.as_array().unwrap().len(), &log[9]), (10, &json!("stderr: AssertionError")));
        assert_has(sandbox.run(&["tasks", "wait", &id]).failed(), "stderr: AssertionError\nerror: It failed");
    }
}

#[test]
fn a_flood_that_gives_way_to_other_calls_keeps_its_end() {
    let other = upstream("v", "old") + "prefix = 'v_'";
    let sandbox = Sandbox::with_config(&format!("tools.work.mode = 'task'{}{other}", upstream("u", "old")));
    let mut host = sandbox.host(Kind::Polling);
    let id = host.start("work", json!({ "late_stderr": "x\n".repeat(20_000) + "the end", "fail": "tool" }));
    until("the task fails", || {
        for _ in 0..200 {
            host.call("v_work", json!({}));
        }
        host.look(&id)["status"] == "failed"
    });
    assert_has(sandbox.run(&["tasks", "wait", &id]).failed(), "stderr: the end\n");
}

#[test]
fn secrets_are_masked_and_control_characters_are_escaped() {
    let sandbox = Sandbox::with_config(&(upstream("u", "old") + "env.PASSWORD = 'of-the-config'"));
    let said = "of-the-\u{1b}[1mconfig\u{1b}[0m of-the-host\t\u{7}\u{202e}";
    let arguments = json!({ "progress": said, "log": said, "stderr": format!("10%\r{said}") }).to_string();
    let id = Ran::from(sandbox.command(&["call", "work", &arguments, "--detach"]).env("API_TOKEN", "of-the-host")).ok();
    let log = sandbox.run(&["tasks", "logs", "-f", &id]).ok();
    let mut lines: Vec<_> = log.lines().map(|line| line.split_once("Z ").unwrap().1).collect();
    lines.sort_unstable();
    assert_eq!(lines, ["info", "progress", "stderr"].map(|source| format!("{source} *** ***\t\\u0007\\u202e")));
    assert!(!sandbox.read("lro/lro.log").contains("of-the-host"));
    let running = sandbox.run(&["call", "work", "--detach", "gate=never", "progress=as of-the-config"]).ok();
    until("its progress shows", || sandbox.task(&running)["progress"]["message"] == "as ***");
    let first = sandbox.run(&["tasks", "logs", &id, "--json"]).ok().lines().next().map(String::from).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&first).unwrap()["text"], "*** ***\t\u{7}\u{202e}");
}

#[test]
fn a_long_log_keeps_its_head_and_its_tail() {
    let sandbox = Sandbox::new("");
    let arguments = json!({ "progress": "the start", "stderr": "x".repeat(1000), "n": 3000 });
    let id =
        Ran::from(sandbox.command(&["call", "work", &arguments.to_string(), "--detach"]).env("LRO_LOG", "off")).ok();
    sandbox.run(&["tasks", "wait", &id]).ok();
    let log = sandbox.run(&["tasks", "logs", &id]).ok();
    assert!((1_000_000..=1 << 20).contains(&log.len()), "{}", log.len());
    let (head, tail) = log.split_once("… 2.1 MB left out …").unwrap();
    assert!(head.contains("progress the start") && tail.ends_with('x'));
}
