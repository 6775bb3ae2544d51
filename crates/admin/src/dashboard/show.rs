//! Times and the vocabulary, as people read them.

use hookrail_core::enums::{EffectStatus, Flag, Reason, Status};
use hookrail_core::order::Verdict;
use hookrail_store::jobs::{ItemResult, JobStatus};
use jiff::Timestamp;

pub use crate::words::{Count, Span, sentence};

pub trait Moment {
    /// In UTC, with the year if it is not this one.
    fn clock(&self) -> String;
    /// `5 min ago`, `in 30 s`
    fn relative(&self) -> String;
}

impl Moment for Timestamp {
    fn clock(&self) -> String {
        let year = |time: Self| time.strftime("%Y").to_string();
        let this_year = year(*self) == year(Self::now());
        self.strftime(if this_year { "%b %-d, %H:%M:%S" } else { "%b %-d %Y, %H:%M:%S" })
            .to_string()
    }

    fn relative(&self) -> String {
        match Self::now().duration_since(*self).as_secs_f64() {
            age @ 10.0.. => format!("{} ago", age.span()),
            age @ ..-1.0 => format!("in {}", (-age).span()),
            _ => "just now".into(),
        }
    }
}

pub fn percent(share: f64) -> String {
    match share {
        ..=0.0 => "0%".into(),
        ..0.001 => "<0.1%".into(),
        _ => format!("{:.1}%", share * 100.0),
    }
}

/// `skip_gap` as `skip gap`.
pub fn spaced(word: impl ToString) -> String {
    word.to_string().replace('_', " ")
}

/// A word that is shown as a badge.
pub trait Word {
    /// A class of the style sheet: `good`, `busy`, `warn`, `bad` or `quiet`.
    fn tone(&self) -> &'static str;
}

macro_rules! tones {
    ($($kind:ty { $($pattern:pat => $tone:literal),* })*) => {$(
        impl Word for $kind {
            fn tone(&self) -> &'static str {
                match self { $($pattern => $tone),* }
            }
        }
    )*};
}

tones! {
    Status {
        Self::Applied => "good", Self::Pending | Self::Held => "busy", Self::Review => "warn",
        Self::Failed => "bad", Self::Ignored => "quiet"
    }
    EffectStatus {
        Self::Delivered => "good", Self::Pending => "busy",
        Self::Dead => "bad", Self::Skipped | Self::Withheld => "quiet"
    }
    JobStatus {
        Self::Done => "good", Self::Running => "busy",
        Self::Failed => "bad", Self::Cancelled => "quiet"
    }
    ItemResult { Self::Changed => "good", Self::Skipped => "warn", Self::Unchanged => "quiet" }
    Flag { Self::Failed => "bad", _ => "warn" }
    Verdict { Self::Accepted => "good", Self::Lagging | Self::Overtaken => "quiet", _ => "warn" }
}

pub fn reason(reason: &Reason) -> &'static str {
    match reason {
        Reason::Late => "Older than what was already applied",
        Reason::Repeat => "The entity already has this content at this position",
        Reason::Gap => "An earlier number is missing",
        Reason::SamePosition => "The entity has other content at this position",
        Reason::ForbiddenTransition => "The rules do not allow this move",
        Reason::Ambiguous => "Its order against other evidence cannot be known",
        Reason::UnknownType => "The rules do not have this type",
        Reason::UnknownState => "The rules do not have this state",
        Reason::Unreadable => "A field that the rules need is missing or malformed",
        Reason::FutureTimestamp => "Its time is too far after its receipt",
        Reason::KeyReused => "Its key is that of a different event",
        Reason::Filtered => "The source does not accept it",
        Reason::Superseded => "An answer of the provider, or an operator's decision, covers it",
        Reason::Dismissed => "An operator set it aside",
        Reason::Erased => "Its entity was erased before it was decided",
        Reason::Error => "Processing failed until the retries ran out",
        Reason::TooLarge => "This patch would make its entity too large",
        Reason::OtherVersion => "It was listed in another API version than that of the webhooks",
    }
}

/// What a flag means, and what to do about it.
pub fn flag(flag: &Flag, can_reconcile: bool) -> String {
    let (text, is_settled_by_a_fetch) = match flag {
        Flag::Ambiguous => {
            ("Which of its events is the newest cannot be known. Apply that one", true)
        }
        Flag::Conflict => ("An event contradicts it. Apply or dismiss that event", true),
        Flag::Failed => (
            "An event or a fetch failed until its retries ran out. Mend the cause, then replay \
             the event",
            true,
        ),
        Flag::Gap => {
            ("A number of its sequence has not arrived. Have it sent again or skip the gap", true)
        }
        Flag::Missing => ("The provider's API does not know it", false),
        Flag::Unread => (
            "An event that may be newer could not be read. Mend the rules and replay, or dismiss it",
            false,
        ),
    };
    format!("{text}{}.", if can_reconcile && is_settled_by_a_fetch { ", or reconcile" } else { "" })
}

/// `1st`, `12th`, `23rd`
pub fn ordinal(number: usize) -> String {
    let ending = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{number}{ending}")
}
