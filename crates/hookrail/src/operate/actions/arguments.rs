//! Each action's command and arguments, from its declaration; and from those, its request.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, value_parser};
use hookrail_core::action::parameters::{Input, Parameter};
use hookrail_core::action::{ACTIONS, Action, ActionScope, JobAction};
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::files::read_text;
use crate::operate::options::{Connection, time};

/// The words of an action's command, and the flag that tells it from another with the same.
fn words_of(action: &Action) -> Option<(&'static str, Option<&'static str>)> {
    let command = action.command?;
    Some(command.split_once(" --").map_or((command, None), |(words, flag)| (words, Some(flag))))
}

pub fn add_to(root: Command) -> Command {
    ACTIONS.iter().fold(root, |root, action| {
        let Some((words, flag)) = words_of(action) else { return root };
        let fill = |command: Command| match flag {
            Some(flag) => command.arg(switch(flag, action.summary)),
            None => command.about(action.summary).args(arguments(action)),
        };
        match words.split_once(' ') {
            Some((group, name)) => {
                root.mut_subcommand(group, |group| change(group, name, |command| command, fill))
            }
            None => change(root, words, Connection::augment_args, fill),
        }
    })
}

/// Fills a subcommand, after making it if there is none of that name.
fn change(
    parent: Command,
    name: &'static str,
    make: fn(Command) -> Command,
    fill: impl FnOnce(Command) -> Command,
) -> Command {
    if parent.find_subcommand(name).is_none() {
        return parent.subcommand(fill(make(Command::new(name))));
    }
    parent.mut_subcommand(name, |command| {
        fill(command)
            .subcommand_required(false)
            .arg_required_else_help(false)
            .subcommand_negates_reqs(true)
    })
}

/// The action that the command line names, if it does, with its own arguments.
pub fn chosen(mut matches: &ArgMatches) -> Option<(&'static Action, &ArgMatches)> {
    let mut typed = Vec::new();
    while let Some((word, inner)) = matches.subcommand() {
        typed.push(word);
        matches = inner;
    }
    let fits = |action: &&Action| {
        words_of(action).is_some_and(|(words, flag)| {
            words == typed.join(" ") && flag.is_none_or(|flag| matches.get_flag(flag))
        })
    };
    // One with a flag is declared after the one without.
    Some((ACTIONS.iter().copied().rfind(fits)?, matches))
}

fn arguments(action: &Action) -> Vec<Arg> {
    let reason =
        Arg::new("reason").long("reason").value_name("REASON").help("Why, for the audit log");
    let mut all = vec![reason.required(true).value_parser(NonEmptyStringValueParser::new())];
    for parameter in action.parameters {
        all.push(argument(parameter));
        if matches!(parameter.input, Input::Entities) {
            let file = Arg::new("entities-from").long("entities-from").value_name("FILE");
            let help = "The entities in this file, one id to a line; - is standard input";
            all.push(file.value_parser(value_parser!(PathBuf)).help(help));
        }
    }
    all.extend(action.dry_run.map(|dry_run| switch("dry-run", dry_run.help)));
    let is_job = matches!(action.scope, ActionScope::Job(_) | ActionScope::DryRun);
    all.extend(
        is_job.then(|| switch("no-wait", "Print the job and return, rather than follow it")),
    );
    all.extend(match action.scope {
        ActionScope::Entity => Some(switch("yes", "Do not ask first. Only a terminal is asked")),
        ActionScope::Job(JobAction::ErasePerson) => Some(switch(
            "yes",
            "Erase what the dry run shows without asking. Only a terminal is asked",
        )),
        _ => None,
    });
    all
}

fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

