//! What Ingresses, Services and routes share: hosts that lead to addresses or to another name.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;

use super::reading::Reading;
use crate::authority::store::{Claim, Rank};
use crate::authority::synthesis::{Form, Spelling};
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;
use crate::setting::Setting;
use crate::sources::kubernetes::config::StandIn;
use crate::sources::kubernetes::entry::Entry;
use crate::sources::kubernetes::object::{Annotation, Annotations};
use crate::sources::kubernetes::stand_ins::{Reach, Reached};

/// Short, since an address in a status can change at any time.
pub const DEFAULT_TTL: u32 = 5;

/// An invalid target is repeated for each host, so only this much of it is.
const MAX_SHOWN: usize = 64;

const TARGET_FIX: &str = "write an IP address or a host name";
const NO_ADDRESS: &str = "has this host, but no address yet";

/// Where hosts lead.
#[derive(Debug, Clone)]
pub struct Targets {
    rank: Rank,
    addresses: BTreeSet<IpAddr>,
    names: BTreeSet<Name>,
    /// The first target that is neither.
    invalid: Option<String>,
    /// Set if they are those of an ingress controller or a Gateway.
    entry: Option<Rc<Entry>>,
}

impl Targets {
    pub fn observed(addresses: impl IntoIterator<Item = IpAddr>) -> Self {
        let addresses = addresses.into_iter().collect();
        Self { rank: Rank::Observed, addresses, names: BTreeSet::new(), invalid: None, entry: None }
    }

    /// Other hosts stand in as those of an Ingress do.
    fn entry(&self) -> Rc<Entry> {
        self.entry.clone().unwrap_or_else(|| Entry::of_ingress("").into())
    }

    pub fn is_empty(&self) -> bool {
        self.addresses.is_empty() && self.names.is_empty()
    }

    /// Unites them with `other`, unless one side has a better rank.
    pub fn merge(&mut self, other: &Self) {
        if self.is_empty() || other.rank < self.rank && !other.is_empty() {
            *self =
                Self { invalid: other.invalid.clone().or(self.invalid.take()), ..other.clone() };
        } else if other.rank == self.rank {
            self.addresses.extend(&other.addresses);
            self.names.extend(other.names.iter().cloned());
        }
    }
}

/// A name as objects write it, with a `*` only as the whole first label. Unicode becomes `xn--`.
pub fn parse_host(text: &str) -> Result<Name, Invalid> {
    if let Some(space) = text.chars().find(|c| !c.is_ascii() && c.is_whitespace()) {
        return Err(invalid!("it holds a no-break space or the like (U+{:04X})", u32::from(space)));
    } else if !text.is_ascii() {
        let ascii = idna::domain_to_ascii_cow(text.as_bytes(), idna::AsciiDenyList::EMPTY);
        return parse_host(&ascii.map_err(|_| "it is no valid international name (IDNA)")?);
    }
    let rest = text.strip_prefix("*.").unwrap_or(text);
    if let Some(odd) = rest.chars().find(|c| "*/\\".contains(*c)) {
        return Err(invalid!("it holds {odd:?}; write a name such as app.lab.test or *.lab.test"));
    }
    match text.parse::<Name>() {
        Ok(name) if name == Name::root() => Err("it is empty".into()),
        parsed => parsed.map_err(Invalid::from_error),
    }
}

/// The name that a CNAME leads to. One that ends in a number is a mistyped address.
pub fn parse_alias(text: &str) -> Option<Name> {
    let last = text.trim_end_matches('.').rsplit('.').next()?;
    let name = parse_host(text).ok()?;
    (!name.is_wildcard() && !last.bytes().all(|byte| byte.is_ascii_digit())).then_some(name)
}

