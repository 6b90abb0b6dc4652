//! Writes a zone as it is served, in a master file that BIND and Knot load too.

use std::fmt::Write;
use std::net::IpAddr;

use data_encoding::HEXLOWER;

use crate::authority::store::{Found, Set, Snapshot, Zone};
use crate::dns::name::{self, Name};
use crate::dns::rdata;
use crate::dns::record_type::RecordType;

/// It starts each comment, which tells how the file differs from what is served.
pub const NOTE: &str = "; note: ";
/// The types whose text every server reads. Others get the form of RFC 3597.
const WELL_KNOWN: &str = "A AAAA AFSDB CAA CDNSKEY CDS CERT CNAME DHCID DNAME DNSKEY DS EUI48 EUI64 \
                          HINFO HTTPS KX LOC MX NAPTR NS NSEC NSEC3 NSEC3PARAM OPENPGPKEY PTR RP \
                          RRSIG SMIMEA SOA SPF SRV SSHFP SVCB TLSA TXT URI";
const WELL_KNOWN_PARAMETERS: [&str; 7] =
    ["mandatory", "alpn", "no-default-alpn", "port", "ipv4hint", "ech", "ipv6hint"];

/// One record a line, with absolute names, the SOA first.
pub fn export(snapshot: &Snapshot, zone: &Zone) -> String {
    let (mut file, apex) = (File(String::new()), zone.apex());
    zone.soa().into_iter().for_each(|soa| file.set(apex, soa));
    file.note_what_is_left_out(zone);
    let mut names = Vec::from_iter(zone.iter().map(|(name, _)| Name::from_wire(name)));
    names.sort_unstable();
    let own_keys = zone.keys().map(|keys| keys.apex_sets());
    let mut redirected = None::<&Name>;
    for name in &names {
        // They are not served, and Knot refuses them.
        if redirected.is_some_and(|top| name.is_within(top)) {
            continue;
        }
        for set in zone.transferred(name.wire()) {
            let is_signers = own_keys.as_ref().is_some_and(|own| {
                set.rtype().is_made_by_signer()
                    || name == apex && own.iter().any(|(rtype, _)| *rtype == set.rtype())
            });
            if !is_signers {
                file.set(name, set);
            }
            redirected = (set.rtype() == RecordType::DNAME).then_some(name).or(redirected);
        }
        if let Some(alias) = zone.node(name.wire()).and_then(|it| it.get(RecordType::ALIAS)) {
            let target = name::Text(alias.first());
            file.note(format_args!(
                "{name} is an ALIAS of {target}, and has its present addresses"
            ));
        }
    }
    file.complete_name_servers(snapshot, zone);
    file.0
}

struct File(String);

impl File {
    fn note(&mut self, text: std::fmt::Arguments<'_>) {
        _ = writeln!(self.0, "{NOTE}{text}");
    }

    fn note_what_is_left_out(&mut self, zone: &Zone) {
        if zone.keys().is_some() {
            self.note(format_args!("the zone is signed; its keys and signatures are left out"));
        }
        if zone.settings().synthesis.is_some() || !zone.settings().reverse.is_empty() {
            self.note(format_args!("names that spell an address are left out"));
        }
    }

    fn set(&mut self, name: &Name, set: Set<'_>) {
        set.values().for_each(|value| self.record(name, set.ttl_of(value), set.rtype(), value));
    }

    fn record(&mut self, name: &Name, ttl: u32, rtype: RecordType, value: &[u8]) {
        let (mnemonic, text) = (rtype.to_string(), rdata::to_text(rtype, value));
        _ = if WELL_KNOWN.split(' ').any(|it| it == mnemonic) && is_portable(rtype, &text) {
            writeln!(self.0, "{name}\t{ttl}\tIN\t{mnemonic}\t{text}")
        } else {
            let (number, length, hex) = (rtype.0, value.len(), HEXLOWER.encode(value));
            writeln!(self.0, "{name}\t{ttl}\tIN\tTYPE{number}\t\\# {length} {hex}")
        };
    }

    /// BIND loads no zone without NS records, or with a server inside it that has no address.
    fn complete_name_servers(&mut self, snapshot: &Snapshot, zone: &Zone) {
        let (apex, ttl) = (zone.apex(), zone.soa().map_or(0, Set::ttl));
        let has = |name: &Name, rtype| zone.transferred(name.wire()).any(|it| it.rtype() == rtype);
        let servers = zone.transferred(apex.wire()).filter(|set| set.rtype() == RecordType::NS);
        let mut servers = Vec::from_iter(servers.flat_map(Set::values).map(Name::from_wire));
        let primary = zone.soa().and_then(|soa| name::split_off(soa.first()));
        if let Some((primary, _)) = primary.filter(|_| servers.is_empty()) {
            self.note(format_args!("the zone has no NS record, so its SOA's server is added"));
            self.record(apex, ttl, RecordType::NS, primary);
            servers.push(Name::from_wire(primary));
        }
        for server in servers.iter().filter(|it| it.is_within(apex)) {
            if has(server, RecordType::A) || has(server, RecordType::AAAA) {
                continue;
            }
            let address = match snapshot.lookup(server.wire(), RecordType::ANY).map(|it| it.found) {
                Some(Found::Address(address, _)) => address,
                _ if has(server, RecordType::CNAME) => {
                    self.note(format_args!(
                        "the name server {server} is a CNAME, which BIND refuses"
                    ));
                    continue;
                }
                _ if snapshot.has_address(server.wire()) => continue,
                Some(Found::NoData | Found::NoName | Found::Records(_) | Found::Unresolved) => {
                    self.note(format_args!(
                        "the name server {server} has no address; set the one below"
                    ));
                    IpAddr::from([127, 0, 0, 1])
                }
                _ => continue,
            };
            match address {
                IpAddr::V4(v4) => self.record(server, ttl, RecordType::A, &v4.octets()),
                IpAddr::V6(v6) => self.record(server, ttl, RecordType::AAAA, &v6.octets()),
            }
        }
    }
}

/// Knot takes few characters in a name, and older servers lack the later service parameters.
fn is_portable(rtype: RecordType, text: &str) -> bool {
    let is_plain =
        |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || r" .-_*/\".contains(c));
    match rtype {
        RecordType::SVCB | RecordType::HTTPS => {
            let mut keys = text.split(' ').skip(2).filter_map(|word| word.split('=').next());
            text.split(' ').take(2).all(is_plain)
                && keys.all(|key| WELL_KNOWN_PARAMETERS.contains(&key))
        }
        RecordType::NAPTR => text.rsplit(' ').take(1).all(is_plain),
        _ => rtype.names_in_data().is_none() || is_plain(text),
    }
}
