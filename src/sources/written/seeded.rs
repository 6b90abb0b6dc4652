//! Writing in a zone that a file seeds. The file is never rewritten: a written set takes the place
//! of the file's set of that name and type, even if it has no records.

use std::collections::BTreeSet;

use crate::authority::store::Table;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::storage::model::{Comment, RecordSet, WrittenZone};

/// Runs an edit of these names, which sees the sets of the zone's `file` as if they were written.
pub fn edit<T>(
    zone: &mut WrittenZone,
    file: Option<&Table>,
    names: &BTreeSet<&Name>,
    edit: impl Fn(&mut WrittenZone) -> Result<T, String>,
) -> Result<T, String> {
    let Some(file) = file else { return edit(zone) };
    let mut seeded = names.iter().filter(|name| seeds(file, name).next().is_some());
    let clashing = Vec::from_iter(seeded.clone().filter(|name| open(zone, file, name).is_err()));
    // A later edit of the file can clash with what was written. This edit must end the clash, and
    // then runs again to meet the file's sets.
    if !clashing.is_empty() {
        edit(zone)?;
        clashing.into_iter().try_for_each(|name| open(zone, file, name))?;
    }
    let result = edit(zone)?;
    seeded.try_for_each(|name| close(zone, file, name))?;
    Ok(result)
}

fn open(zone: &mut WrittenZone, file: &Table, name: &Name) -> Result<(), String> {
    let mut sets = zone.sets(name);
    sets.retain(|set| *set != deletion(set.rtype));
    sets.extend(seeds(file, name).filter(|seed| !zone.has(name, seed.rtype)));
    zone.put_all(name, sets)
}

/// Keeps only what differs from the file, whose later edits then show. The apex keeps its servers.
fn close(zone: &mut WrittenZone, file: &Table, name: &Name) -> Result<(), String> {
    let mut sets = zone.sets(name);
    for seed in seeds(file, name) {
        match sets.iter().position(|set| set.rtype == seed.rtype) {
            Some(at) if sets[at] == seed => _ = sets.remove(at),
            Some(_) => {}
            None if seed.rtype == RecordType::NS && *name == zone.apex => {}
            None => sets.push(deletion(seed.rtype)),
        }
    }
    zone.put_all(name, sets)
}

/// The whole zone as an edit would see it.
pub fn opened(zone: &WrittenZone, file: &Table) -> WrittenZone {
    let mut zone = zone.clone();
    for (name, _) in file.iter() {
        // An edit of the file can clash with what was written; `explain` tells of that.
        _ = open(&mut zone, file, &Name::from_wire(name));
    }
    zone
}

fn seeds<'a>(file: &'a Table, name: &Name) -> impl Iterator<Item = RecordSet> + use<'a> {
    let sets = file.get(name.wire()).into_iter().flat_map(|node| node.sets());
    sets.filter(|set| set.rtype() != RecordType::SOA).map(RecordSet::from_plain)
}

fn deletion(rtype: RecordType) -> RecordSet {
    let content = "this set of the zone's file is deleted".into();
    let comment = Comment { content, account: "zonelet".into(), modified_at: 0 };
    RecordSet { comments: vec![comment], ..RecordSet::empty(rtype) }
}