impl Reading<'_> {
    /// The valid hosts, each once.
    pub fn hosts(&mut self, texts: impl IntoIterator<Item: AsRef<str>>) -> BTreeSet<Name> {
        let mut hosts = BTreeSet::new();
        for text in texts {
            match (text.as_ref(), parse_host(text.as_ref())) {
                (_, Ok(host)) => _ = hosts.insert(host),
                ("", _) => {}
                (text, Err(why)) => self.invalid(&format!("the host {text:?} is skipped: {why}")),
            }
        }
        hosts
    }

    /// The `target` annotation, or without one what was `observed`.
    pub fn targets(
        &mut self,
        annotations: &Annotations,
        observed: impl IntoIterator<Item: AsRef<str>>,
    ) -> Targets {
        match annotations.has_any(Annotation::Target) {
            true => self.parse_targets(Rank::Annotation, annotations.list(Annotation::Target)),
            false => self.parse_targets(Rank::Observed, observed),
        }
    }

    pub fn parse_targets(
        &mut self,
        rank: Rank,
        texts: impl IntoIterator<Item: AsRef<str>>,
    ) -> Targets {
        self.add_targets(Targets { rank, ..Targets::observed([]) }, texts)
    }

    /// The status of an Ingress or a Gateway.
    pub fn status_targets(
        &mut self,
        entry: Entry,
        texts: impl IntoIterator<Item: AsRef<str>>,
    ) -> Targets {
        self.add_targets(Targets { entry: Some(entry.into()), ..Targets::observed([]) }, texts)
    }

    fn add_targets(
        &mut self,
        mut targets: Targets,
        texts: impl IntoIterator<Item: AsRef<str>>,
    ) -> Targets {
        let rank = targets.rank;
        let mut has_localhost = false;
        for text in texts {
            let text = text.as_ref().strip_suffix('.').unwrap_or(text.as_ref());
            if let Ok(address) = text.parse() {
                targets.addresses.insert(address);
            } else if rank == Rank::Observed && text.eq_ignore_ascii_case("localhost") {
                has_localhost = true;
            } else if let Some(name) = parse_alias(text) {
                targets.names.insert(name);
            } else {
                self.invalid(&format!("the target {text:?} is skipped: {TARGET_FIX}"));
                targets.invalid.get_or_insert_with(|| text.chars().take(MAX_SHOWN).collect());
            }
        }
        // Usual on kind. Few resolvers would follow a CNAME there.
        if has_localhost && targets.addresses.is_empty() {
            let [fallback, localhost] = self.stand_ins_for(&targets);
            match localhost.is_empty() && !fallback.is_empty() && !self.is_tried(&targets) {
                true => targets.addresses.extend(fallback),
                false => targets.addresses.extend([IpAddr::from(Ipv4Addr::LOCALHOST)]),
            }
        }
        targets
    }

    /// Points a host at the addresses, else at one name, else at the fallback address.
    pub fn point(&mut self, host: &Name, targets: &Targets, ttl: Option<u32>) {
        let (rank, addresses) = self.addresses_of(host, targets);
        if !self.make_room(addresses.len().max(1)) {
            return self
                .note(host, "has this host, but is over the limit of records for one object");
        }
        let ttl = ttl.unwrap_or(DEFAULT_TTL);
        let alias = targets.names.iter().find(|name| *name != host);
        let has_own_address = rank != Rank::Fallback;
        if !has_own_address && let Some(alias) = alias {
            let values = vec![alias.wire().to_vec()];
            let claim = Claim::new(host.clone(), RecordType::CNAME, ttl, targets.rank, values);
            self.claims.sets.push(claim);
        } else if !addresses.is_empty() {
            // A long TTL would keep the real address from clients once it comes.
            let ttl = if has_own_address { ttl } else { ttl.min(DEFAULT_TTL) };
            self.claims.sets.extend(Claim::addresses(host, ttl, rank, &Vec::from_iter(addresses)));
        } else if !targets.names.is_empty() {
            self.note(host, "has this host, but its only target is the host itself");
        } else if let Some(text) = &targets.invalid {
            self.note(
                host,
                &format!("has this host, but its target {text:?} is invalid: {TARGET_FIX}"),
            );
        } else if self.config.fallback_addresses.is_empty() {
            self.note(host, &format!("{NO_ADDRESS}: set {}", Setting::FallbackAddress));
        } else {
            self.note(
                host,
                &format!("{NO_ADDRESS}, and {} leads to none", Setting::FallbackAddress),
            );
        }
    }

    /// The targets' addresses, or those that stand in for them.
    fn addresses_of(&mut self, host: &Name, targets: &Targets) -> (Rank, BTreeSet<IpAddr>) {
        let [fallback, localhost] = self.stand_ins_for(targets);
        let is_declared = targets.rank < Rank::Observed && !targets.is_empty();
        let replaces_loopback = !localhost.is_empty() && !is_declared;
        let mut addresses = targets.addresses.clone();
        if replaces_loopback && self.spells_loopback(host, targets) {
            return (Rank::Localhost, localhost);
        } else if self.is_tried(targets) && (!addresses.is_empty() || targets.names.is_empty()) {
            let reached = self.reached(host, targets);
            if !reached.is_disjoint(&addresses) {
                return (targets.rank, reached);
            }
            return (Rank::Fallback, fallback);
        } else if addresses.is_empty() {
            return (Rank::Fallback, fallback);
        } else if replaces_loopback && addresses.iter().any(IpAddr::is_loopback) {
            addresses.retain(|address| !address.is_loopback());
            addresses.extend(localhost);
        }
        (targets.rank, addresses)
    }

    /// The fallback and the localhost addresses.
    fn stand_ins_for(&self, targets: &Targets) -> [BTreeSet<IpAddr>; 2] {
        [&self.config.fallback_addresses, &self.config.localhost_addresses].map(|list| {
            if list.is_empty() {
                [].into()
            } else {
                self.stand_ins.addresses(list, &targets.entry())
            }
        })
    }

    /// Whether only those of the targets count that take connections.
    fn is_tried(&self, targets: &Targets) -> bool {
        targets.entry.is_some() && self.config.fallback_addresses.contains(&StandIn::Reachable)
    }

    fn reached(&mut self, host: &Name, targets: &Targets) -> BTreeSet<IpAddr> {
        let entry = targets.entry();
        let Reached { addresses, reach } = self.stand_ins.reached(&entry, &targets.addresses);
        if reach != Reach::Open {
            let tried =
                BTreeSet::from_iter(self.stand_ins.places(&entry, &targets.addresses).concat());
            let tried = Vec::from_iter(tried.iter().map(IpAddr::to_string)).join(", ");
            let ports = Vec::from_iter(entry.ports.iter().map(u16::to_string)).join(" or ");
            let text = format!(
                "has this host, but no address takes connections from this machine on port \
                 {ports}: start its controller, and map that port to this machine. Tried: {tried}"
            );
            self.note(host, &text);
        }
        addresses
    }

    /// Whether the host would be served the loopback address that it spells.
    fn spells_loopback(&self, host: &Name, targets: &Targets) -> bool {
        let spelling = self.snapshot.zone_of(host.wire()).map(|zone| zone.spelling(host.wire()));
        let Some(Spelling::Address(spelled)) = spelling else { return false };
        spelled.address.is_loopback() && (targets.is_empty() || spelled.form != Form::Hex)
    }
}
