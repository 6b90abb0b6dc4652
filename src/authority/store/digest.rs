//! A hash of records. It is stored, so it must be the same in every release and on every machine.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use super::node::{Node, Set};
use crate::dns::rdata::soa;
use crate::dns::record_type::RecordType;

/// A name's share in its zone's digest, which is the sum of them.
pub(super) fn digest(name: &[u8], node: Node<'_>) -> u64 {
    let of_set = |set: Set<'_>| {
        // An upstream's TTL runs down, so no two replicas have the same.
        let ttl = if set.is_flattened() { 0 } else { set.ttl() };
        let mut hasher = SipHasher13::new();
        hasher.write(name);
        hasher.write(&set.rtype().0.to_be_bytes());
        hasher.write(&ttl.to_be_bytes());
        match set.rtype() {
            RecordType::SOA => hasher.write(&soa::with_serial(set.first(), 0)),
            _ => hasher.write(set.data()),
        }
        hasher.finish()
    };
    node.sets().map(of_set).fold(0, u64::wrapping_add)
}
