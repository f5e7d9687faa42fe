//! Kills the host, the proxy or the upstream at seeded random moments.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::Signal;

use crate::support::*;

const RULES: &str = "defaults.promote_after = '10ms'
tools = { work = { mode = 'task', max_concurrent = 2 }, other.on_interrupt = 'retry' }";

fn round(seed: u8) {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut below = |limit: u32| random.next_u32() % limit;
    let sandbox = Sandbox::new(RULES);
    let mut host = sandbox.host(Kind::Polling);
    let proxy = sandbox.proxy_pid();
    for n in 0..12 {
        let tool = ["work", "other", "typed"][below(3) as usize];
        host.begin(tool, json!({ "tag": format!("{tool}{n}"), "sleep": below(150) }));
    }
    std::thread::sleep(Duration::from_millis(below(120).into()));
    let victim = [host.pid(), proxy, sandbox.starts("u")[0]][usize::from(seed % 3)];
    signal(victim, Signal::KILL);
    std::thread::sleep(Duration::from_millis(below(50).into()));
    host.close();

    let handles = host
        .backlog
        .iter()
        .filter_map(|reply| serde_json::from_str::<Value>(reply["result"]["content"][0]["text"].as_str()?).ok());
    let ids: Vec<_> = handles.map(|handle| handle["task_id"].as_str().unwrap().to_string()).collect();
    let mut heir = sandbox.host(Kind::Polling);
    let heirs_proxy = eventually("the heir shows", || {
        sandbox.processes().iter().filter_map(|process| process["pid"].as_u64()).find(|pid| *pid != u64::from(proxy))
    });
    let outcomes: Vec<_> = ids.iter().map(|id| heir.collect(id)).collect();
    heir.close();
    until("no process is left", || ![proxy, heirs_proxy as u32].into_iter().chain(sandbox.starts("u")).any(is_running));

    for (id, outcome) in ids.iter().zip(outcomes) {
        assert!(
            outcome["status"] == "completed" || (outcome["status"] == "failed" && !seed.is_multiple_of(3)),
            "{outcome}"
        );
        assert_eq!(sandbox.task(id)["status"], outcome["status"], "an ended task never changes");
    }
    let mut runs = BTreeMap::<_, u32>::new();
    sandbox.calls().into_iter().for_each(|tag| *runs.entry(tag).or_default() += 1);
    assert!(runs.iter().all(|(tag, runs)| *runs <= if tag.starts_with("other") { 3 } else { 1 }), "{runs:?}");
}

fn rounds(count: u8) {
    for seed in 0..count {
        println!("seed {seed}");
        round(seed);
    }
}

#[test]
fn every_handle_ends_once_and_no_call_runs_twice_unasked() {
    rounds(9);
}

#[test]
#[ignore = "takes minutes; run it with: cargo test -- --ignored two_hundred_faults"]
fn two_hundred_faults() {
    rounds(200);
}
