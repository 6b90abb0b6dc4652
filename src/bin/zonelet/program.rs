//! Runs other programs.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context as _, ensure};

/// Runs a program on a short input, and returns what it printed. A failure holds its complaint.
pub fn output_of(command: &mut Command, input: &str) -> anyhow::Result<String> {
    let program = command.get_program().display().to_string();
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().with_context(|| format!("cannot run {program}; install it"))?;
    // A program that has failed takes no input, and its own words say why.
    _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{}` failed: {}", as_typed(command), complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The command as one would type it into a shell.
pub fn as_typed(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    Vec::from_iter(words.map(|word| quoted(&word.to_string_lossy()))).join(" ")
}

pub fn quoted(word: &str) -> String {
    // No argument of a program can hold the one character that cannot be quoted.
    shlex::try_quote(word).unwrap_or_default().into()
}
