//! From wire form to text. Data is valid exactly if it can be shown.

use std::fmt::{Display, Write};
use std::net::{Ipv4Addr, Ipv6Addr};

use data_encoding::{BASE32_DNSSEC, BASE64, HEXLOWER};

use super::layout::{Field, Layout};
use super::scalar::{show_quoted, show_time};
use super::{lists, location, read, service};
use crate::name;
use crate::record_type::RecordType;

/// The text form, or what is wrong with the data.
pub(super) fn show(layout: Layout, value: &[u8]) -> Result<String, String> {
    let (mut rest, mut out) = (Bytes(value), String::new());
    for &(label, kind) in layout {
        field(kind, value, &mut rest, &mut out)
            .ok_or_else(|| format!("its {label} field is cut short or malformed"))?;
        out.push(' ');
    }
    if !rest.0.is_empty() {
        return Err(format!("{} bytes follow its end", rest.0.len()));
    }
    out.truncate(out.trim_end().len());
    Ok(out)
}

/// The data that is yet to be read.
pub(super) struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// Bytes behind a one-byte length.
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        let length = self.u8()?;
        self.take(length.into())
    }

    fn all(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }
}

pub(super) fn put(out: &mut String, text: impl Display) {
    _ = write!(out, "{text}");
}

pub(super) fn filled(bytes: &[u8]) -> Option<&[u8]> {
    (!bytes.is_empty()).then_some(bytes)
}

fn field(kind: Field, value: &[u8], rest: &mut Bytes, out: &mut String) -> Option<()> {
    match kind {
        Field::U8 | Field::Algorithm | Field::DigestType => put(out, rest.u8()?),
        Field::U16 | Field::CertType => put(out, rest.u16()?),
        Field::U32 | Field::Period => put(out, rest.u32()?),
        Field::Time => show_time(rest.u32()?, out),
        Field::Type => put(out, RecordType(rest.u16()?)),
        Field::Ipv4 => put(out, Ipv4Addr::from(rest.array::<4>()?)),
        Field::Ipv6 => put(out, Ipv6Addr::from(rest.array::<16>()?)),
        Field::Eui(length) => {
            let pairs: Vec<_> = rest.take(length)?.iter().map(|b| format!("{b:02x}")).collect();
            put(out, pairs.join("-"));
        }
        Field::Name => {
            let (name, tail) = name::split_off(rest.0)?;
            rest.0 = tail;
            put(out, name::Text(name));
        }
        Field::Text => show_quoted(rest.counted()?, out),
        Field::Tag => put(out, rest.counted().filter(|tag| read::is_tag(tag))?.escape_ascii()),
        Field::Salt => match rest.counted()? {
            [] => out.push('-'),
            salt => HEXLOWER.encode_append(salt, out),
        },
        Field::Hash => BASE32_DNSSEC.encode_append(filled(rest.counted()?)?, out),
        Field::Gateway => match Field::gateway(value).ok()? {
            Some(kind) => field(kind, value, rest, out)?,
            None => out.push('.'),
        },
        Field::Texts => {
            show_quoted(rest.counted()?, out);
            while !rest.0.is_empty() {
                out.push(' ');
                show_quoted(rest.counted()?, out);
            }
        }
        Field::LongText => show_quoted(rest.all(), out),
        Field::Hex => HEXLOWER.encode_append(filled(rest.all())?, out),
        Field::Base64 => BASE64.encode_append(filled(rest.all())?, out),
        Field::OptionalBase64 => BASE64.encode_append(rest.all(), out),
        Field::Types => lists::show_types(rest, out)?,
        Field::Prefixes => lists::show_prefixes(rest, out)?,
        Field::Location => location::show(rest, out)?,
        Field::Parameters => service::show(rest.all(), out).ok()?,
    }
    Some(())
}
