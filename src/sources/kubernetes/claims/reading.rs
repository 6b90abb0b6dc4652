//! What an object comes to, gathered while it is read.

use crate::authority::store::{Claims, Note, Snapshot};
use crate::dns::name::Name;
use crate::sources::kubernetes::config::Config;
use crate::sources::kubernetes::index::Index;
use crate::sources::kubernetes::stand_ins::StandIns;
use crate::sources::kubernetes::warning::{MAX_PER_OBJECT, Reason, Warning};
use crate::text::problem::Printable;

/// The most records that one object's hosts and addresses may multiply to. Two short lists could
/// otherwise fill the memory of every replica.
pub const MAX_RECORDS: usize = 10_000;
/// A note may quote the object, and is kept for each of its hosts.
const MAX_NOTE: usize = 400;

pub struct Reading<'a> {
    pub claims: Claims,
    /// The values that were left out. Each leaves the rest of the object in force.
    pub warnings: Vec<Warning>,
    pub config: &'a Config,
    /// The objects that this one may refer to.
    pub index: &'a Index,
    pub stand_ins: &'a StandIns,
    pub snapshot: &'a Snapshot,
    /// How many records have been asked for.
    pub records: usize,
}

impl Reading<'_> {
    pub fn invalid(&mut self, message: &str) {
        self.report(Warning::new(Reason::InvalidValue, message));
    }

    pub fn report(&mut self, warning: Warning) {
        if self.warnings.len() < MAX_PER_OBJECT && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn note(&mut self, name: &Name, text: &str) {
        let text = Printable(&text[..text.floor_char_boundary(MAX_NOTE)]).to_string();
        self.claims.notes.push(Note { name: name.clone(), text });
    }

    /// Whether so many more records stay within [`MAX_RECORDS`]. After one refusal, none do.
    pub fn make_room(&mut self, records: usize) -> bool {
        let was_full = self.is_full();
        self.records = self.records.saturating_add(records);
        if self.is_full() && !was_full {
            let message = format!(
                "its hosts and addresses come to more than the limit of {MAX_RECORDS} records, so \
                 some hosts are not served; list fewer, or split it"
            );
            self.warnings.insert(0, Warning::new(Reason::TooManyRecords, &message));
        }
        !self.is_full()
    }

    /// Treats the object as over the limit from here on.
    pub fn refuse_more(&mut self) {
        self.make_room(MAX_RECORDS + 1);
    }

    pub fn is_full(&self) -> bool {
        self.records > MAX_RECORDS
    }

    /// Turns all that was read into near misses with one cause.
    pub fn withhold(&mut self, why: &str) {
        let Claims { sets, notes, .. } = &mut self.claims;
        let claimed = std::mem::take(sets).into_iter().map(|claim| claim.name);
        let names: Vec<_> = claimed.chain(notes.drain(..).map(|note| note.name)).collect();
        names.iter().for_each(|name| self.note(name, why));
        self.warnings.clear();
    }
}
