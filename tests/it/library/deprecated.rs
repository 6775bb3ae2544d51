//! Functions of an earlier release that are now built on others.

#![allow(deprecated)]

use hookrail_core::words::EffectStatus;
use hookrail_store::dispatch::{self, Finished, Pick};
use hookrail_store::{jobs, mend, reread};
use serde_json::json;
use uuid::Uuid;

use super::*;

#[test]
fn an_effect_is_leased_and_recorded_and_a_job_is_listed_under_their_former_names() {
    let mut stack = Stack::start(shop());
    stack.act("/destinations/app/pause", json!({ "reason": "to keep the effect" }));
    assert_eq!(stack.post("shop", &change("o_1", 1)), 200);
    stack.decided();
    stack.worker.stop();
    stack.act("/replays", json!({ "source": "shop", "mode": "rebuild", "reason": "to list" }));
    let (store, seat) = (store(&stack), Uuid::now_v7());

    let listed = block_on(async {
        let mut tx = store.begin().await?;
        mend::resume(&mut tx, "app").await?;
        let leased = dispatch::lease(&mut tx, "app", seat, 8, Pick::Oldest).await?.remove(0);
        assert_eq!(leased.body.unwrap().entity.unwrap().id, "o_1");
        let finished = Finished {
            subject: leased.subject,
            effect_id: leased.effect_id,
            status: EffectStatus::Delivered,
            retry_in: Duration::ZERO,
            duration: Duration::ZERO,
            http_status: Some(200),
            error: None,
            excerpt: None,
        };
        assert!(dispatch::record(&mut tx, "app", seat, &[finished], true).await?.is_empty());

        let job = jobs::take(&mut tx).await?.unwrap();
        jobs::list_more(&mut tx, &job, &["order"]).await?;
        let item = jobs::waiting_items(&mut tx, &job, 8).await?.remove(0);
        let listed = reread::in_scope(&mut tx, &job, item.subject).await?;
        tx.commit().await.map(|()| listed)
    });
    assert_eq!(
        (listed.unwrap().len(), &stack.get("/stats")["effects"]["delivered"]),
        (1, &json!(1))
    );
}
