//! Domain names, held in uncompressed wire form.
//!
//! Text is parsed once, at the edge. The core passes either a [`Name`] or, where it must not
//! allocate, the same bytes as a slice, on which the free functions here work.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt::{self, Display, Write};
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

/// The longest name on the wire (RFC 1035 section 2.3.4).
pub const MAX_NAME: usize = 255;
/// The longest label.
pub const MAX_LABEL: usize = 63;
/// The first label of a wildcard.
pub const ASTERISK: &[u8] = b"\x01*";

/// An absolute, lower-case domain name. Sorts so that a name's descendants directly follow it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name(Arc<[u8]>);

/// Why text is not a domain name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    /// Nothing, or two dots in a row.
    #[error("it has an empty label")]
    EmptyLabel,
    /// A label of 64 bytes or more.
    #[error("a label is longer than 63 bytes")]
    LongLabel,
    /// More than 255 bytes on the wire.
    #[error("it is longer than 253 characters")]
    TooLong,
    /// A broken backslash escape.
    #[error("a backslash must be followed by one character, or by three digits up to 255")]
    BadEscape,
    /// Something that host names do not hold.
    #[error("it holds {0:?}; use letters, digits, '-' and '_', and the xn-- form of other letters")]
    BadCharacter(char),
}

impl Name {
    /// Reads a name that a caller has given, and repeats it in the error.
    pub(crate) fn from_input(text: &str) -> Result<Self, crate::invalid::Invalid> {
        let invalid = |why| invalid!("{text:?} is not a domain name: {why}");
        text.parse().map_err(|why| invalid(why).of(crate::invalid::ErrorKind::Name))
    }

    /// The root name.
    pub fn root() -> Self {
        Self::from_wire(&[0])
    }

    /// Copies a valid, uncompressed name, lowering its case.
    pub fn from_wire(wire: &[u8]) -> Self {
        // Length bytes are at most 63, so they are never taken for capitals.
        Self(wire.iter().map(u8::to_ascii_lowercase).collect())
    }

    /// The name's bytes.
    pub fn wire(&self) -> &[u8] {
        &self.0
    }

    /// The name less its first label; the root has none.
    pub fn parent(&self) -> Option<Self> {
        parent(&self.0).map(Self::from_wire)
    }

    /// `label.self`.
    pub fn child(&self, label: &str) -> Result<Self, NameError> {
        let mut wire = Vec::new();
        parse_into(label.as_bytes(), &self.0, &mut wire)?;
        Ok(Self::from_wire(&wire))
    }

    /// Whether this is `ancestor` or lies below it.
    pub fn is_within(&self, ancestor: &Self) -> bool {
        is_within(&self.0, &ancestor.0)
    }

    /// Whether the first label is `*`.
    pub fn is_wildcard(&self) -> bool {
        self.0.starts_with(ASTERISK)
    }

    /// The text form without the final dot, as people write host names.
    pub fn host(&self) -> String {
        let mut text = self.to_string();
        if text.len() > 1 {
            text.pop();
        }
        text
    }
}

/// Reads a name as people type it: the final dot is optional, and characters that no host name
/// holds need a backslash, so that a pasted URL or a stray space is an error.
impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            if c == '\\' {
                chars.next();
            } else if c != '.' && !is_plain(c) {
                return Err(NameError::BadCharacter(c));
            }
        }
        let mut wire = Vec::with_capacity(text.len().min(MAX_NAME) + 2);
        parse_into(text.as_bytes(), &[0], &mut wire)?;
        Ok(Self::from_wire(&wire))
    }
}

fn is_plain(c: char) -> bool {
    matches!(c, 'a'..='z' | '0'..='9' | 'A'..='Z' | '-' | '_' | '*' | '/')
}

/// Printable ASCII that [`FromStr`] reads back, whatever the name holds.
impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show(&self.0, |c| !is_plain(c), f)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Text(&self.0).fmt(f)
    }
}

impl Borrow<[u8]> for Name {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

/// Canonical order (RFC 4034 section 6.1). It differs from the order of the borrowed bytes, so
/// look into ordered maps with a `Name`, never with a slice.
impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        // Most neighbours in a large zone are siblings.
        if parent(&self.0) == parent(&other.0) {
            return first_label(&self.0).cmp(first_label(&other.0));
        }
        let (mine, theirs) = (Suffixes::of(&self.0), Suffixes::of(&other.0));
        mine.shortest_first().map(first_label).cmp(theirs.shortest_first().map(first_label))
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Name {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(|why| {
            serde::de::Error::custom(format!("{text:?} is not a domain name: {why}"))
        })
    }
}

