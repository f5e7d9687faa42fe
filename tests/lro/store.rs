//! A SQLite store that can't be used, and one that an earlier release wrote.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const RULES: &str = "store.path = 'store/tasks.db'\ntools = { work.mode = 'task', other.promote_after = 0 }";

fn database(sandbox: &Sandbox) -> rusqlite::Connection {
    std::fs::create_dir_all(sandbox.path("store")).unwrap();
    rusqlite::Connection::open(sandbox.path("store/tasks.db")).unwrap()
}

#[test]
fn a_bad_store_gives_no_handle_stops_no_other_call_and_is_left_as_it_is() {
    type Damage = fn(&Sandbox);
    let cases: [(Damage, &str); 4] = [
        (|sandbox| sandbox.write("store", "a file where the folder should be"), "store/tasks.db"),
        (|sandbox| sandbox.write("store/tasks.db", "not a database ".repeat(500)), "not a database"),
        (|sandbox| database(sandbox).execute_batch("CREATE TABLE theirs (a)").unwrap(), "another program's"),
        (
            |sandbox| {
                database(sandbox).execute_batch("PRAGMA application_id = 0x4c524f31; PRAGMA user_version = 99").unwrap()
            },
            "upgrade lro",
        ),
    ];
    for (damage, said) in cases {
        let sandbox = Sandbox::new(RULES);
        damage(&sandbox);
        let before = sandbox.read("store/tasks.db");
        let mut host = sandbox.host(Kind::Polling);
        let refused = host.call("work", json!({ "tag": "refused" }));
        assert_eq!(refused["result"]["isError"], true);
        assert_has(text(&refused), said);
        assert_eq!(text(&host.call("other", json!({ "tag": "synchronous", "sleep": 100 }))), "u:synchronous");
        assert_has(sandbox.run(&["tasks", "list"]).failed(), said);
        assert_eq!((sandbox.calls(), sandbox.read("store/tasks.db")), (vec!["synchronous".into()], before));
    }
}

#[test]
fn a_result_is_held_while_writes_fail_and_stored_when_they_work_again() {
    let sandbox = Sandbox::new(RULES);
    let mut host = sandbox.host(Kind::Polling);
    let id = host.start("work", json!({ "gate": "go" }));
    sandbox.await_calls(1);
    let full = "CREATE TRIGGER full BEFORE UPDATE ON clock BEGIN SELECT RAISE(ABORT, 'database or disk is full'); END";
    database(&sandbox).execute_batch(full).unwrap();
    sandbox.open("go");
    sandbox.await_log("held until the store is back");
    assert_has(host.call("work", json!({})), "disk is full");
    assert_eq!(sandbox.task(&id)["status"], "running");
    host.close();
    database(&sandbox).execute_batch("DROP TRIGGER full").unwrap();
    assert_eq!(sandbox.run(&["tasks", "wait", &id]).ok(), "u:");
}

#[test]
fn the_store_is_private() {
    let sandbox = Sandbox::new("");
    sandbox.run(&["call", "work", "gate=never", "--detach"]).ok();
    let mode = |name| sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["lro", "lro/tasks.db", "lro/tasks.db-wal"].map(mode), [0o700, 0o600, 0o600]);
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let sandbox = Sandbox::new(RULES);
    database(&sandbox).execute_batch(include_str!("store_format_1.sql")).unwrap();
    let tasks = sandbox.run(&["tasks", "list", "--json"]).json();
    let show = |task: &Value| sandbox.task(task["task_id"].as_str().unwrap()).to_string();
    snapshot("store_format_1", &tasks.as_array().unwrap().iter().map(show).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_store_that_is_deleted_while_in_use_is_made_again() {
    for deleted in ["store", "store/tasks.db.live"] {
        let sandbox = Sandbox::new(RULES);
        let mut host = sandbox.host(Kind::Polling);
        let first = host.start("work", json!({}));
        host.collect(&first);
        until("it is deleted", || std::fs::remove_dir_all(sandbox.path(deleted)).is_ok());
        let id = host.start("work", json!({ "gate": "go" }));
        assert_eq!(sandbox.task(&id)["status"], "running");
        sandbox.open("go");
        assert_eq!(sandbox.run(&["tasks", "wait", &id]).ok(), "u:");
    }
}
