//! Times and the vocabulary, as people read them.

use hookrail_core::enums::{EffectStatus, Flag, Reason, Status, Urgency};
use hookrail_core::order::Verdict;
use hookrail_store::jobs::{ItemResult, JobStatus};
use jiff::Timestamp;

pub use crate::words::{Count, Span, flag, reason, sentence};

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
    Urgency { Self::Critical => "bad", Self::Warning => "warn" }
    Flag { Self::Failed => "bad", _ => "warn" }
    Verdict { Self::Accepted => "good", Self::Lagging | Self::Overtaken => "quiet", _ => "warn" }
}

/// Of a sender's clock that is so many seconds behind.
pub fn skew(seconds: &i64) -> String {
    let span = (seconds.unsigned_abs() as f64).span();
    match seconds {
        -1..=1 => "on time".into(),
        2.. => format!("{span} behind"),
        _ => format!("{span} ahead"),
    }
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

pub fn reason_if_any(reason: &Option<Reason>) -> &'static str {
    reason.as_ref().map(self::reason).unwrap_or_default()
}
