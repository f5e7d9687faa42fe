//! Live tasks over a store that is slow, down or damaged.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::*;
use crate::protocol::Response;

const MINUTE: Duration = Duration::from_secs(60);

fn join(memory: &Arc<MemoryStore>) -> Arc<Tasks> {
    let process = ProcessId::random();
    start(memory.handle(process), process)
}

async fn stored_task(tasks: &Tasks) -> Arc<LiveTask> {
    let live = tasks.begin(fixtures::task(tasks.process()));
    assert_eq!(live.store(true, u32::MAX).await.unwrap(), Inserted::Yes);
    live
}

fn reply() -> Outcome {
    Outcome::Reply(Response::result(r#"{"content":[]}"#))
}

fn damage() -> StoreError {
    StoreError::new(StoreErrorKind::Damaged, "a stored task is damaged")
}

#[tokio::test(start_paused = true)]
async fn a_result_is_held_for_as_long_as_the_store_may_come_back() {
    for kind in [StoreErrorKind::Unavailable, StoreErrorKind::NeedsRepair] {
        let memory = MemoryStore::new();
        let live = stored_task(&join(&memory)).await;
        memory.set_failure(Some(StoreError::new(kind, "can't use the task store")));
        live.update_in_background(live.as_owner(OwnerEvent::End(reply())));
        sleep(MINUTE).await;
        assert!(!live.task().has_ended());

        memory.set_failure(None);
        timeout(MINUTE, live.when(Task::has_ended)).await.unwrap();
        assert_eq!(memory.stored()[0].outcome(), Some(reply()));
    }
}

#[tokio::test]
async fn a_task_whose_record_is_damaged_ends_in_memory() {
    for record in ["'nonsense'", "CAST(x'ff' AS TEXT)"] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tasks.db");
        let tasks = open(&StoreConfig::Sqlite(path.clone())).await.unwrap();
        let live = stored_task(&tasks).await;
        let sql = format!("UPDATE tasks SET record = {record}, version = version + 1");
        rusqlite::Connection::open(path).unwrap().execute_batch(&sql).unwrap();
        assert_eq!(tasks.store().tasks.get(live.id).await.unwrap_err().kind(), StoreErrorKind::Damaged);

        let ending = async { tokio::join!(live.when(Task::has_ended), live.report(OwnerEvent::End(reply()))) };
        let (seen, changed) = timeout(MINUTE, ending).await.unwrap();
        assert!(changed);
        assert_eq!(seen.outcome(), Some(reply()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_task_is_not_taken_over() {
    let memory = MemoryStore::new();
    let released = stored_task(&join(&memory)).await;
    assert!(released.report(OwnerEvent::Release).await);
    let heir = join(&memory);
    let live = heir.open(released.id).await.unwrap().unwrap();
    memory.set_failure(Some(damage()));
    assert!(!live.update_until_stored(TaskEvent::Claim(heir.process())).await);
    assert!(!live.is_mine(&live.task()));
}

/// Its owner has died, which no one has recorded yet.
async fn task_of_the_dead(memory: &Arc<MemoryStore>) -> (ProcessId, TaskId) {
    let owner = join(memory);
    let id = stored_task(&owner).await.id;
    owner.store().liveness.leave().await;
    (owner.process(), id)
}

#[tokio::test(start_paused = true)]
async fn an_orphan_is_found_though_another_process_records_its_owners_death_meanwhile() {
    let memory = MemoryStore::new();
    let (_, last_looked_at) = task_of_the_dead(&memory).await.max(task_of_the_dead(&memory).await);
    memory.set_write_delay(MINUTE);
    let reader = join(&memory);
    tokio::spawn(async move { reader.open(last_looked_at).await });
    sleep(MINUTE / 2).await;
    assert_eq!(join(&memory).orphans().await.unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_task_that_another_process_found_ownerless_leads_to_a_search_for_orphans() {
    let memory = MemoryStore::new();
    let (_, id) = task_of_the_dead(&memory).await;
    join(&memory).open(id).await.unwrap();
    let heir = join(&memory);
    assert!(timeout(MINUTE, heir.orphans_likely()).await.is_err());
    let _waited_for = heir.open(id).await.unwrap();
    timeout(MINUTE, heir.orphans_likely()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn catching_up_waits_out_an_outage_and_stops_at_damage() {
    let memory = MemoryStore::new();
    let live = stored_task(&join(&memory)).await;
    memory.set_failure(Some(StoreError::unavailable("the store is down")));
    assert!(timeout(MINUTE, live.catch_up(1)).await.is_err());
    memory.set_failure(Some(damage()));
    assert!(timeout(MINUTE, live.catch_up(1)).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_doubtful_insert_is_voided_after_an_outage_and_not_after_damage() {
    for (failure, voided) in [(StoreError::unavailable("the store is down"), 1), (damage(), 0)] {
        let memory = MemoryStore::new();
        let tasks = join(&memory);
        memory.set_failure(Some(failure));
        let task = fixtures::task(tasks.process());
        drop(LiveTask::new(tasks.context.clone(), task, live_task::Persistence::Doubtful));
        sleep(MINUTE).await;
        memory.set_failure(None);
        sleep(MINUTE).await;
        assert_eq!(memory.stored().len(), voided);
        assert!(memory.stored().iter().all(|task| task.has_ended() && !task.listed));
    }
}

#[tokio::test(start_paused = true)]
async fn the_store_is_polled_only_while_a_task_is_tracked() {
    let memory = MemoryStore::new();
    let tasks = join(&memory);
    sleep(MINUTE).await;
    assert_eq!(memory.polls(), 0);

    let live = stored_task(&tasks).await;
    let elsewhere = join(&memory).open(live.id).await.unwrap().unwrap();
    assert!(elsewhere.update(TaskEvent::Cancel { by: "someone".into() }).await.unwrap());
    timeout(MINUTE, live.when(Task::has_ended)).await.unwrap();

    drop(live);
    drop(elsewhere);
    sleep(MINUTE).await;
    let polls = memory.polls();
    sleep(MINUTE).await;
    assert_eq!(memory.polls(), polls);
}

#[tokio::test(start_paused = true)]
async fn an_ended_task_is_swept_after_its_ttl() {
    let memory = MemoryStore::new();
    let tasks = join(&memory);
    tokio::spawn(sweep_forever(tasks.clone()));
    let live = stored_task(&tasks).await;
    let ttl = live.task().terms.ttl;

    memory.set_write_delay(MINUTE);
    let before = Instant::now();
    live.report(OwnerEvent::End(reply())).await;
    assert_eq!(before.elapsed(), MINUTE);
    drop(live);

    sleep(ttl - 2 * MINUTE).await;
    assert_eq!(memory.stored().len(), 1);
    sleep(2 * MINUTE).await;
    assert_eq!(memory.stored(), []);
}
