//! What sources hand to the store, and what the store says about it.

use std::fmt;
use std::net::IpAddr;

use super::owner::Owner;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::setting::Setting;

/// How much a claim counts. Among claims on one name, the first of these wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Rank {
    /// A zone file, the API, an UPDATE or a library call.
    Direct,
    /// A `DNSRecord` or `DNSEndpoint`.
    Record,
    /// A `DNSRecord` that Gardener has moved to another seed.
    Migrated,
    /// A `target` annotation.
    Annotation,
    /// Stands in for the loopback address that an object's host spells.
    Localhost,
    /// An address seen in an object's status.
    Observed,
    /// A generated zone's own SOA, NS and name server address.
    #[doc(hidden)]
    Generated,
    /// A fallback address: yields even to wildcards and spelled addresses.
    Fallback,
}

impl Rank {
    pub(super) const ALL: [Self; 8] = [
        Self::Direct,
        Self::Record,
        Self::Migrated,
        Self::Annotation,
        Self::Localhost,
        Self::Observed,
        Self::Generated,
        Self::Fallback,
    ];

    /// Whether claims of this rank come from cluster objects.
    pub(crate) fn is_from_cluster(self) -> bool {
        !matches!(self, Self::Direct | Self::Generated)
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Direct => "written directly",
            Self::Record => "declared by a record object",
            Self::Migrated => "declared by a migrated DNSRecord",
            Self::Annotation => "declared by a target annotation",
            Self::Localhost => "the localhost address",
            Self::Observed => "observed in a status",
            Self::Generated => "generated",
            Self::Fallback => "the fallback address",
        })
    }
}

/// A record set that an owner wants served.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    /// The records' name.
    pub name: Name,
    /// Their type.
    pub rtype: RecordType,
    /// Their TTL in seconds.
    pub ttl: u32,
    /// How much the claim counts.
    pub rank: Rank,
    /// Valid, uncompressed record data, as `rdata` makes it.
    pub values: Vec<Vec<u8>>,
    /// The zone that holds the set, for delegations and glue. `None` means the closest zone.
    pub zone: Option<Name>,
}

impl Claim {
    /// A claim in the closest zone.
    pub fn new(name: Name, rtype: RecordType, ttl: u32, rank: Rank, values: Vec<Vec<u8>>) -> Self {
        Self { name, rtype, ttl, rank, values, zone: None }
    }

    /// An A and an AAAA claim, as far as `addresses` holds each family.
    pub fn addresses(name: &Name, ttl: u32, rank: Rank, addresses: &[IpAddr]) -> Vec<Self> {
        let (mut v4, mut v6) = (Vec::new(), Vec::new());
        for address in addresses {
            match address {
                IpAddr::V4(address) => v4.push(address.octets().to_vec()),
                IpAddr::V6(address) => v6.push(address.octets().to_vec()),
            }
        }
        [(RecordType::A, v4), (RecordType::AAAA, v6)]
            .into_iter()
            .filter(|(_, values)| !values.is_empty())
            .map(|(rtype, values)| Self::new(name.clone(), rtype, ttl, rank, values))
            .collect()
    }
}

/// Why an owner makes no claim on a name that it mentions; `explain` shows it as a near miss.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    /// The name, which may be a wildcard.
    pub name: Name,
    /// Completes "Ingress team/shop ...", as in "has this host, but no address yet".
    pub text: String,
}

/// Everything that one owner wants.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Claims {
    /// When the owner was made, in Unix seconds. `None` counts as newest.
    pub created: Option<i64>,
    /// The `file:line` that the owner was read from.
    pub location: Option<String>,
    /// The record sets.
    pub sets: Vec<Claim>,
    /// Names that it would claim if something were different.
    pub notes: Vec<Note>,
}

impl From<Vec<Claim>> for Claims {
    fn from(sets: Vec<Claim>) -> Self {
        Self { sets, ..Self::default() }
    }
}

/// What became of a claim. The text form completes "NAME TYPE ..." and names the fix.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// All of its values are served, perhaps beside others.
    Served,
    /// No zone holds the name; this one would.
    OutsideZones(Name),
    /// Another claim won.
    Lost {
        /// The winner.
        to: Owner,
        /// The `file:line` that the winner was read from.
        location: Option<String>,
        /// What decided it.
        why: Loss,
    },
    /// The name spells this address, which the claim's rank cannot override.
    Spelled(IpAddr),
    /// A fallback address that is not used, since a wildcard gives one.
    Unneeded,
    /// The delegation, DNAME or zone at this name hides it.
    Hidden(Name),
    /// It may not be made at all.
    Forbidden(Prohibition),
    /// It stands for the addresses of this target, which gives none.
    Dangling(Name, NoAddress),
}

