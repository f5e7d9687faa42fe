//! When a server's flood of log lines must wait for calls to another server.

use std::time::Duration;

use tokio::time::timeout;

use super::support::*;

const TWO_UPSTREAMS: &str = "upstreams = { u.command = 'old', v = { command = 'old', prefix = 'v_' } }";

struct Flood {
    lines: usize,
    /// How many calls go to the other server at once, each millisecond.
    other_calls: usize,
    /// When a second call goes to the flooding server.
    second_call: SecondCall,
}

#[derive(PartialEq)]
enum SecondCall {
    Never,
    Before,
    After(Duration),
}

const BESIDE_CALLS: Flood = Flood { lines: 11_000, other_calls: 2, second_call: SecondCall::Never };

impl Flood {
    /// From its first line until the host has the reply that follows its last.
    async fn duration(self) -> Duration {
        let (mut rig, mut host, mut chatty) = Rig::ready_for(Era::New, PYTHON, TWO_UPSTREAMS).await;
        let mut other = rig.server().await;
        if self.second_call == SecondCall::Before {
            host.begin("other", "");
            chatty.call().await;
        }
        let id = host.begin("work", "");
        let call = chatty.call().await;

        let start = Instant::now();
        for line in 0..self.lines {
            chatty.log("line");
            // So that the first other calls come just as it turns into a flood.
            if line == 10_000 {
                chatty.ping().await;
            }
        }
        chatty.reply(&call, "done");
        loop {
            if self.second_call == SecondCall::After(start.elapsed()) {
                host.begin("other", "");
            }
            for _ in 0..self.other_calls {
                host.begin("v_work", "");
                other.reply_with_bytes(0).await;
            }
            while let Ok(reply) = timeout(MILLISECOND, host.peer.next()).await {
                if reply["id"] == id {
                    return start.elapsed();
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_rests_only_while_calls_to_another_server_come_thick_and_fast() {
    assert_eq!(BESIDE_CALLS.duration().await, 50 * MILLISECOND);
    assert_eq!(Flood { other_calls: 1, ..BESIDE_CALLS }.duration().await, Duration::ZERO);
    assert_eq!(Flood { lines: 10_199, ..BESIDE_CALLS }.duration().await, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_second_call_to_the_flooding_server_never_waits_for_a_rest() {
    assert_eq!(Flood { second_call: SecondCall::Before, ..BESIDE_CALLS }.duration().await, Duration::ZERO);
    let during_a_rest = 13 * MILLISECOND;
    assert_eq!(Flood { second_call: SecondCall::After(during_a_rest), ..BESIDE_CALLS }.duration().await, during_a_rest);
}
