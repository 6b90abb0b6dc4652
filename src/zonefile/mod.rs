//! Reads master files (RFC 1035 section 5) as BIND does.
//!
//! The `domain` crate's reader (0.12) has no `$GENERATE`, takes only plain numbers for TTLs, and
//! does not say on which line a record stood, which warnings and `explain` need.

mod apex;
mod assemble;
mod directive;
#[cfg(feature = "powerdns")]
pub(crate) mod export;
mod generate;
mod lints;
mod parser;
mod report;
mod scope;

use std::path::{Path, PathBuf};

use self::assemble::Assembler;
use self::parser::{Parser, Record, Sink};
use self::report::Report;
use self::scope::Scope;
use crate::authority::store::Table;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::error::Error;
use crate::invalid::{ErrorKind, Invalid};
use crate::text;
use crate::text::problem::Problem;

/// The most that a zone's file and all that it includes may hold together.
pub const MAX_ZONE_TEXT: u64 = 256 << 20;

/// The result of reading a zone. There is a table unless a problem is an error.
pub struct Loaded {
    /// The zone.
    pub table: Option<Table>,
    /// Errors and warnings.
    pub problems: Vec<Problem>,
}

impl Loaded {
    /// The zone, or all that is wrong with it. It logs the warnings.
    pub(crate) fn into_table(self) -> Result<Table, Error> {
        let Some(table) = self.table else {
            let lines: Vec<_> = self.problems.iter().map(ToString::to_string).collect();
            return Err(Invalid::from(lines.join("\n")).of(ErrorKind::ZoneFile).into());
        };
        self.problems.iter().for_each(Problem::log);
        Ok(table)
    }
}

/// One record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ParsedRecord {
    /// Its name.
    pub name: Name,
    /// Its type.
    pub rtype: RecordType,
    /// Its TTL.
    pub ttl: u32,
    /// Its data in wire form.
    pub value: Vec<u8>,
}

/// Reads a zone from a file. Relative names start from `origin`, else the file's name less `.zone`.
pub fn load(path: &Path, origin: Option<&Name>) -> Loaded {
    load_observed(path, origin, &mut |_| {})
}

/// As [`load`], and calls `before_reading` with each path that the result depends on, whether or
/// not it exists.
pub fn load_observed(
    path: &Path,
    origin: Option<&Name>,
    before_reading: &mut dyn FnMut(&Path),
) -> Loaded {
    let label = path.display().to_string();
    before_reading(path);
    let text = match text::file::read(path, MAX_ZONE_TEXT) {
        Ok(text) => text,
        Err(why) => {
            let error = Problem::error(label, format!("cannot read the zone file: {why}"));
            return Loaded { table: None, problems: vec![error] };
        }
    };
    let guessed = if origin.is_none() { origin_from_file_name(path) } else { None };
    let files = Includes { open: vec![path.into()], before_reading };
    let mut loaded = read_zone(text, &label, origin.or(guessed.as_ref()), Some(files));
    if let Some(table) = loaded.table.as_ref().filter(|t| guessed.as_ref() == Some(t.apex())) {
        let warning = lints::in_guessed_apex(path, table.apex());
        loaded.problems.extend(warning.map(|text| Problem::warning(label, text)));
    }
    loaded
}

/// Reads a zone from text, which problems call `label`. `$INCLUDE` is refused.
pub fn load_text(text: &[u8], label: &str, origin: &Name) -> Loaded {
    match decode(text, label) {
        Ok(text) => read_zone(text, label, Some(origin), None),
        Err(error) => Loaded { table: None, problems: vec![error] },
    }
}

/// Reads records that need not make up a zone. `$INCLUDE` is refused.
pub fn parse_records(
    text: &[u8],
    label: &str,
    origin: &Name,
    default_ttl: u32,
) -> Result<Vec<ParsedRecord>, Problem> {
    let mut parser = Parser::new(Vec::new(), None);
    parser.default_ttl = Some(default_ttl);
    parser.read_file(decode(text, label)?, label, Scope::new(Some(origin)));
    let error = parser.report.into_problems().into_iter().find(Problem::is_error);
    error.map_or(Ok(parser.sink), Err)
}

/// Whether the file's name ends in `.zone`, in any letter case.
pub fn has_zone_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zone"))
}

/// What `$INCLUDE` needs.
struct Includes<'a> {
    /// The files being read, the outermost first.
    open: Vec<PathBuf>,
    before_reading: &'a mut dyn FnMut(&Path),
}

fn origin_from_file_name(path: &Path) -> Option<Name> {
    let name = if has_zone_extension(path) { path.file_stem() } else { path.file_name() };
    name?.to_str()?.parse().ok()
}

fn decode(text: &[u8], label: &str) -> Result<Vec<u8>, Problem> {
    if text.len() as u64 > MAX_ZONE_TEXT {
        let message = format!("it is larger than the limit of {} MiB", MAX_ZONE_TEXT >> 20);
        return Err(Problem::error(label, message));
    }
    text::file::decode(text, text.len()).map_err(|why| Problem::error(label, why))
}

fn read_zone(text: Vec<u8>, label: &str, origin: Option<&Name>, files: Option<Includes>) -> Loaded {
    let mut parser = Parser::new(Assembler::for_text(&text), files);
    parser.asked_for = origin.cloned();
    parser.read_file(text, label, Scope::new(origin));
    let Parser { sink, mut report, misspelling, .. } = parser;
    let table = sink.finish(origin.filter(|_| misspelling.is_none()), &mut report);
    Loaded { table, problems: report.into_problems() }
}

impl Sink for Vec<ParsedRecord> {
    fn add(&mut self, Record { owner, rtype, ttl, value, .. }: Record, _: &mut Report) {
        self.push(ParsedRecord { name: Name::from_wire(owner), rtype, ttl, value: value.into() });
    }
}
