//! The syntax of `named.conf`, in which key files and PowerDNS's BIND backend are written.

use std::path::Path;

use crate::text;
use crate::text::problem::Problem;

pub const MAX_FILE: u64 = 16 << 20;
const MAX_DEPTH: usize = 16;

/// Words, perhaps a block in braces, and a semicolon.
#[derive(Debug, Default)]
pub struct Statement {
    pub line: u32,
    pub words: Vec<String>,
    pub block: Vec<Statement>,
}

impl Statement {
    pub fn is(&self, keyword: &str) -> bool {
        self.words.first().is_some_and(|word| word.eq_ignore_ascii_case(keyword))
    }

    /// The word after the keyword.
    pub fn value(&self) -> Option<&str> {
        self.words.get(1).map(String::as_str)
    }

    /// The statement in the block that has this keyword.
    pub fn find(&self, keyword: &str) -> Option<&Self> {
        self.block.iter().find(|inner| inner.is(keyword))
    }
}

/// Reads a file. Errors never quote it, since it may hold secrets.
pub fn read(path: &Path) -> Result<Vec<Statement>, Problem> {
    let text = text::file::read_to_string(path, MAX_FILE)
        .map_err(|why| Problem::error(path.display(), format!("cannot be read: {why}")))?;
    let mut parser = Parser { rest: &text, line: 1 };
    parser.block(0).map_err(|why| Problem::error(path.display(), why).at_line(parser.line))
}

struct Parser<'a> {
    rest: &'a str,
    line: u32,
}

impl<'a> Parser<'a> {
    fn block(&mut self, depth: usize) -> Result<Vec<Statement>, &'static str> {
        let (mut statements, mut current) = (Vec::new(), Statement::default());
        loop {
            self.skip_blanks()?;
            if current.words.is_empty() {
                current.line = self.line;
            }
            let next = self.rest.chars().next();
            match next {
                None if depth > 0 => return Err("a { is never closed"),
                Some('}') if depth == 0 => return Err("this } closes nothing"),
                Some('{') if depth == MAX_DEPTH => return Err("braces are nested too deeply"),
                Some('{') => {
                    self.take(1);
                    current.block = self.block(depth + 1)?;
                    statements.push(std::mem::take(&mut current));
                }
                None | Some('}' | ';') => {
                    self.take(next.map_or(0, char::len_utf8));
                    if !current.words.is_empty() {
                        statements.push(std::mem::take(&mut current));
                    }
                    if next != Some(';') {
                        return Ok(statements);
                    }
                }
                Some('"') => {
                    let line = self.rest[1..].lines().next().unwrap_or_default();
                    let length = line.find('"').ok_or("a quote is not closed on this line")?;
                    current.words.push(self.take(length + 2)[1..=length].to_owned());
                }
                Some(_) => {
                    let ends = |c: char| c.is_whitespace() || "{};\"#".contains(c);
                    let length = self.rest.find(ends).unwrap_or(self.rest.len());
                    current.words.push(self.take(length).to_owned());
                }
            }
        }
    }

    fn skip_blanks(&mut self) -> Result<(), &'static str> {
        loop {
            self.take(self.rest.len() - self.rest.trim_start().len());
            if self.rest.starts_with('#') || self.rest.starts_with("//") {
                self.take(self.rest.find(['\r', '\n']).unwrap_or(self.rest.len()));
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.take(comment.find("*/").ok_or("a /* comment is never closed")? + 4);
            } else {
                return Ok(());
            }
        }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count() as u32;
        self.rest = rest;
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_read_or_refused() {
        let pieces = ["{", "}", ";", "\"", "/*", "*/", "//", "#", "\n", "\r", " ", "é", "key", "/"];
        let mut random = fastrand::Rng::with_seed(3);
        let mut read = 0;
        for _ in 0..20_000 {
            let text: String = (0..8).map(|_| pieces[random.usize(..pieces.len())]).collect();
            read += usize::from(Parser { rest: &text, line: 1 }.block(0).is_ok());
        }
        assert!((1000..19_000).contains(&read), "{read}");
    }
}