/// The name of an address's PTR record.
pub fn reverse_name(address: IpAddr) -> Name {
    let labels: String = match address {
        IpAddr::V4(v4) => v4.octets().iter().rev().map(|byte| format!("{byte}.")).collect(),
        IpAddr::V6(v6) => {
            v6.octets().iter().rev().map(|it| format!("{:x}.{:x}.", it & 15, it >> 4)).collect()
        }
    };
    let zone = if address.is_ipv4() { "in-addr.arpa" } else { "ip6.arpa" };
    (labels + zone).parse().expect("digits and dots make a name")
}

/// Appends the wire form of a master-file name to `out`, keeping its case. Without a final dot
/// it is relative to `origin`.
pub fn parse_into(text: &[u8], origin: &[u8], out: &mut Vec<u8>) -> Result<(), NameError> {
    let start = out.len();
    if text == b"." {
        out.push(0);
        return Ok(());
    }
    let mut length_at = start;
    out.push(0);
    let mut rest = text;
    while let Some((&first, tail)) = rest.split_first() {
        rest = tail;
        if first == b'.' {
            if out[length_at] == 0 {
                return Err(NameError::EmptyLabel);
            }
            length_at = out.len();
            out.push(0);
            continue;
        }
        let byte = if first == b'\\' { unescape(&mut rest)? } else { first };
        if usize::from(out[length_at]) == MAX_LABEL {
            return Err(NameError::LongLabel);
        }
        out[length_at] += 1;
        out.push(byte);
    }
    if text.is_empty() {
        return Err(NameError::EmptyLabel);
    }
    if out[length_at] != 0 {
        out.extend_from_slice(origin);
    }
    if out.len() - start > MAX_NAME {
        return Err(NameError::TooLong);
    }
    Ok(())
}

/// Consumes what follows a backslash, `X` or `DDD` (RFC 1035 section 5.1).
pub fn unescape(rest: &mut &[u8]) -> Result<u8, NameError> {
    let (byte, tail) = match *rest {
        [a @ b'0'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', tail @ ..] => {
            let value = [a, b, c].iter().fold(0u16, |sum, &d| sum * 10 + u16::from(d - b'0'));
            (u8::try_from(value).map_err(|_| NameError::BadEscape)?, tail)
        }
        [] | [b'0'..=b'9', ..] => return Err(NameError::BadEscape),
        [byte, tail @ ..] => (*byte, tail),
    };
    *rest = tail;
    Ok(byte)
}

/// Shows a wire name in master-file form. The result is printable ASCII whatever the name holds.
pub struct Text<'a>(pub &'a [u8]);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show(self.0, |c| ".\\\"();@$".contains(c), f)
    }
}

fn show(name: &[u8], is_special: fn(char) -> bool, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if name.len() <= 1 {
        return f.write_char('.');
    }
    for label in labels(name) {
        for &byte in label {
            match char::from(byte) {
                c if !c.is_ascii_graphic() => write!(f, "\\{byte:03}")?,
                c if is_special(c) => write!(f, "\\{c}")?,
                c => f.write_char(c)?,
            }
        }
        f.write_char('.')?;
    }
    Ok(())
}

/// The name less its first label.
#[inline]
pub fn parent(name: &[u8]) -> Option<&[u8]> {
    match name.first() {
        None | Some(0) => None,
        Some(&length) => name.get(1 + usize::from(length)..),
    }
}

/// The name, its parent, and so on up to the root.
#[inline]
pub fn lineage(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(name), |name| parent(name))
}

/// The first label, without its length.
#[inline]
pub fn first_label(name: &[u8]) -> &[u8] {
    name.split_first().and_then(|(&length, rest)| rest.get(..length.into())).unwrap_or_default()
}

/// The labels from the left, without the root.
pub fn labels(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    lineage(name).map(first_label).take_while(|label| !label.is_empty())
}

/// Whether `name` is `ancestor` or lies below it. Both must be lower case.
pub fn is_within(name: &[u8], ancestor: &[u8]) -> bool {
    lineage(name).find(|suffix| suffix.len() <= ancestor.len()) == Some(ancestor)
}

/// The name that a DNAME at `owner` turns `name` into, unless that is too long (RFC 6672).
pub fn redirected(name: &[u8], owner: &[u8], target: &[u8]) -> Option<NameBuf> {
    let mut result = NameBuf::new();
    result.push(&name[..name.len() - owner.len()])?;
    result.push(target)?;
    Some(result)
}

/// Splits a valid, uncompressed name off the front of `bytes`.
#[inline]
pub fn split_off(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut at = 0;
    while at < MAX_NAME {
        match usize::from(*bytes.get(at)?) {
            0 => return Some(bytes.split_at(at + 1)),
            length @ ..=MAX_LABEL => at += 1 + length,
            _ => return None,
        }
    }
    None
}

