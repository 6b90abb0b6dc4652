//! The `named.conf` and zone files of PowerDNS's BIND backend.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::installation::{Installation, RawZone, ZoneFile};
use crate::access::bind_syntax::{self, Statement};
use crate::authority::store::Table;
use crate::dns::name::{Name, Text};
use crate::dns::rdata;
use crate::invalid::Invalid;
use crate::storage::metadata::ALSO_NOTIFY;
use crate::storage::model::Kind;
use crate::text::problem::{Problem, one_line};
use crate::{text, zonefile};

/// Counts every file, so that it also ends a loop of includes.
const MAX_INCLUDES: usize = 10_000;
const MAX_DEPTH: usize = 8;
const READ_IN_ZONE: [&str; 5] = ["type", "file", "also-notify", "masters", "primaries"];

pub fn read(path: &Path, installation: &mut Installation) -> Result<(), Problem> {
    let directory = path.parent().map(Path::to_owned).unwrap_or_default();
    let mut reader = Reader { installation, directory, also_notify: Vec::new(), includes: 0 };
    reader.file(path, &bind_syntax::read(path)?, 0)
}

struct Reader<'a> {
    installation: &'a mut Installation,
    /// Where relative paths of zone files start.
    directory: PathBuf,
    also_notify: Vec<String>,
    includes: usize,
}

impl Reader<'_> {
    fn file(&mut self, path: &Path, statements: &[Statement], depth: usize) -> Result<(), Problem> {
        let beside = |name: &str| path.parent().unwrap_or(path).join(name);
        for statement in statements {
            match statement.value() {
                Some(name) if statement.is("include") => {
                    self.includes += 1;
                    if depth == MAX_DEPTH || self.includes > MAX_INCLUDES {
                        let why = "there are too many includes; does a file include itself?";
                        return Err(Problem::error(path.display(), why).at_line(statement.line));
                    }
                    let included = beside(name);
                    match bind_syntax::read(&included) {
                        Ok(inner) => self.file(&included, &inner, depth + 1)?,
                        // Debian's named.conf includes a file that exists only on autosecondaries.
                        Err(why) if !included.exists() => {
                            self.installation.leave_out(format!("the include {name}"), why.message);
                        }
                        Err(why) => return Err(why),
                    }
                }
                Some(name) if statement.is("zone") => match self.zone(name, statement) {
                    Ok(()) => self.note_unread(path, statement, &READ_IN_ZONE),
                    Err(why) => self.installation.leave_out(format!("the zone {name}"), why),
                },
                _ if statement.is("options") => {
                    if let Some(directory) = statement.find("directory").and_then(Statement::value)
                    {
                        self.directory = beside(directory);
                    }
                    self.also_notify.extend(addresses(statement, "also-notify"));
                    self.note_unread(path, statement, &["directory", "also-notify"]);
                }
                _ => self.note(path, statement),
            }
        }
        Ok(())
    }

    fn note_unread(&mut self, path: &Path, statement: &Statement, read: &[&str]) {
        let unread = statement.block.iter().filter(|inner| !read.iter().any(|word| inner.is(word)));
        unread.for_each(|inner| self.note(path, inner));
    }

    fn note(&mut self, path: &Path, statement: &Statement) {
        let keyword = statement.words.first().map_or("{", String::as_str);
        let what = format!("the statement {keyword} ({}:{})", path.display(), statement.line);
        self.installation.leave_out(what, "it is not translated");
    }

    fn zone(&mut self, name: &str, statement: &Statement) -> Result<(), Invalid> {
        let apex = self.installation.new_apex(name)?;
        let value = |keyword| statement.find(keyword).and_then(Statement::value);
        let kind = value("type").unwrap_or("native");
        match Kind::parse(kind)? {
            Kind::Native if !kind.eq_ignore_ascii_case("native") => {
                return Err(invalid!("zones of type {kind} are not authoritative"));
            }
            // Its file is only a copy, which is fetched again.
            Kind::Slave => {
                let primaries =
                    addresses(statement, "masters").chain(addresses(statement, "primaries"));
                let (name, kind, primaries) =
                    (name.into(), kind.into(), Vec::from_iter(primaries).join(","));
                self.installation.add_zone(RawZone { name, kind, primaries, ..RawZone::default() });
            }
            Kind::Native | Kind::Master => self.zone_file(&apex, value("file"))?,
        }
        for address in self.also_notify.iter().cloned().chain(addresses(statement, "also-notify")) {
            self.installation.add_metadata(&apex, ALSO_NOTIFY, &address);
        }
        Ok(())
    }

    fn zone_file(&mut self, apex: &Name, file: Option<&str>) -> Result<(), Invalid> {
        let path = self.directory.join(file.ok_or("it names no file")?);
        let text = text::file::read(&path, zonefile::MAX_ZONE_TEXT)
            .map_err(|why| format!("{} cannot be read: {why}", path.display()))?;
        let mut files_read = 0;
        let loaded = zonefile::load_observed(&path, Some(apex), &mut |_| files_read += 1);
        let notes = loaded.problems.iter().map(one_line);
        self.installation.left_out.extend(notes);
        let file = match loaded.table {
            Some(table) if table.apex() != apex => {
                return Err(invalid!("its file has the SOA of {}", table.apex()));
            }
            // Includes would point nowhere from the new place.
            Some(table) if files_read > 1 => ZoneFile { text: flattened(&table), is_sound: true },
            table => ZoneFile { text, is_sound: table.is_some() },
        };
        self.installation.files.insert(apex.clone(), file);
        Ok(())
    }
}

/// The addresses in a list such as `also-notify { 10.0.0.2; 10.0.0.3 port 5353; };`.
fn addresses(statement: &Statement, keyword: &str) -> impl Iterator<Item = String> {
    let entries = statement.find(keyword).into_iter().flat_map(|list| &list.block);
    entries.map(|entry| match &entry.words[..] {
        [address, _, port] if address.contains(':') => format!("[{address}]:{port}"),
        [address, _, port] => format!("{address}:{port}"),
        words => words.join(" "),
    })
}

/// A zone in one file, with the apex first.
fn flattened(table: &Table) -> Vec<u8> {
    let mut nodes: Vec<_> = table.iter().collect();
    nodes.sort_by_cached_key(|(name, _)| Name::from_wire(name));
    let mut text = Vec::new();
    for (name, node) in nodes {
        for set in node.sets() {
            let (rtype, ttl) = (set.rtype(), set.ttl());
            for value in set.values() {
                _ = writeln!(
                    text,
                    "{} {ttl} IN {rtype} {}",
                    Text(name),
                    rdata::to_text(rtype, value)
                );
            }
        }
    }
    text
}
