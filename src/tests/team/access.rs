//! Every route and verb, as every kind of caller, on a task that is its owner's secret.

use super::*;

const CONFIG: &str = "
[tools.work]
action = 'approve'
[tools.other]
mode = 'task'
[roles.reader]
callers = ['ci']
read_only = true
[roles.lead]
callers = ['boss']
groups = ['ops']
approver = true
";
const SECRET: &str = "the-secret";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rights {
    NoToken,
    Stranger,
    Owner,
    OwningApprover,
    Approver,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    AwaitsApproval,
    Asks,
    Ended,
}

/// The route, its body, what it is tried on, and its status for an owner, an approver who owns it, and another approver.
const ROUTES: [(&str, &str, Stage, [u16; 3]); 15] = [
    ("GET /api/tasks/ID", "", Stage::Asks, [200, 200, 200]),
    ("GET /api/tasks/START", "", Stage::Asks, [200, 200, 200]),
    ("GET /api/tasks/ID?after=0", "", Stage::Ended, [200, 200, 200]),
    ("GET /api/tasks/ID/details", "", Stage::Asks, [200, 200, 200]),
    ("GET /api/tasks/ID/outcome", "", Stage::Ended, [200, 200, 200]),
    ("GET /api/tasks/ID/result", "", Stage::Ended, [200, 200, 200]),
    ("GET /api/tasks/ID/view", "", Stage::Ended, [200, 200, 200]),
    ("GET /api/tasks/ID/log", "", Stage::Ended, [200, 200, 200]),
    ("GET /api/tasks/ID/log?wait=true", "", Stage::Asks, [200, 200, 200]),
    ("POST /api/tasks/ID/cancel", "", Stage::Asks, [200, 200, 200]),
    ("POST /api/tasks/ID/approve", "", Stage::AwaitsApproval, [403, 403, 200]),
    ("POST /api/tasks/ID/reject", r#"{"reason":"no"}"#, Stage::AwaitsApproval, [403, 200, 200]),
    ("POST /api/tasks/ID/answer", r#"{"key":"KEY","action":"accept"}"#, Stage::Asks, [200, 200, 403]),
    ("POST /api/tasks/ID/rerun", "", Stage::Ended, [200, 200, 403]),
    ("DELETE /api/tasks/ID", "", Stage::Ended, [200, 200, 403]),
];

struct Scene {
    team: Team,
    owner: WebSession,
    token: String,
    id: String,
    _server: FakeServer,
}

/// The owner of the task, the one who asks, and the rights of that one. `NAME:GROUP` is an OIDC caller.
const CALLERS: [(&str, &str, Rights); 15] = [
    ("a", "", Rights::NoToken),
    ("a", "wrong", Rights::NoToken),
    ("a", "b", Rights::Stranger),
    ("a", "ci", Rights::Stranger),
    ("a", "a:", Rights::Stranger),
    ("a:", "a", Rights::Stranger),
    ("a:", "b:", Rights::Stranger),
    ("a", "boss:", Rights::Stranger),
    ("a", "a", Rights::Owner),
    ("a:", "a:", Rights::Owner),
    ("boss", "boss", Rights::OwningApprover),
    ("a:", "a:ops", Rights::OwningApprover),
    ("a", "boss", Rights::Approver),
    ("a:", "boss", Rights::Approver),
    ("a", "a:ops", Rights::Approver),
];

impl Scene {
    async fn new(owner: &str, requester: &str, stage: Stage) -> Self {
        let mut team = Team::new(CONFIG);
        let [owner, token] = [owner, requester].map(|name| match name.split_once(':') {
            Some((subject, group)) => team.signer.token(subject, &[group]),
            None => name.into(),
        });
        let owner = team.session(&owner).await;
        let mut server = team.rig.server().await;
        let tool = if let Stage::AwaitsApproval = stage { "work" } else { "other" };
        let id = start(&owner, tool, json!({ "key": SECRET })).await;
        if tool == "other" {
            let call = server.call().await;
            server.log(SECRET);
            if let Stage::Asks = stage { server.ask() } else { server.reply(&call, SECRET) }
        }
        sleep(SECOND).await;
        Self { team, owner, token, id, _server: server }
    }

    fn store(&self) -> String {
        format!("{:?}", self.team.rig.store.stored())
    }

    fn assert_hidden(&self, shown: &str, case: &str) {
        assert!(!shown.contains(SECRET) && !shown.contains(&self.id), "{case}: {shown}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_route_of_a_task_gives_each_caller_what_its_rights_allow_and_nothing_else() {
    for (owner, requester, rights) in CALLERS {
        for (route, body, stage, [of_owner, of_owning_approver, of_approver]) in ROUTES {
            let case = format!("{route} by {requester:?} on a task of {owner:?}");
            let scene = Scene::new(owner, requester, stage).await;
            let before = scene.store();
            let key = scene.team.rig.store.stored()[0].questions.first().map(|open| open.key.clone());
            let ask = async |id: &str| {
                let target = route.replace("ID", id).replace("START", &id[..6]);
                let (status, shown) =
                    scene.team.ask(&scene.token, &target, &body.replace("KEY", key.as_deref().unwrap_or(""))).await;
                (status, shown.replace(id, "ID").replace(&id[..6], "START"))
            };
            let (status, shown) = ask(&scene.id).await;
            let expected = match rights {
                Rights::NoToken => 401,
                Rights::Stranger => 404,
                Rights::Owner => of_owner,
                Rights::OwningApprover => of_owning_approver,
                Rights::Approver => of_approver,
            };
            assert_eq!(status, expected, "{case}: {shown}");
            sleep(SECOND).await;
            assert_eq!(scene.store() != before, status == 200 && !route.starts_with("GET"), "{case}");
            if status != 200 {
                scene.assert_hidden(&shown, &case);
            } else if route.starts_with("GET") {
                assert_has(&shown, SECRET);
            }
            if rights == Rights::Stranger {
                assert_eq!(ask(&crate::task::TaskId::random().to_string()).await, (status, shown), "{case}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn lists_and_the_removal_of_all_keep_to_the_same_rights() {
    for (owner, requester, rights) in CALLERS {
        let scene = Scene::new(owner, requester, Stage::Ended).await;
        let ask = async |target: &str| scene.team.ask(&scene.token, target, "").await;
        let owners_name = scene.team.rig.store.stored()[0].caller.key();
        for target in [
            "GET /api/tasks",
            "GET /api/tasks?status=ended&tool=other",
            &format!("GET /api/tasks?caller={owners_name}"),
        ] {
            let (status, shown) = ask(target).await;
            assert_eq!(status, if rights == Rights::NoToken { 401 } else { 200 });
            match rights {
                Rights::NoToken | Rights::Stranger => {
                    scene.assert_hidden(&shown, &format!("{target} by {requester:?}"))
                }
                _ => assert_has(shown, &scene.id),
            }
        }
        for target in
            ["GET /api/me", "GET /metrics", "GET /readyz", "GET /healthz", "GET /.well-known/oauth-protected-resource"]
        {
            let (status, shown) = ask(target).await;
            let needs_token = target.ends_with("/me") || target.ends_with("/metrics");
            assert_eq!(status, if needs_token && rights == Rights::NoToken { 401 } else { 200 }, "{target}");
            scene.assert_hidden(&shown, target);
        }
        let (status, shown) = ask("GET /api/status").await;
        let expected = match rights {
            Rights::NoToken => 401,
            Rights::Stranger | Rights::Owner => 403,
            Rights::OwningApprover | Rights::Approver => 200,
        };
        assert_eq!((status, shown.contains("processes")), (expected, expected == 200), "{requester:?}");
        ask("DELETE /api/tasks?status=ended").await;
        let is_own = matches!(rights, Rights::Owner | Rights::OwningApprover);
        assert_eq!(scene.store().contains(SECRET), !is_own, "{requester:?} on a task of {owner:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_is_needed_only_for_what_it_may_give() {
    for (owner, requester, rights) in CALLERS.into_iter().filter(|(.., rights)| *rights != Rights::NoToken) {
        let is_own = matches!(rights, Rights::Owner | Rights::OwningApprover);
        for (stage, is_needed) in [(Stage::AwaitsApproval, rights == Rights::Approver), (Stage::Asks, is_own)] {
            let scene = Scene::new(owner, requester, stage).await;
            let needs = scene.team.api(&scene.token, "GET /api/needs", "").await;
            assert_eq!(needs["count"], u64::from(is_needed), "{stage:?} for {requester:?} on a task of {owner:?}");
            assert_eq!(needs.to_string().contains(&scene.id), is_needed);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn over_mcp_no_one_reaches_anothers_task_or_session_and_no_one_approves() {
    for (owner, requester, rights) in CALLERS.into_iter().filter(|(.., rights)| *rights != Rights::NoToken) {
        let scene = Scene::new(owner, requester, Stage::AwaitsApproval).await;
        let is_own = matches!(rights, Rights::Owner | Rights::OwningApprover);
        let session =
            WebSession::open_with(&scene.team.web, &scene.token, json!({ "protocolVersion": "2025-11-25" })).await;
        assert_eq!(session.client.ping(&scene.owner.id).await, if is_own { 200 } else { 404 });
        let helper = |tool: &str, id: Value| json!({ "name": tool, "arguments": { "id": id, "wait_seconds": 0 } });
        let named = json!({ "taskId": scene.id, "inputResponses": { "approve": { "action": "accept" } } });
        for (method, params, finds_it) in [
            ("tasks/list", json!({}), is_own),
            ("tools/call", helper("check_long_running_task", Value::Null), is_own),
            ("tools/call", helper("check_long_running_task", json!(scene.id[..8])), is_own),
            ("tasks/get", named.clone(), is_own),
            ("tasks/update", named.clone(), false),
            ("tasks/approve", named.clone(), false),
            ("tools/call", helper("cancel_long_running_task", json!(scene.id[..8])), is_own),
            ("tasks/cancel", named.clone(), false),
        ] {
            let result = request(&session, method, params).await["result"].to_string();
            assert_eq!(
                result.contains(&scene.id),
                finds_it,
                "{method} by {requester:?} on a task of {owner:?}: {result}"
            );
        }
        let task = &scene.team.rig.store.stored()[0];
        assert_eq!((task.approved, task.has_ended()), (false, is_own));
    }
}

#[tokio::test(start_paused = true)]
async fn the_metrics_name_a_tool_only_to_those_who_may_know_of_it() {
    let scene = Scene::new("a", "", Stage::Ended).await;
    let team = &scene.team;
    let id = start(&scene.owner, "work", json!({})).await;
    team.api("boss", &format!("POST /api/tasks/{id}/reject"), "").await;
    sleep(SECOND).await;
    for (token, sees_work) in [("b", true), ("boss", true), ("ci", false)] {
        let (_, metrics) = team.ask(token, "GET /metrics", "").await;
        assert_has(&metrics, r#"lro_tool_calls_total{upstream="u",tool="other",outcome="completed"} 1"#);
        assert_eq!(metrics.contains(r#"tool="work",outcome="rejected"} 1"#), sees_work, "{token}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_approver_does_not_see_the_tasks_of_the_stores_local_user() {
    let team = Team::new(CONFIG);
    let local = team.rig.next(&format!("defaults.action = 'approve'{UPSTREAM}"));
    let mut host = FakeHost::old_era(&local.proxy).await;
    host.begin("work", SECRET);
    let id = envelope(&host.peer.next().await)["task_id"].take();
    assert_eq!(team.api("boss", "GET /api/tasks", "").await["tasks"], json!([]));
    assert_eq!(team.ask("boss", &format!("POST /api/tasks/{}/approve", id.as_str().unwrap()), "").await.0, 404);
}

#[tokio::test(start_paused = true)]
async fn without_tokens_the_api_is_off() {
    let rig = Rig::new(UPSTREAM);
    let web = WebClient::new(&rig.proxy).with_token("any");
    let others = ["GET /api/tasks", "GET /api/me", "GET /api/status", "DELETE /api/tasks?status=ended"];
    for route in ROUTES.iter().map(|(route, ..)| *route).chain(others) {
        let (method, path) = route.split_once(' ').unwrap();
        let response = web.send_to(method.parse().unwrap(), path, None, Body::empty()).await;
        assert_eq!(response.status(), 404);
        assert_has(WebClient::whole_body(response).await, "this server has no API");
    }
}