/// A name's suffixes, indexed so that they can be walked from the root down.
pub struct Suffixes<'a> {
    name: &'a [u8],
    starts: [u8; MAX_NAME.div_ceil(2)],
    count: usize,
}

impl<'a> Suffixes<'a> {
    /// Indexes a valid name.
    pub fn of(name: &'a [u8]) -> Self {
        let mut this = Self { name, starts: [0; _], count: 0 };
        for (start, suffix) in this.starts.iter_mut().zip(lineage(name)) {
            *start = (name.len() - suffix.len()) as u8;
            this.count += 1;
        }
        this
    }

    /// The root first, the whole name last.
    pub fn shortest_first(&self) -> impl Iterator<Item = &'a [u8]> {
        let name = self.name;
        self.starts[..self.count].iter().rev().map(move |&start| &name[start.into()..])
    }
}

const BLOCK: usize = 16;

/// A name under construction, on the stack.
#[derive(Clone)]
pub struct NameBuf {
    bytes: [u8; MAX_NAME.next_multiple_of(BLOCK)],
    len: u8,
}

impl NameBuf {
    /// An empty buffer.
    pub const fn new() -> Self {
        Self { bytes: [0; _], len: 0 }
    }

    /// A lower-case copy of `wire`, unless that is too long for a name.
    pub fn lowered(wire: &[u8]) -> Option<Self> {
        let mut name = Self::new();
        name.push(wire).map(|()| name)
    }

    /// Appends wire bytes in lower case, unless the name would grow too long.
    #[inline]
    pub fn push(&mut self, wire: &[u8]) -> Option<()> {
        let start = usize::from(self.len);
        self.len = u8::try_from(start + wire.len()).ok()?;
        self.bytes[start..self.len.into()].copy_from_slice(wire);
        // Whole blocks become a few vector instructions; a name is too short for a loop to.
        let blocks = self.bytes.as_chunks_mut::<BLOCK>().0.iter_mut();
        blocks
            .take(usize::from(self.len).div_ceil(BLOCK))
            .for_each(|block| block.make_ascii_lowercase());
        Some(())
    }

    /// The bytes so far.
    pub fn wire(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

impl Default for NameBuf {
    fn default() -> Self {
        Self::new()
    }
}

/// The zones that lie in no other, sorted. Only names that are safe in a resolver's config and in
/// a command count, and not the root.
#[cfg(any(feature = "cli", feature = "kubernetes"))]
pub fn outermost_plain(zones: &[Name]) -> Vec<Name> {
    let is_plain = |zone: &&Name| {
        let mut bytes = labels(zone.wire()).flatten().peekable();
        bytes.peek().is_some() && bytes.all(|b| b.is_ascii_alphanumeric() || b"-_".contains(b))
    };
    let mut zones = Vec::from_iter(zones.iter().filter(is_plain).cloned());
    // In canonical order, a zone's descendants follow it.
    zones.sort();
    zones.dedup_by(|zone, outer| zone.is_within(outer));
    zones
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> Name {
        text.parse().unwrap()
    }

    #[test]
    fn text_round_trips_in_lower_case() {
        for (text, shown) in [
            ("App.Test", "app.test."),
            (".", "."),
            (r"a\.b.test.", r"a\.b.test."),
            (r"\065\032\000.test", r"a\032\000.test."),
        ] {
            assert_eq!(name(text).to_string(), shown);
            assert_eq!(name(shown), name(text));
        }
    }

    #[test]
    fn whatever_is_shown_reads_back() {
        for byte in 0..=u8::MAX {
            let odd = Name::from_wire(&[2, byte, b'7', 0]);
            assert_eq!(name(&odd.to_string()), odd);
        }
    }

    #[test]
    fn bad_text_says_why() {
        let longest = format!("{}{}", "a.".repeat(126), "b");
        assert_eq!(name(&longest).wire().len(), MAX_NAME);
        for (text, why) in [
            ("", NameError::EmptyLabel),
            ("a..b", NameError::EmptyLabel),
            (".a", NameError::EmptyLabel),
            (&"a".repeat(64), NameError::LongLabel),
            (&format!("{longest}b"), NameError::TooLong),
            (r"\256", NameError::BadEscape),
            (r"a\1", NameError::BadEscape),
            ("http://a", NameError::BadCharacter(':')),
            ("bücher.test", NameError::BadCharacter('ü')),
        ] {
            assert_eq!(text.parse::<Name>(), Err(why), "{text}");
        }
    }

    #[test]
    fn descendants_follow_their_ancestor() {
        let sorted = [".", "b", "a.b", "z.a.b", "aa.b", "ba"].map(name);
        assert!(sorted.is_sorted());
    }

    #[test]
    fn containment_respects_label_boundaries() {
        assert!(name("a.test").is_within(&name("test")));
        assert!(!name(r"a\004test").is_within(&name("test")));
    }
}
