//! What one task's flood of log lines does to other calls, and to memory.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use super::client::{Client, Era, about, call, task_id};
use super::measure::{self, mebibytes, median, ratio, seconds, time};
use super::site::{Site, upstream};

const LINES: usize = 200_000;
const ROUNDS: usize = 3;
/// Before and after each round.
const CALLS_WITHOUT: usize = 50_000;

pub fn flood() {
    for (source, is_on_stderr) in [("log messages", 0), ("stderr", 1)] {
        let start = |lines: usize| {
            let chatty = format!("prefix = 'chatty_'\nenv = {{ LINES = '{lines}', STDERR = '{is_on_stderr}' }}");
            let site = Site::new(&format!("tools.chatty_chatter.mode = 'task'{}{chatty}", upstream("v")));
            // With the usual log, which has each line of stderr too.
            let client = Client::start(site.lro(&["serve"]).env_remove("LRO_LOG").stderr(Stdio::null()), Era::New);
            (client, site)
        };
        let (mut client, site) = start(LINES);
        let mut without = small_calls(&mut client, CALLS_WITHOUT);
        let mut during = Vec::new();
        let mut lengths = Vec::new();
        for _ in 0..ROUNDS {
            lengths.push(chatter(&mut client, &site, |client| during.extend(small_calls(client, 20))));
            without.extend(small_calls(&mut client, CALLS_WITHOUT));
        }
        // The median can gain from a flood, as `lro` need not be woken. The mean also has the pauses.
        for (name, average) in [("median", median as fn(Vec<f64>) -> f64), ("mean", mean)] {
            let what = format!("{name} small call beside 200,000 lines of {source}");
            ratio(&what, average(during.clone()), "none", average(without.clone()), time);
        }
        let alone = chatter(&mut client, &site, |_| sleep(Duration::from_millis(1)));
        ratio("  those lines take", median(lengths), "alone", alone, time);
        let beside_few = chatter(&mut client, &site, |client| {
            small_calls(client, 1);
            sleep(Duration::from_millis(10));
        });
        ratio("  beside 100 calls a second, they take", beside_few, "alone", alone, time);
        drop(client);

        let [few, many] = [LINES / 10, LINES].map(|lines| {
            let (mut client, site) = start(lines);
            let pid = site.proxy_pid();
            let mut peak: f64 = 0.0;
            chatter(&mut client, &site, |_| peak = peak.max(measure::memory(pid, "RssAnon")));
            peak.max(measure::memory(pid, "RssAnon"))
        });
        ratio("  peak memory, less the program's own file", many, "with 20,000", few, mebibytes);
    }
}

fn small_calls(client: &mut Client, count: usize) -> Vec<f64> {
    let echo = call("echo");
    (0..count).map(|_| seconds(|| _ = client.ask("tools/call", &echo))).collect()
}

fn mean(samples: Vec<f64>) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

/// Runs the task to its end, and `meanwhile` again and again. Returns how long the lines took.
fn chatter(client: &mut Client, site: &Site, mut meanwhile: impl FnMut(&mut Client)) -> f64 {
    let id = task_id(client.ask("tools/call", &call("chatty_chatter")));
    let length = seconds(|| {
        while std::fs::remove_file(site.path("mark")).is_err() {
            meanwhile(client);
        }
    });
    client.ask("tools/call", &about("check", &id));
    let log = site.lro(&["tasks", "logs", &id]).output().unwrap().stdout;
    assert!((1_000_000..=1 << 20).contains(&log.len()), "{}", log.len());
    length
}
