//! The answer 410, with which a destination asks for no more calls.

use hookrail_core::settings::OnGone;
use hookrail_store::audit::{self, Act, Entry};
use hookrail_store::dispatch::Finished;
use hookrail_store::{Result, Tx, destinations};

use crate::destination::Target;

const GONE: u16 = 410;

impl Target {
    /// The first of these attempts that is to pause it.
    pub fn gone_at<'a>(&self, finished: &'a [Finished]) -> Option<&'a Finished> {
        let pauses = self.settings.on_gone() == OnGone::Pause;
        finished.iter().find(|end| pauses && end.http_status == Some(GONE))
    }

    /// As an operator would, so its effects wait and none dies.
    pub async fn pause_if_gone(&self, tx: &mut Tx, finished: &[Finished]) -> Result<()> {
        let (destination, actor) = (&self.name, "its own answer 410");
        let Some(effect) = self.gone_at(finished).and_then(|end| end.effect_id) else {
            return Ok(());
        };
        if destinations::lock_pause(tx, destination).await?.is_none() {
            tracing::error!(destination, %effect, "the answer was 410, which pauses it");
            destinations::pause(tx, destination, actor).await?;
            let reason = format!("the answer to effect {effect} was 410");
            let (action, reason) = (Act::Pause, Some(&*reason));
            audit::append(tx, Entry { actor, action, target: destination, reason, detail: None })
                .await?;
        }
        Ok(())
    }
}
