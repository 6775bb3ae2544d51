//! Numbers and spans of time, as people read them.

pub trait Count {
    /// `12,345`
    fn grouped(&self) -> String;
    /// `1 event`, `12,345 events`
    fn of(&self, one: &str, many: &str) -> String {
        let number = self.grouped();
        format!("{number} {}", if number == "1" { one } else { many })
    }
}

impl Count for i64 {
    fn grouped(&self) -> String {
        let digits = self.unsigned_abs().to_string();
        let groups: Vec<_> =
            digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        format!("{}{}", if *self < 0 { "-" } else { "" }, groups.join(","))
    }
}

impl Count for i32 {
    fn grouped(&self) -> String {
        i64::from(*self).grouped()
    }
}

impl Count for usize {
    fn grouped(&self) -> String {
        (*self as i64).grouped()
    }
}

pub trait Span {
    /// Of seconds: `40 ms`, `2.5 s`, `6 h 12 min`.
    fn span(&self) -> String;
}

impl Span for f64 {
    fn span(&self) -> String {
        let whole = self.round() as u64;
        match *self {
            ..=0.0 => "0 s".into(),
            ..0.9995 => format!("{:.0} ms", (self * 1000.0).max(1.0)),
            ..9.95 => format!("{self:.1} s"),
            _ if whole < 60 => format!("{whole} s"),
            _ if whole < 3600 => format!("{} min", whole / 60),
            _ if whole < 86_400 => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
            _ => format!("{} d {} h", whole / 86_400, whole % 86_400 / 3600),
        }
    }
}

/// An error's message, which begins in lower case and has no full stop.
pub fn sentence(message: &str) -> String {
    let mut characters = message.chars();
    let first: String = characters.next().into_iter().flat_map(char::to_uppercase).collect();
    format!("{first}{}.", characters.as_str().trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_never_rounds_up_to_its_next_unit() {
        let spans = [0.0, 0.0001, 0.04, 0.9999, 9.99, 59.7, 3599.6, 22_320.0, 90_000.0]
            .map(|seconds| seconds.span());
        assert_eq!(
            spans,
            [
                "0 s",
                "1 ms",
                "40 ms",
                "1.0 s",
                "10 s",
                "1 min",
                "1 h 0 min",
                "6 h 12 min",
                "1 d 1 h"
            ]
        );
    }

    #[test]
    fn counts_are_grouped_by_thousands() {
        assert_eq!(
            [0_i64, 999, 1000, -1_234_567].map(|count| count.grouped()),
            ["0", "999", "1,000", "-1,234,567"]
        );
    }
}