fn argument(parameter: &Parameter) -> Arg {
    let arg = Arg::new(parameter.name).help(parameter.help);
    if let Input::Switch = parameter.input {
        return arg.long(parameter.argument.trim_start_matches('-')).action(ArgAction::SetTrue);
    }
    let arg = match parameter.argument.trim_start_matches('-').split_once(' ') {
        Some((long, value)) => {
            arg.long(long).value_name(value).aliases((long == "entity").then_some("entity-id"))
        }
        None => arg.value_name(parameter.argument).required(parameter.unset.is_none()),
    };
    let id = |text: &str| text.parse::<Uuid>().map(String::from);
    match parameter.input {
        Input::File => arg.value_parser(value_parser!(PathBuf)),
        Input::Text
        | Input::Switch
        | Input::Guard
        | Input::Source
        | Input::Destination
        | Input::HandlerVersion => arg,
        Input::Time => arg.value_parser(time.map(|time| time.to_string())),
        Input::OneOf(words) => arg.value_parser(PossibleValuesParser::new(words())),
        Input::Entities => arg.action(ArgAction::Append),
        Input::Id => arg.value_parser(id),
        Input::Ids => arg.value_parser(id).action(ArgAction::Append),
    }
}

/// The keys of the action's request that the arguments give.
pub fn request(action: &Action, matches: &ArgMatches) -> Result<Map<String, Value>> {
    let mut request = Map::new();
    request.insert("reason".into(), matches.get_one::<String>("reason").cloned().into());
    if action.dry_run.is_some() {
        request.insert("dry_run".into(), matches.get_flag("dry-run").into());
    }
    for &Parameter { name, input, .. } in action.parameters {
        if let Input::Switch | Input::File = input {
            let is_given = matches.value_source(name) == Some(ValueSource::CommandLine);
            request.insert(name.into(), is_given.into());
            continue;
        }
        let mut values: Vec<String> =
            matches.get_many(name).into_iter().flatten().cloned().collect();
        if let Input::Entities = input
            && let Some(file) = matches.get_one::<PathBuf>("entities-from")
        {
            let text = if file.as_os_str() == "-" {
                io::read_to_string(io::stdin())
            } else {
                read_text(file)
            };
            values.extend(ids_in(
                &text.with_context(|| format!("{} cannot be read", file.display()))?,
            ));
            // No ids would mean the whole source.
            ensure!(!values.is_empty(), "{} names no entity", file.display());
        }
        match input {
            _ if values.is_empty() => None,
            Input::Entities => request.insert("entity_ids".into(), values.into()),
            Input::Ids => request.insert(name.into(), values.into()),
            _ => request.insert(name.into(), values.pop().into()),
        };
    }
    Ok(request)
}

fn ids_in(text: &str) -> impl Iterator<Item = String> {
    text.trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .filter(|id| !id.is_empty())
        .map(String::from)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_of_ids_may_come_from_any_editor() {
        assert_eq!(Vec::from_iter(ids_in("\u{feff}o_1\r\n\r\n o 2 \no/3")), ["o_1", "o 2", "o/3"]);
    }

    fn parsed(line: &str) -> Option<(&'static str, Value)> {
        let matches =
            crate::command().try_get_matches_from(format!("hookrail {line}").split(' ')).unwrap();
        let (action, matches) = chosen(&matches)?;
        Some((action.name, request(action, matches).unwrap().into()))
    }

    #[test]
    fn every_declared_command_leads_to_its_own_action() {
        crate::command().debug_assert();
        for action in ACTIONS {
            let Some(command) = action.command else { continue };
            let required = action
                .parameters
                .iter()
                .filter(|one| one.unset.is_none() && !one.argument.starts_with('-'));
            let values: String = required.map(|_| format!(" {}", Uuid::nil())).collect();
            assert_eq!(parsed(&format!("{command}{values} --reason why")).unwrap().0, action.name);
        }
        assert_eq!(
            ["reconcile pending", "review", "effects --status dead"].map(parsed),
            [None, None, None]
        );
    }

    #[test]
    fn arguments_become_the_keys_of_the_request() {
        let line = "replay --rebuild --source shop --entity a --entity-id b --type t --dry-run \
                    --since 2027-01-15T04:00+01:00 --reason why";
        let request = json!({
            "source": "shop", "entity_ids": ["a", "b"], "type": "t", "dry_run": true,
            "since": "2027-01-15T03:00:00Z", "reason": "why",
        });
        assert_eq!(parsed(line), Some(("rebuild", request)));
    }
}
