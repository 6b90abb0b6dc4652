//! `$ORIGIN`, `$TTL` and `$INCLUDE`.

use std::path::{Path, PathBuf};

use super::parser::{Fault, Parser, Sink};
use super::scope::Scope;
use super::{Includes, MAX_ZONE_TEXT, apex, lints};
use crate::dns::rdata::{self, Token};
use crate::invalid::Invalid;
use crate::text;

const MAX_INCLUDE_DEPTH: usize = 10;
/// Ten files that each include the next ten times would otherwise be read for ever.
const MAX_INCLUDES: usize = 1000;

impl<S: Sink> Parser<'_, S> {
    pub(super) fn directive(
        &mut self,
        word: &Token,
        arguments: &[Token],
        scope: &mut Scope,
    ) -> Result<(), Fault> {
        let usage = |form| Err(Fault::at(word, format!("the form of this line is: {form}")));
        match (&word.text.to_ascii_uppercase()[..], arguments) {
            (b"$ORIGIN", [name]) => scope.origin = self.origin(name, scope)?,
            (b"$ORIGIN", _) => return usage("$ORIGIN name."),
            (b"$TTL", [ttl]) => self.default_ttl = Some(self.ttl(ttl, scope)?),
            (b"$TTL", _) => return usage("$TTL time"),
            (b"$INCLUDE", [path]) => self.include(path, scope.clone())?,
            (b"$INCLUDE", [path, name]) => {
                let origin = self.origin(name, scope)?;
                self.include(path, Scope { origin, ..scope.clone() })?;
            }
            (b"$INCLUDE", _) => return usage("$INCLUDE file [origin]"),
            (b"$GENERATE", [range, name, rest @ ..]) => self.generate(range, name, rest, scope)?,
            (b"$GENERATE", _) => return usage("$GENERATE start-stop[/step] name [ttl] type data"),
            _ => {
                let message = format!("{word} is not $ORIGIN, $TTL, $INCLUDE or $GENERATE");
                return Err(Fault::at(word, message));
            }
        }
        Ok(())
    }

    fn origin(&mut self, token: &Token, scope: &Scope) -> Result<Vec<u8>, Fault> {
        let mut origin = Vec::new();
        let lint = rdata::name_into(token, &scope.origin, &mut origin)
            .map_err(|why| Fault::at(token, format!("the origin {why}")))?;
        if !self.has_soa && !token.text.ends_with(b".") && apex::is_doubled(&origin, &scope.origin)
        {
            self.report.warn(scope.place(token.line), || apex::missing_dot(&scope.origin));
            return Ok(scope.origin.clone());
        }
        lints::in_name(&origin, lint, scope, token.line, &mut self.report);
        Ok(origin)
    }

    fn include(&mut self, token: &Token, scope: Scope) -> Result<(), Fault> {
        let fault = |why: &str| Fault::at(token, format!("cannot include {token}: {why}"));
        let files = self.files.as_mut().ok_or_else(|| fault("this text is not from a file"))?;
        if files.open.len() > MAX_INCLUDE_DEPTH {
            return Err(fault(&format!(
                "includes nest deeper than the limit of {MAX_INCLUDE_DEPTH}"
            )));
        }
        if self.report.file_count() > MAX_INCLUDES {
            return Err(fault(&format!("the zone passes the limit of {MAX_INCLUDES} includes")));
        }
        let written = str::from_utf8(token.text).map_err(|_| fault("the path is not UTF-8"))?;
        let path = files.find(Path::new(written)).map_err(|why| fault(&why))?;
        if files.is_open(&path) {
            return Err(fault("it is being read already, so the includes form a cycle"));
        }
        let room = MAX_ZONE_TEXT.saturating_sub(self.report.text_size());
        if path.metadata().is_ok_and(|metadata| metadata.len() > room) {
            let limit = MAX_ZONE_TEXT >> 20;
            return Err(fault(&format!("together the zone's files pass the limit of {limit} MiB")));
        }
        let text = text::file::read(&path, room).map_err(|why| fault(&why.to_string()))?;
        let label = path.display().to_string();
        files.open.push(path);
        self.read_file(text, &label, scope);
        if let Some(files) = &mut self.files {
            files.open.pop();
        }
        Ok(())
    }
}

impl Includes<'_> {
    /// Looks beside the including file, as Knot does; then beside the zone's main file and in the
    /// working directory, one of which is where BIND would look.
    fn find(&mut self, written: &Path) -> Result<PathBuf, Invalid> {
        let folders = [self.open.last(), self.open.first()].into_iter().flatten();
        let mut candidates: Vec<_> =
            folders.map(|file| file.with_file_name("").join(written)).collect();
        candidates.push(written.into());
        for path in &candidates {
            (self.before_reading)(path);
            if !matches!(path.try_exists(), Ok(false)) {
                return Ok(path.clone());
            }
        }
        Err(invalid!("there is no file {}", candidates[0].display()))
    }

    fn is_open(&self, path: &Path) -> bool {
        let Ok(real) = path.canonicalize() else { return false };
        self.open.iter().any(|open| open.canonicalize().is_ok_and(|open| open == real))
    }
}
