//! `include`: further files, each of which adds entries to the sections that have names.

use itertools::Itertools;
use toml::{Table, Value};

use super::SecretReader;
use super::diagnostic::{File, Report};

const SECTIONS: [&str; 4] = ["sources", "destinations", "tokens", "notify"];

/// The files that the patterns match. Each pattern's are in the order of their names.
pub(super) fn read(
    include: Option<Value>,
    reader: &dyn SecretReader,
    report: &mut Report<'_>,
) -> Vec<File> {
    let patterns = include.map(Value::try_into::<Vec<String>>).transpose().unwrap_or_else(|_| {
        report.error(&["include"], r#"write a list of paths, such as ["sources/*.toml"]"#);
        None
    });
    let mut names = Vec::new();
    for pattern in patterns.unwrap_or_default() {
        match reader.matching(&pattern) {
            Ok(found) if found.is_empty() => {
                report.warn(&["include"], format!("{pattern:?} matches no file"))
            }
            Ok(found) => names.extend(found),
            Err(error) => {
                report.error(&["include"], format!("{pattern:?} cannot be read: {error}"))
            }
        }
    }
    let file = |name: String| match reader.file(&name) {
        Ok(text) => Some(File::new(Some(name), text)),
        Err(error) => {
            report.error(&["include"], format!("{name:?} cannot be read: {error}"));
            None
        }
    };
    names.into_iter().unique().filter_map(file).collect()
}

/// No file can change what another has defined.
pub(super) fn add<'a>(document: &mut Table, file: &'a File, report: &mut Report<'a>) {
    let own = match file.parse() {
        Ok(own) => own,
        Err(problem) => return report.problems.push(problem),
    };
    for (section, value) in own {
        let (Value::Table(entries), true) = (value, SECTIONS.contains(&section.as_str())) else {
            let advice = "an included file has only [sources.NAME], [destinations.NAME], \
                          [tokens.NAME] and [notify.NAME]; put other keys in the main file";
            report.error_in(file, &[&section], advice);
            continue;
        };
        let all = document.entry(&section).or_insert_with(|| Table::new().into());
        let Some(all) = all.as_table_mut() else { continue };
        for (name, entry) in entries {
            let path = [section.as_str(), &name];
            if all.contains_key(&name) {
                let first = report.file_of(&path).name.as_deref().unwrap_or("the main file");
                report.error_in(file, &path, format!("{first} has one of this name; rename one"));
            } else {
                report.origins.insert((section.clone(), name.clone()), file);
                all.insert(name, entry);
            }
        }
    }
}
