//! A short way into the zones for the many names of a large stored zone that need no merging, as
//! nothing else bears on them. Their nodes are served just as they are stored.

use foldhash::{HashMap, HashSet};

use super::ledger::StoredZone;
use super::node::{Node, Set};
use super::overlay::Children;
use super::{Writer, Zone};
use crate::dns::name::{self, Name};
use crate::dns::rdata::identity;
use crate::dns::record_type::RecordType;

/// For fewer, it is cheaper to merge each than to redo every ALIAS that leads into the zone.
const MIN_NAMES: usize = 500;

/// Names of one zone, with their nodes.
type Run<'a> = (Name, Vec<(&'a Name, Node<'a>)>);

impl Writer {
    /// Refreshes sorted names. `merge` gets those that need it.
    pub(super) fn refresh_all(&mut self, names: Vec<Name>, merge: impl Fn(&mut Self, &[Name])) {
        if names.len() < MIN_NAMES {
            return merge(self, &names);
        }
        let stored = self.ledger.stored_zones.iter().map(|(apex, it)| (apex.clone(), it.1.clone()));
        let stored = HashMap::from_iter(stored);
        let (mut runs, mut others, mut rest) = (Vec::new(), Vec::new(), &names[..]);
        while let Some(first) = rest.first() {
            let home = |name: &Name| self.draft.zone_of(name.wire()).map(|zone| &zone.apex);
            let apex = home(first);
            let run;
            (run, rest) = rest.split_at(rest.iter().take_while(|it| home(it) == apex).count());
            match apex.and_then(|apex| stored.get_key_value(apex)) {
                Some((apex, zone)) => runs.push(self.sort_out(apex, &**zone, run, &mut others)),
                None => others.extend_from_slice(run),
            }
        }
        // These first, so that a cut or a wildcard above the rest is seen to be new.
        merge(self, &others);
        runs.into_iter().for_each(|run| self.place(run));
    }

    /// Those of one or more names that need no merging. The others go to `others`.
    fn sort_out<'a>(
        &self,
        apex: &Name,
        stored: &'a dyn StoredZone,
        names: &[Name],
        others: &mut Vec<Name>,
    ) -> Run<'a> {
        let zones = Vec::from_iter(name::lineage(apex.wire()).filter_map(|it| self.draft.zone(it)));
        let is_alone_in = |zone: &Zone, name: &Name| {
            let old = zone.entry(name.wire()).map(|entry| entry.node);
            zone.file().is_none_or(|file| file.get(name.wire()).is_none())
                && match zone.apex == *apex {
                    true => old.is_none_or(is_plain),
                    false => old.is_none() && self.ledger.stored(&zone.apex, name).next().is_none(),
                }
        };
        let span = &names[0]..=&names[names.len() - 1];
        let cuts = self.cuts.range::<Name, _>(span.clone());
        let involved = HashSet::from_iter(self.ledger.accounted(span).chain(cuts));
        let is_alone = |name: &Name| {
            name != apex
                && !name.is_wildcard()
                && !involved.contains(name)
                && self.hosts.on(name).next().is_none()
                && zones.iter().all(|zone| is_alone_in(zone, name))
        };
        let (mut plain, mut nodes) = (Vec::with_capacity(names.len()), stored.nodes_from(apex));
        for name in names {
            // Names mostly follow each other, which saves the search.
            let is_it = |found: &(&Name, Node<'_>)| found.0 == name;
            let found = nodes.next().filter(is_it).or_else(|| {
                nodes = stored.nodes_from(name);
                nodes.next().filter(is_it)
            });
            match found.filter(|(_, node)| is_plain(*node) && is_alone(name)) {
                Some(found) => plain.push(found),
                None => others.push(name.clone()),
            }
        }
        (apex.clone(), plain)
    }

    fn place(&mut self, (apex, nodes): Run<'_>) {
        self.note_stored_names(nodes.iter().map(|(name, _)| *name));
        let Some(new_names) = self.draft.set_plain_nodes(&apex, &nodes) else { return };
        let mut new_children = HashMap::<_, u32>::default();
        for parent in new_names.iter().filter_map(|name| name::parent(name.wire())) {
            if parent.len() > apex.wire().len() {
                *new_children.entry(parent).or_default() += 1;
            }
        }
        for (parent, all) in new_children {
            let added = Children { blocking: all, all };
            self.recount_children(&apex, &Name::from_wire(parent), Children::default(), added);
        }
        self.touched_names.extend(self.flattener.dependents(&apex, true));
        self.change.zones.insert(apex);
    }
}

/// Whether merging would leave a node as it is, and no other name depends on what it holds.
fn is_plain(node: Node<'_>) -> bool {
    let is_plain = |set: Set<'_>| match set.rtype() {
        RecordType::NS | RecordType::DNAME | RecordType::ALIAS | RecordType::SOA => false,
        RecordType::NSEC | RecordType::NSEC3 => false,
        RecordType::CNAME if node.sets().count() > 1 => false,
        rtype if set.values().nth(1).is_some() => {
            let identities = set.values().map(|value| identity(rtype, value));
            !rtype.is_singleton() && identities.is_sorted_by(|one, next| one < next)
        }
        _ => true,
    };
    node.has_records() && node.blocks_wildcards() && node.sets().all(is_plain)
}