/// Why the target of an ALIAS gives no address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoAddress {
    /// It has none.
    Missing,
    /// An upstream has yet to answer, or a source to load.
    Pending,
    /// It is answered elsewhere, and nothing is forwarded.
    NoUpstream,
    /// No upstream gave an answer.
    Unreachable,
    /// Its aliases do not end.
    Loop,
}

/// Why one claim beat another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    /// The winner has this, better, rank.
    Outranked(Rank),
    /// The ranks are equal, and the name can have only one record of the winner's type.
    OnlyOne(Tie),
    /// The ranks are equal, but addresses from two namespaces are not united.
    OtherNamespace(Tie),
    /// The loser is a CNAME, and the winner holds this type.
    CnameBeside(RecordType),
    /// The winner is a CNAME of a better rank.
    BehindCname,
    /// The loser is a single record or a hosts file, and a client has written the winner.
    Overwritten,
}

/// What decides between claims of one rank. It completes "the winner ...".
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Tie {
    /// Both have a creation time.
    #[strum(to_string = "is older")]
    Older,
    /// Only the winner has one.
    #[strum(to_string = "has a creation time, which this one lacks")]
    Dated,
    /// They are of one age.
    #[strum(to_string = "is no older, but comes first in the alphabet by namespace and name")]
    Alphabet,
}

/// Why a claim may not be made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prohibition {
    /// A CNAME at a zone's apex.
    ApexCname,
    /// A SOA below a zone's apex.
    StraySoa,
    /// SOA, DNAME or apex NS from a cluster object.
    ZoneStructure,
    /// NS from a cluster object, in a zone that does not allow it.
    Delegation,
    /// The owner's namespace is not listed for the zone.
    Namespace,
    /// The set would not fit in a message.
    TooLarge,
    /// It was written where a file that is not writable has such records.
    ReadOnlyFile,
}

impl Verdict {
    pub(super) fn lost(to: &Owner, why: Loss) -> Self {
        Self::Lost { to: to.clone(), location: None, why }
    }
}

/// Completes "lost to Ingress team/shop".
impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Outranked(rank) => write!(f, ", which ranks higher ({rank})"),
            Self::OnlyOne(tie) | Self::OtherNamespace(tie) => {
                write!(f, ", which ranks the same and {tie}")
            }
            Self::CnameBeside(rtype) => {
                write!(f, ": a CNAME cannot stand beside its {rtype} record")
            }
            Self::Overwritten => f.write_str(", which takes its place"),
            Self::BehindCname => f.write_str(", whose CNAME hides other records"),
        }?;
        f.write_str(match self {
            Self::OtherNamespace(_) => "; remove one, or move both to one namespace to serve both",
            _ => "; remove one of the two",
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Served => f.write_str("is served"),
            Self::OutsideZones(zone) => {
                write!(f, "is outside every zone; {} would serve it", Setting::Zone.with(&zone.host()))
            }
            Self::Lost { to, location, why } => {
                write!(f, "lost to {}{why}", to.at(location.as_deref()))
            }
            Self::Spelled(address) => write!(
                f,
                "is ignored because the name spells {address}; a target annotation overrides \
                 that, and so does a status under {}",
Setting::Prefer.with("status")
            ),
            Self::Unneeded => f.write_str("is not needed, since a wildcard gives an address"),
            Self::Hidden(by) => {
                write!(f, "is hidden by the delegation, DNAME or zone at {}", by.host())
            }
            Self::Dangling(target, why) => {
                let why = match why {
                    NoAddress::Missing => "has none",
                    NoAddress::Pending => "is still being resolved",
                    NoAddress::NoUpstream => &format!("is not served here; {} would resolve it", Setting::Forward),
                    NoAddress::Unreachable => "no upstream answers for",
                    NoAddress::Loop => "leads into a loop of aliases",
                };
                write!(f, "stands for the addresses of {}, which {why}", target.host())
            }
            Self::Forbidden(why) => f.write_str(match why {
                Prohibition::ApexCname => {
                    "is dropped: a CNAME cannot stand at a zone's apex; use an ALIAS or an address"
                }
                Prohibition::StraySoa => "is dropped: a SOA belongs at a zone's apex",
                Prohibition::ZoneStructure => {
                    "is refused: cluster objects cannot set SOA, DNAME or a zone's own NS; \
                     use a zone file"
                }
                Prohibition::Delegation => {
                    "is refused: set allow-delegation for the zone to let cluster objects set NS"
                }
                Prohibition::Namespace => {
                    "is refused: the object's namespace is not among the zone's namespaces in \
                     the config"
                }
                Prohibition::ReadOnlyFile => {
                    "gives way to the zone's file; set writable = true in its [[zone]] to serve it"
                }
                Prohibition::TooLarge => {
                    "is refused: the record set would pass 64,000 bytes; use fewer or shorter values"
                }
            }),
        }
    }
}
