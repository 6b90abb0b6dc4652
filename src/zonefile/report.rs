//! Collects what is wrong with a zone's files, and finds the lines to show.

use std::rc::Rc;

use crate::authority::store::Place;
use crate::dns::rdata;
use crate::text::problem::{Problem, Severity};

/// Of errors, and again of warnings. Reading stops after this many errors.
const MAX_SHOWN: usize = 20;

/// The files read so far, and their problems.
#[derive(Default)]
pub(super) struct Report {
    files: Vec<(String, Rc<Vec<u8>>)>,
    problems: Vec<(Place, Severity, String)>,
    errors: usize,
    warnings: usize,
}

impl Report {
    /// Returns the file's number for a [`Place`].
    pub fn add_file(&mut self, label: &str, text: Rc<Vec<u8>>) -> u16 {
        self.files.push((label.into(), text));
        (self.files.len() - 1) as u16
    }

    pub fn labels(&self) -> Vec<String> {
        self.files.iter().map(|(label, _)| label.clone()).collect()
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    pub fn text_size(&self) -> u64 {
        self.files.iter().map(|(_, text)| text.len() as u64).sum()
    }

    /// Line 0 stands for the file as a whole.
    pub fn error(&mut self, place: Place, message: impl Into<String>) {
        self.errors += 1;
        if self.errors <= MAX_SHOWN {
            self.problems.push((place, Severity::Error, message.into()));
        }
    }

    /// `message` is called only if it will be shown, since a warning may fit every line.
    pub fn warn(&mut self, place: Place, message: impl FnOnce() -> String) {
        self.warnings += 1;
        if self.warnings <= MAX_SHOWN {
            self.problems.push((place, Severity::Warning, message()));
        }
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    pub fn has_given_up(&self) -> bool {
        self.errors > MAX_SHOWN
    }

    /// The problems by file and line.
    pub fn into_problems(mut self) -> Vec<Problem> {
        self.problems.sort_by_key(|&(place, ..)| place);
        self.problems.dedup();
        let mut problems = Vec::new();
        for in_file in self.problems.chunk_by(|a, b| a.0.file == b.0.file) {
            let (label, text) = &self.files[usize::from(in_file[0].0.file)];
            let mut lines = (1..).zip(rdata::lines(text)).peekable();
            for (place, severity, message) in in_file {
                let whole = Problem { severity: *severity, ..Problem::error(label, message) };
                while lines.next_if(|&(number, _)| number < place.line).is_some() {}
                problems.push(match lines.peek() {
                    Some((_, line)) if place.line > 0 => {
                        whole.at_line(place.line).with_excerpt(&String::from_utf8_lossy(line))
                    }
                    _ => whole,
                });
            }
        }
        let main = &self.files[0].0;
        if self.warnings > MAX_SHOWN {
            let message = format!("only the first {MAX_SHOWN} warnings are shown");
            problems.push(Problem::warning(main, message));
        }
        if self.has_given_up() {
            problems.push(Problem::error(main, format!("gave up after {MAX_SHOWN} errors")));
        }
        problems
    }
}
