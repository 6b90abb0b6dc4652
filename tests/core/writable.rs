//! Written sets over a writable file.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use zonelet::internals::name::Name;
use zonelet::internals::record_type::RecordType;
use zonelet::internals::store::{Node, StoredZone, ZoneSettings};

use super::lab::{Lab, name, owner, table};
use super::properties::{pick, some_name, some_zone, zone_text};
use crate::support::summary;

/// The file's sets that clients have deleted.
#[derive(Clone, Default)]
struct Deleted(BTreeMap<Name, Vec<RecordType>>);

impl StoredZone for Deleted {
    fn node(&self, _: &Name) -> Option<Node<'_>> {
        None
    }

    fn replaces(&self, name: &Name, rtype: RecordType) -> bool {
        self.0.get(name).is_some_and(|types| types.contains(&rtype))
    }

    fn stands_alone(&self) -> bool {
        false
    }

    fn names_from(&self, first: &Name) -> Box<dyn Iterator<Item = &Name> + '_> {
        Box::new(self.0.range(first.clone()..).map(|(name, _)| name))
    }
}

#[test]
fn a_file_less_its_deleted_sets_answers_as_one_without_them_and_is_never_copied() {
    let (apex, writable) = (name("z"), ZoneSettings { writable: true, ..Default::default() });
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let (records, mut deleted) = (some_zone(random), Deleted::default());
        let file = Arc::new(table("z", &zone_text(&records)));
        let lab = Lab::with(|settings| _ = settings.zones.insert(apex.clone(), writable.clone()));
        lab.0.change(|writer| writer.set_file("", file.clone()));
        for _ in 0..12 {
            // A set is deleted, or comes back.
            let (holder, rtype, _) = &records[random.usize(..records.len())];
            let (holder, rtype) = (name(holder), rtype.parse().unwrap());
            let types = deleted.0.entry(holder.clone()).or_default();
            match types.contains(&rtype) {
                true => types.retain(|other| *other != rtype),
                false => types.push(rtype),
            }
            let (stored, changed) = (Arc::new(deleted.clone()), [&holder].into_iter());
            lab.0.change(|writer| writer.set_stored_zone(&apex, owner("api"), stored, changed));
            if random.u8(..8) == 0 {
                lab.0.change(|writer| writer.set_file("", file.clone()));
            }

            let (plain, mut left) = (Lab::new(), records.clone());
            left.retain(|it| !deleted.replaces(&name(&it.0), it.1.parse().unwrap()));
            plain.file("z", &zone_text(&left));
            for _ in 0..15 {
                let (asked, rtype) =
                    (some_name(random, "z.", 4), pick(random, &["A", "TXT", "MX"]));
                let [got, wanted] = [&lab, &plain].map(|it| summary(&it.ask(&asked, rtype)));
                assert_eq!(got, wanted, "seed {seed}: {asked} {rtype}");
            }
            let [got, wanted] =
                [&lab, &plain].map(|it| it.0.snapshot().zone(apex.wire()).unwrap().clone());
            assert_eq!(
                (got.version(), got.records()),
                (wanted.version(), wanted.records()),
                "seed {seed}"
            );
            assert!(std::ptr::eq(got.file().unwrap(), &*file));
        }
    }
}
