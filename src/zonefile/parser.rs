//! Turns entries into records, allocating nothing for the usual ones.

use std::rc::Rc;

use super::apex::Misspelling;
use super::report::Report;
use super::scope::Scope;
use super::{Includes, lints};
use crate::authority::store::Place;
use crate::dns::name::Name;
use crate::dns::rdata::{self, Lexer, Lint, MAX_TTL, Reader, Token};
use crate::dns::record_type::RecordType;

/// A record as it was read.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    /// In lower case.
    pub owner: &'a [u8],
    pub rtype: RecordType,
    pub ttl: u32,
    pub value: &'a [u8],
    pub place: Place,
}

/// Where records go.
pub(super) trait Sink {
    fn add(&mut self, record: Record, report: &mut Report);

    /// Hears of a name in record data that lacks its final dot, unless the zone has that name.
    fn suspect(&mut self, _name: &[u8], _origin: &[u8], _place: Place) {}
}

/// Why an entry cannot be read.
pub(super) struct Fault {
    pub line: u32,
    pub message: String,
}

impl Fault {
    pub fn at(token: &Token, message: impl Into<String>) -> Self {
        Self { line: token.line, message: message.into() }
    }
}

/// What stands between a record's name and its data.
pub(super) struct Head {
    rtype: RecordType,
    ttl: Option<u32>,
    line: u32,
}

/// What a zone's `$GENERATE` lines have used up.
#[derive(Default)]
pub(super) struct Budget {
    pub records: u64,
    pub text: u64,
}

/// What lasts for all of a zone's files.
pub(super) struct Parser<'a, S> {
    pub sink: S,
    pub report: Report,
    pub files: Option<Includes<'a>>,
    pub default_ttl: Option<u32>,
    pub budget: Budget,
    /// The zone that the user named, outright or by the file's name.
    pub asked_for: Option<Name>,
    pub misspelling: Option<Misspelling>,
    pub has_soa: bool,
    last_ttl: Option<u32>,
    value: Vec<u8>,
}

impl<'a, S: Sink> Parser<'a, S> {
    pub fn new(sink: S, files: Option<Includes<'a>>) -> Self {
        Self {
            sink,
            report: Report::default(),
            files,
            default_ttl: None,
            budget: Budget::default(),
            asked_for: None,
            misspelling: None,
            has_soa: false,
            last_ttl: None,
            value: Vec::new(),
        }
    }

    pub fn read_file(&mut self, text: Vec<u8>, label: &str, mut scope: Scope) {
        let text = Rc::new(text);
        scope.file = self.report.add_file(label, text.clone());
        // DOS tools end a file with Ctrl-Z.
        let mut lexer = Lexer::new(text.strip_suffix(b"\x1a").unwrap_or(&text));
        let mut tokens = Vec::new();
        while !lexer.is_done() && !self.report.has_given_up() {
            tokens.clear();
            let indented = lexer.is_indented();
            let result = match lexer.entry(&mut tokens) {
                Ok(()) => self.entry(&tokens, indented, &mut scope),
                Err(error) => Err(Fault { line: error.line, message: error.cause.into() }),
            };
            if let Err(Fault { line, message }) = result {
                self.report.error(scope.place(line), message);
            }
        }
    }

    fn entry(&mut self, tokens: &[Token], indented: bool, scope: &mut Scope) -> Result<(), Fault> {
        let Some((first, rest)) = tokens.split_first() else { return Ok(()) };
        if first.text.starts_with(b"$") && !first.quoted {
            if indented {
                return Err(Fault::at(first, format!("remove the space before {first}")));
            }
            return self.directive(first, rest, scope);
        }
        // BIND takes these for names, and so serves a record that was meant to be commented out.
        if !first.quoted && (first.text.starts_with(b"#") || first.text.starts_with(b"//")) {
            return Err(Fault::at(first, "comments start with ';' in a zone file"));
        }
        if indented && scope.owner.is_empty() {
            let message =
                "this record has no name; start the line with one, or with @ for the zone";
            return Err(Fault::at(first, message));
        }
        let words = if indented { tokens } else { rest };
        let head = self.head(first, words, scope);
        let is_soa = head.as_ref().is_ok_and(|(head, _)| head.rtype == RecordType::SOA);
        if !indented {
            self.set_owner(first, is_soa, scope)?;
        }
        self.has_soa |= is_soa;
        // dig prints the signatures of a transfer among its records.
        if matches!(words, [_, class, rtype, ..] if class.is("ANY") && rtype.is("TSIG")) {
            return Ok(());
        }
        if head.is_err() && words.iter().take(4).any(|word| word.is("WINS") || word.is("WINSR")) {
            let message = "only Windows can look names up in WINS; this record is not served";
            self.report.warn(scope.place(first.line), || message.into());
            return Ok(());
        }
        // Where the text is no file, nobody would see a warning.
        if head.is_err() && self.files.is_some() && words.iter().take(3).any(|it| it.is("LUA")) {
            let message = "only PowerDNS runs LUA records; this record is not served";
            self.report.warn(scope.place(first.line), || message.into());
            return Ok(());
        }
        let (head, data) = head.map_err(|mut fault| {
            if indented && fault.message.starts_with(&format!("{first} is not")) {
                fault.message += "; if it is a name, remove the space before it";
            } else if !indented && RecordType::from_text(first.text).is_some() {
                fault.message += "; a record without a name must start with a space";
            }
            fault
        })?;
        self.record(&head, data, scope)
    }

