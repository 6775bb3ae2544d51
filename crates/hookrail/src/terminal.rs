//! Writes for people. Text from outside stays text, and a closed pipe is no error.

use std::fmt::Display;
use std::io::Write;

use comfy_table::{Table, presets};

pub fn print(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

pub fn complain(message: impl Display) {
    let lines: Vec<_> = message.to_string().lines().map(plain).collect();
    let _ = writeln!(std::io::stderr(), "{}", lines.join("\n"));
}

/// Spells out the characters with which a sender could move the cursor, or reorder what is shown.
pub fn plain(text: &str) -> String {
    text.chars()
        .map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

pub fn acts(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn table<R: IntoIterator<Item = String>>(
    header: &[&str],
    rows: impl IntoIterator<Item = R>,
) -> String {
    columns(
        std::iter::once(header.iter().map(|name| name.to_uppercase()).collect::<Vec<_>>())
            .chain(rows.into_iter().map(Vec::from_iter)),
    )
}

/// A table without a header.
pub fn columns<R: IntoIterator<Item = String>>(rows: impl IntoIterator<Item = R>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(
        rows.into_iter().map(|row| row.into_iter().map(|cell| plain(&cell)).collect::<Vec<_>>()),
    );
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_direction_marks_are_spelt_out() {
        assert_eq!(plain("Größe\u{1b}[2J\n\u{202e}"), r"Größe\u{1b}[2J\n\u{202e}");
    }
}
