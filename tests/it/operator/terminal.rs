//! Running the operator's commands.

use std::process::Command;

use super::*;

/// Standard output of a command that must succeed. Its words are parted by spaces.
#[track_caller]
pub fn run(stack: &Stack, line: &str) -> String {
    let output = stack.cli().args(line.split(' ')).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn json_of(stack: &Stack, line: &str) -> Value {
    serde_json::from_str(&run(stack, &format!("{line} --json"))).unwrap()
}

#[track_caller]
pub fn fails(command: &mut Command, line: &str, cause: &str) {
    let output = command.args(line.split(' ')).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && complaint.contains(cause), "{line}: {complaint}");
}

/// Whether a line of the output has these words next to each other.
#[track_caller]
pub fn shows(output: &str, words: &str) {
    let squeezed = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    assert!(output.lines().any(|line| squeezed(line).contains(words)), "no {words:?} in\n{output}");
}