    pub fn set_owner(
        &mut self,
        token: &Token,
        is_soa: bool,
        scope: &mut Scope,
    ) -> Result<(), Fault> {
        scope.owner.clear();
        let lint = rdata::name_into(token, &scope.origin, &mut scope.owner).map_err(|why| {
            // The zone is lost; a stand-in keeps the indented lines below from failing too.
            scope.owner = if scope.origin.is_empty() { vec![0] } else { scope.origin.clone() };
            Fault::at(token, format!("the name {why}"))
        })?;
        scope.owner.make_ascii_lowercase();
        if is_soa && !self.has_soa {
            self.misspelling =
                Misspelling::of(&scope.owner, &scope.origin, self.asked_for.as_ref());
            if let Some(misspelling) = &self.misspelling {
                self.report.warn(scope.place(token.line), || misspelling.warning());
            }
        }
        if !self.misspelling.as_ref().is_some_and(|it| it.correct(&mut scope.owner)) {
            lints::in_owner(token, lint, scope, &mut self.report);
        }
        Ok(())
    }

    /// Reads a TTL and a class, in any order or absent, and the type. Returns the words after it.
    pub fn head<'w, 't>(
        &mut self,
        first: &Token,
        mut words: &'w [Token<'t>],
        scope: &Scope,
    ) -> Result<(Head, &'w [Token<'t>]), Fault> {
        let (mut ttl, mut has_class) = (None, false);
        while let Some(word) = words.split_off_first() {
            let is_numeric = word.text.first().is_some_and(|b| b.is_ascii_digit() || *b == b'-');
            if !has_class && (word.is("IN") || word.is("CLASS1")) {
                has_class = true;
            } else if ttl.is_none() && is_numeric && !word.text.contains(&b'.') {
                ttl = Some(self.ttl(word, scope)?);
            } else if let Some(rtype) = RecordType::from_text(word.text) {
                return Ok((Head { rtype, ttl, line: first.line }, words));
            } else if is_windows_age(word.text) {
                continue;
            } else if ["CH", "CHAOS", "HS", "HESIOD"].iter().any(|class| word.is(class)) {
                return Err(Fault::at(word, format!("the class is {word}, but only IN is served")));
            } else {
                let message = format!("{word} is not a record type such as A, TXT or TYPE65280");
                return Err(Fault::at(word, message));
            }
        }
        Err(Fault::at(first, "this record has no type; write NAME [TTL] [IN] TYPE DATA"))
    }

    pub fn ttl(&mut self, word: &Token, scope: &Scope) -> Result<u32, Fault> {
        let ttl = rdata::period(word.text).ok_or_else(|| {
            Fault::at(word, format!("{word} is not a TTL; write up to {MAX_TTL} seconds, or 1h30m"))
        })?;
        Ok(self.limited(ttl, scope.place(word.line)))
    }

    fn limited(&mut self, ttl: u32, place: Place) -> u32 {
        if ttl <= MAX_TTL {
            return ttl;
        }
        self.report.warn(place, || format!("a TTL above {MAX_TTL} counts as 0; lower it"));
        0
    }

    /// Reads the data of a record of the scope's owner, and hands the record on.
    pub fn record(&mut self, head: &Head, data: &[Token], scope: &Scope) -> Result<(), Fault> {
        let (rtype, place) = (head.rtype, scope.place(head.line));
        self.last_ttl = head.ttl.or(self.last_ttl);
        let mut reader = Reader::new(data, &scope.origin);
        reader.read(rtype, &mut self.value).map_err(|why| Fault {
            line: reader.line().unwrap_or(head.line),
            message: why.to_string(),
        })?;
        match reader.lint {
            Some(Lint::DottedRelativeName(name)) => {
                let name = &self.value[name];
                // No one looks up an SOA's mailbox, which has dots wherever a person's name does.
                if rtype != RecordType::SOA || lints::looks_absolute(name, &scope.origin) {
                    self.sink.suspect(name, &scope.origin, place);
                }
            }
            Some(lint) => lints::in_data(&lint, place, &mut self.report),
            None => {}
        }
        let ttl = match (
            head.ttl.or(self.default_ttl).or(self.last_ttl),
            rdata::soa::minimum(&self.value),
        ) {
            (Some(ttl), _) => ttl,
            (None, Some(minimum)) if rtype == RecordType::SOA => {
                let ttl = self.limited(minimum, place);
                self.report.warn(place, || {
                    format!("there is no $TTL line, so records get the SOA's minimum of {ttl} s")
                });
                *self.default_ttl.insert(ttl)
            }
            // After an error the TTL may only seem to be missing.
            (None, _) if self.report.has_errors() => 0,
            (None, _) => {
                let message = "this record has no TTL; put a line such as $TTL 300 above it".into();
                return Err(Fault { line: head.line, message });
            }
        };
        let record = Record { owner: &scope.owner, rtype, ttl, value: &self.value, place };
        self.sink.add(record, &mut self.report);
        Ok(())
    }
}

/// The time stamp by which Windows scavenges a record, as `[AGE:3600000]` or `[Aging:3600000]`.
fn is_windows_age(word: &[u8]) -> bool {
    let word = word.to_ascii_uppercase();
    let rest = word.strip_prefix(b"[AGE:").or(word.strip_prefix(b"[AGING:"));
    rest.and_then(|rest| rdata::decimal(rest.strip_suffix(b"]")?)).is_some()
}
