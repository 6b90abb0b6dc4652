//! NSEC and NSEC3 records (RFC 4034 section 4, RFC 5155).

use data_encoding::BASE32_DNSSEC;
use sha1::{Digest, Sha1};

use crate::dns::name::{self, MAX_LABEL, MAX_NAME, NameBuf};

/// The hash of a name.
pub type Hash = [u8; 20];
/// The length of a hash as a label.
const HASH_LABEL: usize = 32;

/// How a zone's names are hashed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Nsec3 {
    /// How often the hash is hashed again.
    pub iterations: u16,
    salt: Vec<u8>,
}

impl Nsec3 {
    /// Reads the start of NSEC3PARAM or NSEC3 data, unless its algorithm is unknown.
    pub fn read(value: &[u8]) -> Option<Self> {
        let (&[1, _flags, high, low, length], rest) = value.split_first_chunk()? else {
            return None;
        };
        let salt = rest.get(..length.into())?.to_vec();
        Some(Self { iterations: u16::from_be_bytes([high, low]), salt })
    }

    /// Whether the zone's name leaves room for a hash before it.
    pub fn fits(apex: &[u8]) -> bool {
        1 + HASH_LABEL + apex.len() <= MAX_NAME
    }

    /// The data of the NSEC3PARAM record. No zone that is signed here opts out.
    pub fn parameters(&self) -> Vec<u8> {
        let [high, low] = self.iterations.to_be_bytes();
        [&[1, 0, high, low, self.salt.len() as u8], &self.salt[..]].concat()
    }

    /// The data of an NSEC3 record, up to its types.
    pub fn data(&self, next: &Hash) -> Vec<u8> {
        [&self.parameters()[..], &[next.len() as u8], next].concat()
    }

    /// The hash of a lower-case name.
    pub fn hash(&self, name: &[u8]) -> Hash {
        let once = |data: &[u8]| Sha1::new().chain_update(data).chain_update(&self.salt).finalize();
        (0..self.iterations).fold(once(name), |hash, _| once(&hash)).into()
    }

    /// The name of the NSEC3 record for a hash, in a zone that [`Self::fits`].
    pub fn owner(hash: &Hash, apex: &[u8]) -> NameBuf {
        let (mut label, mut owner) = ([HASH_LABEL as u8; 1 + HASH_LABEL], NameBuf::new());
        BASE32_DNSSEC.encode_mut(hash, &mut label[1..]);
        owner.push(&label);
        owner.push(apex);
        owner
    }
}

/// The hash that directly follows.
pub fn next_hash(mut hash: Hash) -> Hash {
    for byte in hash.iter_mut().rev() {
        *byte = byte.wrapping_add(1);
        if *byte != 0 {
            break;
        }
    }
    hash
}

/// The hash that directly precedes.
pub fn previous_hash(hash: Hash) -> Hash {
    next_hash(hash.map(|byte| !byte)).map(|byte| !byte)
}

/// The sibling that directly precedes in canonical order (RFC 4470 section 4). The label `\000`
/// has none.
pub fn previous_sibling(name: &[u8]) -> Option<Vec<u8>> {
    let (mut label, parent) = (name::first_label(name).to_vec(), name::parent(name)?);
    if let Some(lower) = label.pop()?.checked_sub(1) {
        // Capitals sort as small letters.
        label.push(if lower == b'Z' { b'A' - 1 } else { lower });
        label.resize(MAX_LABEL.min(MAX_NAME - 1 - parent.len()), u8::MAX);
    }
    (!label.is_empty()).then(|| [&[label.len() as u8], &label[..], parent].concat())
}

/// The name that directly follows in canonical order (RFC 4471 section 3.1.2).
pub fn next_name(name: &[u8], apex: &[u8]) -> Vec<u8> {
    if name.len() + 2 <= MAX_NAME { [b"\x01\0", name].concat() } else { next_outside(name, apex) }
}

/// The first name after `name` and all below it, or the apex if the zone has no room for one.
pub fn next_outside(name: &[u8], apex: &[u8]) -> Vec<u8> {
    for name in name::lineage(name).take_while(|name| name.len() > apex.len()) {
        let mut label = name::first_label(name).to_vec();
        let parent = &name[1 + label.len()..];
        if label.len() < MAX_LABEL && name.len() < MAX_NAME {
            label.push(0);
        } else if let Some(last) = label.iter().rposition(|&byte| byte != u8::MAX) {
            label.truncate(last + 1);
            // Capitals sort as small letters.
            label[last] = if label[last] == b'A' - 1 { b'Z' + 1 } else { label[last] + 1 };
        } else {
            continue;
        }
        return [&[label.len() as u8], &label[..], parent].concat();
    }
    apex.to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dns::name::Name;

    #[test]
    fn the_next_name_stays_within_the_limits() {
        let wire = |text: &str| text.parse::<Name>().unwrap().wire().to_vec();
        let long = |first: &str| format!("{first}.{}z", "x.".repeat(123));
        for (name, next) in [
            ("a.z".into(), r"\000.a.z".into()),
            (long("abc"), format!(r"\000.{}", long("abc"))),
            (long("abcd"), long(r"abcd\000")),
            (long("abcde"), long("abcdf")),
            (long(r"abc\064\255"), long(r"abc\091")),
            (long(&r"\255".repeat(5)), format!(r"x\000.{}z", "x.".repeat(122))),
        ] {
            assert_eq!(next_name(&wire(&name), &wire("z")), wire(&next), "{name}");
        }
        let last = format!("{}.z", r"\255".repeat(MAX_LABEL));
        assert_eq!(next_outside(&wire(&last), &wire("z")), wire("z"));
        assert_eq!(next_hash([u8::MAX; 20]), [0; 20]);
    }
}
