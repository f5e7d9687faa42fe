//! `lro tasks`: answers, reruns, removals, filters and waits.

use crate::support::*;

const TASKS: &str = "defaults.mode = 'task'\n";

fn ask(host: &mut Host, sandbox: &Sandbox, method: &str) -> String {
    let properties = json!({
        "mail": { "type": "string", "format": "email" },
        "pin": { "type": "string" },
        "count": { "type": "integer", "minimum": 1, "default": 2 },
    });
    let form = json!({ "type": "object", "properties": properties, "required": ["mail"] });
    let id = host.start("work", json!({ "ask": method, "form": form, "tag": "Who?\u{1b}[2J" }));
    until("it asks", || sandbox.task(&id)["waiting_for"] == "input");
    id
}

#[test]
fn an_answer_that_does_not_fit_names_its_field_and_leaves_the_question_open() {
    for era in ["old", "new", "extension"] {
        let sandbox = Sandbox::with_config(&(TASKS.to_string() + &upstream("u", era)));
        let mut host = sandbox.host(Kind::Polling);
        let id = ask(&mut host, &sandbox, "elicitation/create");
        let answer = |fields: &[&str]| sandbox.run(&[&["tasks", "answer", &id], fields].concat());
        for (fields, fault) in [
            (&["pin=1"][..], r#""mail" is a required"#),
            (&["mail=nonsense"], "`mail`: "),
            (&["mail=a@example.com", "count=0"], "`count`: "),
            (&["mail=a@example.com", "cuont=1"], "`cuont` is not one of its fields"),
            (&[], "u:Who?\\u001b[2J\n  mail (string, required)"),
        ] {
            assert_has(answer(fields).failed(), fault);
        }
        answer(&["mail=a@example.com", "pin=1234"]).ok();
        let heard = r#"{"action":"accept","content":{"mail":"a@example.com","pin":"1234","count":2}}"#;
        assert_has(sandbox.run(&["tasks", "wait", &id]).ok(), heard);
        assert_has(answer(&["--decline"]).failed(), "no question is open");
        assert_eq!(sandbox.task(&id)["history"][1]["event"], "answered");
    }
}

#[test]
fn any_question_can_be_declined_or_given_its_whole_result() {
    let sandbox = Sandbox::new(TASKS);
    let mut host = sandbox.host(Kind::NewPolling);
    for (method, answer, heard) in [
        ("elicitation/create", "--decline", r#"{"action":"decline"}"#),
        ("sampling/createMessage", "--decline", "The user declined"),
        ("roots/list", r#"{"roots":[]}"#, r#"{"roots":[]}"#),
    ] {
        let id = ask(&mut host, &sandbox, method);
        sandbox.run(&["tasks", "answer", &id, "other=1"]).failed();
        sandbox.run(&["tasks", "answer", &id, answer]).ok();
        assert_has(sandbox.run(&["tasks", "wait", &id]).ok(), heard);
    }
}

#[test]
fn the_model_is_told_the_question_and_a_command_that_works_from_anywhere() {
    let sandbox = Sandbox::new(&format!("{TASKS}store.path = 'own store.db'"));
    let mut host = sandbox.host(Kind::Polling);
    host.answers = false;
    let id = ask(&mut host, &sandbox, "elicitation/create");
    let told = host.look(&id);
    let command = told["answer_with"].as_str().unwrap();
    assert_has(&told["question"], "Who?");
    assert_has(&told["next"], command);
    let words = shlex::split(command).unwrap();
    let words: Vec<_> = words[1..].iter().map(String::as_str).chain(["--decline"]).collect();
    Sandbox::empty().run(&words).ok();
    host.notice("notifications/cancelled");
    assert_has(host.collect(&id), "decline");
}

#[test]
fn on_a_terminal_a_wait_asks_and_ctrl_d_leaves_the_question_open() {
    let sandbox = Sandbox::new(TASKS);
    let mut host = sandbox.host(Kind::Polling);
    let id = ask(&mut host, &sandbox, "elicitation/create");
    let mut answering = Terminal::run(sandbox.command(&["tasks", "answer", &id]));
    answering.await_text("mail");
    answering.type_text("\x04");
    answering.await_text("stays open");

    let mut waiting = Terminal::run(sandbox.command(&["tasks", "wait", &id]));
    waiting.await_text(r"Who?\u001b[2J");
    waiting.type_text("a@example.com\n\n\n");
    waiting.await_text(r#"{"mail":"a@example.com","count":2}"#);
    assert_eq!((answering.status(), waiting.status()), (Some(1), Some(0)));

    let asking = ask(&mut host, &sandbox, "elicitation/create");
    let other = host.start("work", json!({ "gate": "go" }));
    let mut waiting = Terminal::run(sandbox.command(&["tasks", "wait", "--any", &asking, &other]));
    waiting.await_text("mail");
    sandbox.open("go");
    waiting.await_text("completed");
    assert_eq!(waiting.status(), Some(0));
}

#[test]
fn a_question_that_names_none_of_several_tasks_outlasts_the_host_that_had_it() {
    let sandbox = Sandbox::new(&format!("{TASKS}{KEEP_NOTICES}"));
    let mut host = sandbox.host(Kind::Polling);
    host.answers = false;
    let oldest = host.start("work", json!({ "gate": "never" }));
    let ids = ["before", "after"].map(|gate| host.start("work", json!({ "gate": gate, "ask": "elicitation/create" })));
    sandbox.open("before");
    host.notice("elicitation/create");
    host.close();
    for (id, count) in ids.iter().zip(1..) {
        until("it is told of", || {
            sandbox.notices().iter().filter(|notice| notice["event"] == "question").count() == count
        });
        sandbox.run(&["tasks", "answer", &oldest, "{}"]).ok();
        assert_has(sandbox.run(&["tasks", "wait", id]).ok(), "accept");
        sandbox.open("after");
    }
}

#[test]
fn a_rerun_is_a_new_call_of_the_askers_under_todays_rules_on_the_same_upstream() {
    let config = |more: &str, kind| format!("server.tokens.ci = 'the-token'\n{TASKS}{more}{}", upstream("u", kind));
    let sandbox = Sandbox::with_config(&config("", "old"));
    let server = sandbox.server();
    let id = server.client(Kind::Polling, Some("the-token")).start("work", json!({ "tag": "a", "n": 1, "gate": "go" }));
    let rerun = |more: &[&str]| sandbox.run(&[&["tasks", "rerun", &id], more].concat());
    assert_has(rerun(&[]).failed(), "twice at once");
    sandbox.open("go");
    sandbox.run(&["tasks", "wait", &id]).ok();

    sandbox.save(&(config("", "old") + "prefix = 'new_'"));
    let again = rerun(&["tag=7", "--json"]).json();
    let again = sandbox.task(again["task_id"].as_str().unwrap());
    assert_eq!(
        (&again["tool"], &again["arguments"]),
        (&json!("new_work"), &json!({ "tag": "7", "n": 1, "gate": "go" }))
    );
    assert_has(&again["caller"], "local:");

    for (config, cause) in [
        (config("tools.work = { action = 'deny', reason = 'Not today' }", "old"), "Not today"),
        (config("", "old") + "cwd = '/'", "another command, arguments, folder or URL"),
        (upstream("v", "old"), "is not in this config"),
        (upstream("v", "old") + &upstream("u", "old"), "has lost the name `work` to `v`"),
    ] {
        sandbox.save(&config);
        assert_has(rerun(&[]).failed(), cause);
    }
    assert_eq!(sandbox.calls(), ["a", "7"]);
}

#[test]
fn a_task_of_a_command_lines_server_is_rerun_with_that_command() {
    let sandbox = Sandbox::empty();
    let id = Ran::from(&mut sandbox.wrapping(&["call", "work", "tag=a", "--detach", "--"])).ok();
    sandbox.run(&["tasks", "wait", &id]).ok();
    assert_has(sandbox.run(&["tasks", "rerun", &id]).failed(), "the server as in the host's file");
    assert_has(sandbox.run(&["tasks", "rerun", &id, "--", "true"]).failed(), "only on the same upstream");
    assert_eq!(Ran::from(sandbox.wrapping(&["tasks", "rerun", &id, "--"]).current_dir("/")).ok(), "u:a");
}

#[test]
fn while_its_host_is_open_the_hosts_own_lro_reruns_it_under_its_rules() {
    let sandbox = Sandbox::with_config("defaults.mode = 'task'");
    let mut host = Host::spawn(&mut sandbox.wrapping(&["serve", "-c", "lro.toml", "--"]), Kind::Polling).met();
    let id = host.start("work", json!({ "tag": "a" }));
    sandbox.run(&["tasks", "wait", &id]).ok();
    assert_eq!(sandbox.run(&["tasks", "rerun", &id, "tag=7"]).ok(), "u:7");
    sandbox.write("strict.toml", "defaults.action = 'deny'");
    assert_has(sandbox.run(&["tasks", "rerun", &id, "-c", "strict.toml"]).failed(), "the server as in the host's file");

    sandbox.reload("defaults = { mode = 'task', action = 'approve' }");
    let again = sandbox.run(&["tasks", "rerun", &id, "--detach"]).ok();
    until("it waits for approval", || sandbox.task(&again)["waiting_for"] == "approval");
    assert_eq!(sandbox.calls(), ["a", "7"]);
    sandbox.run(&["tasks", "approve", &again]).ok();
    assert_eq!(sandbox.run(&["tasks", "wait", &again]).ok(), "u:a");
}

#[test]
fn a_rerun_is_not_left_to_a_host_in_another_folder_or_whose_server_is_down() {
    let sandbox = Sandbox::empty();
    let id = Ran::from(&mut sandbox.wrapping(&["call", "work", "tag=a", "--detach", "--"])).ok();
    sandbox.run(&["tasks", "wait", &id]).ok();
    let _elsewhere = Host::spawn(sandbox.wrapping(&["serve", "--"]).current_dir("/"), Kind::Polling).met();
    until("its host shows", || sandbox.run(&["status", "--json"]).json()["processes"][0]["hosts"][0].is_object());
    assert_has(
        sandbox.run(&["tasks", "rerun", &id, "--detach"]).failed(),
        "open the host that uses this task's server",
    );

    let _broken = Host::spawn(sandbox.wrapping(&["serve", "--"]).env_remove("FIXTURE"), Kind::Polling).met();
    until("its server is down", || sandbox.run(&["status", "--json"]).ok().contains(r#""state": "down""#));
    assert_has(sandbox.run(&["tasks", "rerun", &id, "--detach"]).failed(), "not available to its host");
}

#[test]
fn what_is_removed_is_gone_from_the_files_while_its_lro_runs_on() {
    let sandbox = Sandbox::new(TASKS);
    let mut host = sandbox.host(Kind::Polling);
    let mut ids = Vec::new();
    // Rows of mixed sizes that grow in no order, which leaves copies of them in the gaps of pages.
    for index in 0..300 {
        let size = [1, 10, 30, 100, 200, 400, 15_000][index * index % 101 % 7];
        let word = format!("secret-{index}-");
        let id = host.start("work", json!({ "tag": word.repeat(size), "log": word, "progress": word }));
        host.transcript.clear();
        ids.push((id, word));
    }
    until("all have ended", || sandbox.run(&["tasks", "list", "--status", "running"]).ok() == "No tasks.");
    let running = host.start("work", json!({ "gate": "never" }));
    let [gone, kept] = [0, 1].map(|first| ids.iter().skip(first).step_by(2).collect::<Vec<_>>());
    let words: Vec<_> = ["tasks", "rm", &running].into_iter().chain(gone.iter().map(|(id, _)| id.as_str())).collect();
    assert_has(sandbox.run(&words).failed(), "cancel it first");
    let files = sandbox.store_files();
    let has = |word: &String| memchr::memmem::find(&files, word.as_bytes()).is_some();
    for (id, word) in &gone {
        assert!(!has(word), "{word}");
        assert_has(host.look(id), "Task not found");
    }
    assert!(kept.iter().all(|(_, word)| has(word)));

    assert_eq!(sandbox.run(&["tasks", "rm", "--ended"]).ok(), format!("✔ removed {} tasks", kept.len()));
    assert!(!sandbox.store_has("secret-"));
    assert_eq!(sandbox.run(&["tasks", "list", "--json"]).json()[0]["task_id"], running);
}

#[test]
fn a_list_is_filtered_and_shows_its_callers() {
    let sandbox = Sandbox::new(&format!(
        "server.tokens = {{ a = 'token-a', b = 'token-b' }}\n{TASKS}tools.typed.action = 'approve'"
    ));
    let server = sandbox.server();
    let [mut a, mut b] = ["token-a", "token-b"].map(|token| server.client(Kind::Polling, Some(token)));
    let mut ids = vec![a.start("work", json!({ "tag": "0" })), a.start("other", json!({ "tag": "1", "fail": "tool" }))];
    ids.push(b.start("work", json!({ "tag": "2", "fail": "tool" })));
    sandbox.run(&["tasks", "wait", &ids[0], &ids[1], &ids[2]]).failed();
    ids.extend([b.start("typed", json!({ "tag": "3" })), a.start("work", json!({ "tag": "4", "gate": "never" }))]);
    let listed = |filter: &str| {
        let words: Vec<_> = ["tasks", "list", "--json"].into_iter().chain(filter.split_whitespace()).collect();
        let tasks = sandbox.run(&words).json();
        let number = |task: &Value| ids.iter().position(|id| task["task_id"] == *id).unwrap().to_string();
        let mut numbers: Vec<_> = tasks.as_array().unwrap().iter().map(number).collect();
        numbers.sort();
        numbers.concat()
    };
    let since_third = format!("--since {}", sandbox.task(&ids[3])["created_at"].as_str().unwrap());
    let check = || {
        for (filter, expected) in [
            ("--status running", "34"),
            ("--status ended", "012"),
            ("--status needs-approval,completed", "03"),
            ("--tool work", "024"),
            ("--caller b", "23"),
            ("--caller a --tool work --status failed,working", "4"),
            ("--status completed --limit 1", "0"),
            ("--since 1h", "01234"),
            ("--since 2999-01-01", ""),
            (&since_third, "34"),
        ] {
            assert_eq!(listed(filter), expected, "{filter}");
        }
    };
    check();
    // As a process of format 1 leaves them.
    let store = rusqlite::Connection::open(sandbox.path("lro/tasks.db")).unwrap();
    store.execute("UPDATE tasks SET ending = NULL, tool = NULL", []).unwrap();
    check();
    assert_has(sandbox.run(&["tasks", "list"]).ok(), "CALLER");
    assert!(sandbox.run(&["tasks", "list", "--caller", "a"]).ok().contains("CALLER"));
    assert_eq!(sandbox.run(&["tasks", "list", "--since", "yesterday"]).status, 2);
}

#[test]
fn several_tasks_are_awaited_or_cancelled_at_once() {
    let sandbox = Sandbox::new(TASKS);
    let mut host = sandbox.host(Kind::Polling);
    let [done, late, stuck] = ["", "go", "never"].map(|gate| host.start("work", json!({ "gate": gate, "tag": gate })));
    let wait = |words: &[&str]| sandbox.run(&[&["tasks", "wait"], words].concat());
    assert_eq!(wait(&[&late, &done, "--any"]).ok(), format!("✔ completed {done:.8} work\nu:"));
    let statuses = |ran: Ran| {
        let statuses: Vec<_> = ran.json().as_array().unwrap().iter().map(|task| task["status"].clone()).collect();
        json!([ran.status, statuses])
    };
    assert_eq!(statuses(wait(&[&late, &done, "--json", "--timeout", "50ms"])), json!([124, ["running", "completed"]]));
    assert_has(wait(&[&done, "zz"]).failed(), "no task has the id");
    sandbox.open("go");
    assert_has(wait(&[&late, &done, &late]).ok(), "u:go");

    let cancelled = sandbox.run(&["tasks", "cancel", &done, &stuck]);
    assert_has(&cancelled.stdout, &format!("⊘ cancelled {stuck}"));
    assert_has(cancelled.failed(), "too late to cancel");
    assert_eq!(statuses(wait(&[&stuck, &done, "--json"])), json!([1, ["cancelled", "completed"]]));
}
