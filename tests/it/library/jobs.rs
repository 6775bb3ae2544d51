//! A job's step may call a provider.

use hookrail_store::jobs::{self, Action, JobStatus, NewJob, Phase, RunningJob};
use tokio::sync::oneshot;

use super::*;

fn take(store: &Store) -> Option<RunningJob> {
    block_on(async {
        let mut tx = store.begin().await.unwrap();
        let job = RunningJob::take(&mut tx).await.unwrap();
        tx.commit().await.unwrap();
        job
    })
}

/// Runs `meanwhile` during a step's call, and says whether the step may go on after it.
fn during_a_call(lease: Duration, meanwhile: impl FnOnce(&Setup, &Store)) -> bool {
    let setup = Setup::new(shop());
    setup.migrate();
    let (store, (answer, call)) = (store(&setup), oneshot::channel());
    let new = NewJob {
        action: Action::Rebuild,
        source: "shop".into(),
        scope: Default::default(),
        handler_version: "any".into(),
        dry_run: false,
        reason: "to call".into(),
        requested_by: "a test".into(),
    };
    let mut tx = block_on(store.begin()).unwrap();
    let step = runtime().spawn(async move {
        jobs::create(&mut tx, &new).await?;
        let job = RunningJob::take(&mut tx).await?.unwrap();
        jobs::advance(&mut tx, job.id, Phase::Working, None).await?;
        let answer = job.call_outside(&mut tx, lease, call).await?;
        tx.commit().await.map(|()| answer)
    });
    until("the step so far is committed", || {
        setup.database.count("jobs where phase = 'working'") == 1
    });
    meanwhile(&setup, &store);
    answer.send(()).unwrap();
    block_on(step).unwrap().unwrap().is_some()
}

const LONG: Duration = Duration::from_secs(300);

#[test]
fn no_transaction_is_open_during_the_call_and_no_other_worker_takes_the_job() {
    assert!(during_a_call(LONG, |setup, store| {
        until("no transaction is open", || open_transactions(setup) == 0);
        assert!(take(store).is_none());
    }));
}

#[test]
fn a_step_does_not_go_on_once_its_job_is_cancelled_or_taken_over() {
    assert!(!during_a_call(LONG, |setup, store| {
        let id = setup.database.sql("select id from jobs")[0][0].parse().unwrap();
        let mut tx = block_on(store.begin()).unwrap();
        assert!(block_on(jobs::end(&mut tx, id, JobStatus::Cancelled, None)).unwrap());
        block_on(tx.commit()).unwrap();
    }));
    assert!(!during_a_call(Duration::ZERO, |_, store| assert!(take(store).is_some())));
}
