//! The zones that a server is given, and how they become the store's settings.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::authority::store::{Settings, ZoneSettings};
use crate::authority::synthesis::{self, DEFAULT_TTL, Form, Reverse, Synthesis};
use crate::dns::name::Name;
use crate::dns::rdata::MAX_TTL;
use crate::error::Error;
use crate::feed::parse_name;

/// A zone with choices of its own, for [`Builder::zone_with`](crate::Builder::zone_with).
///
/// ```
/// let mut zone = zonelet::Zone::new("ip.test");
/// zone.synthesize = true;
/// zone.allow = vec!["10.0.0.0/8".parse()?];
/// let zones = zonelet::Builder::new().zone_with(zone).build()?;
/// assert_eq!(zones.lookup("10.0.0.1.ip.test", "A")?.values(), ["10.0.0.1"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Zone {
    name: String,
    /// Whether its names spell addresses.
    pub synthesize: bool,
    /// The TTL of spelled addresses.
    pub ttl: u32,
    /// The ways to spell an address; all, at first.
    pub forms: Vec<Form>,
    /// If not empty, only these networks can be spelled.
    pub allow: Vec<IpNet>,
    /// These networks cannot be spelled.
    pub deny: Vec<IpNet>,
    /// These networks get PTR records, to the names that spell their addresses.
    pub reverse: Vec<IpNet>,
    /// The namespaces whose objects may claim names here; `None` admits all.
    pub namespaces: Option<Vec<String>>,
    /// Whether cluster objects may claim NS records below the apex.
    pub allow_delegation: bool,
    /// Whether names that it lacks are forwarded instead of denied.
    pub fall_through: bool,
    /// Whether clients may write in it although it comes from a file, which is never rewritten.
    pub writable: bool,
    /// Whether the records of a set come in changing order.
    pub rotate: bool,
}

impl Zone {
    /// A zone as [`Builder::zone`](crate::Builder::zone) would make it.
    pub fn new(name: impl Into<String>) -> Self {
        let (allow, deny, reverse, namespaces, synthesize, allow_delegation, fall_through) =
            Default::default();
        Self {
            name: name.into(),
            synthesize,
            ttl: DEFAULT_TTL,
            forms: Form::ALL.to_vec(),
            allow,
            deny,
            reverse,
            namespaces,
            allow_delegation,
            fall_through,
            writable: false,
            rotate: false,
        }
    }

    /// Enters the zone and its reverse zones.
    #[doc(hidden)]
    pub fn add_to(&self, zones: &mut BTreeMap<Name, ZoneSettings>) -> Result<(), Error> {
        let Self { ttl, forms, allow, deny, .. } = self.clone();
        let apex = parse_name(&self.name)?;
        let invalid = |why: String| Err(Error::Invalid(invalid!("zone {} {why}", apex.host())));
        if let Some(why) = wildcard_among(std::slice::from_ref(&apex)) {
            return invalid(format!("is wrong: {why}"));
        } else if ttl > MAX_TTL {
            return invalid(format!("has a ttl above {MAX_TTL}"));
        }
        let synthesis = Synthesis { zone: apex.clone(), ttl, forms, allow, deny };
        let anywhere = Synthesis { allow: vec![], deny: vec![], ..synthesis.clone() };
        for &network in self.reverse.iter().filter(|_| self.synthesize) {
            if anywhere.name_of(network.addr()).is_none() {
                return invalid(format!(
                    "has no form that can spell the reverse network {network}; add one to forms"
                ));
            }
            let reverse = Reverse { network, target: synthesis.clone() };
            // The zone's other addresses are somebody else's, unless the user has named the zone.
            let implied =
                ZoneSettings { fall_through: !reverse.fills_zones(), ..Default::default() };
            for apex in reverse.zones() {
                zones.entry(apex).or_insert_with(|| implied.clone()).reverse.push(reverse.clone());
            }
        }
        let zone = zones.entry(apex).or_default();
        zone.synthesis = self.synthesize.then_some(synthesis);
        zone.namespaces.clone_from(&self.namespaces);
        zone.allow_delegation = self.allow_delegation;
        zone.fall_through = self.fall_through;
        (zone.writable, zone.rotate) = (self.writable, self.rotate);
        Ok(())
    }
}

/// People write `*.lab` for "all of lab".
pub fn wildcard_among(zones: &[Name]) -> Option<String> {
    let zone = zones.iter().find(|zone| zone.is_wildcard())?;
    Some(format!("{} is a wildcard, not a zone; use {}", zone.host(), zone.parent()?.host()))
}

/// All that a builder has been told about zones.
#[derive(Debug, Default)]
pub(super) struct Zones {
    pub plain: Vec<String>,
    /// `None` stands for the default two.
    pub synthesizing: Option<Vec<String>>,
    /// These beat the two lists.
    pub detailed: Vec<Zone>,
    pub prefer_status: bool,
    pub rotate: bool,
    pub ns_addresses: Vec<IpAddr>,
}

impl Zones {
    /// `listen` holds the addresses at which the server is reached.
    pub fn settings(&self, listen: Vec<IpAddr>) -> Result<Settings, Error> {
        let parse = |names: &[String]| names.iter().map(|name| parse_name(name)).collect();
        let mut zones = BTreeMap::<Name, ZoneSettings>::new();
        for name in parse(&self.plain)? {
            zones.entry(name).or_default();
        }
        for name in self.synthesizing.as_deref().map_or(Ok(synthesis::default_zones()), parse)? {
            zones.entry(name.clone()).or_default().synthesis = Some(Synthesis::new(name.clone()));
        }
        if let Some(why) = wildcard_among(&Vec::from_iter(zones.keys().cloned())) {
            return Err(Error::Invalid(why.into()));
        }
        self.detailed.iter().try_for_each(|zone| zone.add_to(&mut zones))?;
        let ns_addresses =
            if self.ns_addresses.is_empty() { listen } else { self.ns_addresses.clone() };
        Ok(Settings {
            zones,
            prefer_status: self.prefer_status,
            rotate: self.rotate,
            ns_addresses,
            ..Settings::default()
        })
    }
}
