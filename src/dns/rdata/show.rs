//! From wire form to text. Data is valid exactly if it can be shown.

use std::net::{Ipv4Addr, Ipv6Addr};

use data_encoding::{BASE32_DNSSEC, BASE64, HEXLOWER};

use super::bytes::{Bytes, filled, put};
use super::layout::{Field, Layout, SCHEMES};
use super::scalar::{is_tag, show_quoted, show_time};
use super::{historic, lists, location, parameters};
use crate::dns::name;
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;

/// The text form, or what is wrong with the data.
pub(super) fn show(layout: Layout, value: &[u8]) -> Result<String, Invalid> {
    let (mut rest, mut out) = (Bytes(value), String::new());
    for &(label, kind) in layout {
        field(kind, value, &mut rest, &mut out)
            .ok_or_else(|| format!("its {label} field is cut short or malformed"))?;
        out.push(' ');
    }
    if !rest.0.is_empty() {
        return Err(invalid!("{} bytes follow its end", rest.0.len()));
    }
    out.truncate(out.trim_end().len());
    Ok(out)
}

fn field(kind: Field, value: &[u8], rest: &mut Bytes, out: &mut String) -> Option<()> {
    match kind {
        Field::U8 | Field::NamedU8(_) => put(out, rest.u8()?),
        Field::U16 | Field::NamedU16(_) | Field::KeyFlags => put(out, rest.u16()?),
        Field::Scheme => {
            let scheme = rest.u8()?;
            let named = SCHEMES.iter().find(|(_, number)| *number == u16::from(scheme));
            put(out, named.map_or_else(|| scheme.to_string(), |(word, _)| (*word).into()));
        }
        Field::NodeNumber => put(out, u64::from_be_bytes(rest.array()?)),
        Field::Locator => {
            let [a, b, c, d] = [rest.u16()?, rest.u16()?, rest.u16()?, rest.u16()?];
            put(out, format_args!("{a:04x}:{b:04x}:{c:04x}:{d:04x}"));
        }
        Field::U32 | Field::Period => put(out, rest.u32()?),
        Field::Time => show_time(rest.u32()?, out),
        Field::Type => put(out, RecordType(rest.u16()?)),
        Field::Ipv4 => put(out, Ipv4Addr::from(rest.array::<4>()?)),
        Field::Ipv6 => put(out, Ipv6Addr::from(rest.array::<16>()?)),
        Field::Eui(length) => {
            let pairs: Vec<_> = rest.take(length)?.iter().map(|b| format!("{b:02x}")).collect();
            put(out, pairs.join("-"));
        }
        Field::Name => put(out, name::Text(rest.name()?)),
        Field::Text => show_quoted(rest.counted()?, out),
        Field::Tag => put(out, rest.counted().filter(|tag| is_tag(tag))?.escape_ascii()),
        Field::Salt => match rest.counted()? {
            [] => out.push('-'),
            salt => HEXLOWER.encode_append(salt, out),
        },
        Field::Hash => BASE32_DNSSEC.encode_append(filled(rest.counted()?)?, out),
        Field::Choice(choose) => field(choose.field(value).ok()?, value, rest, out)?,
        Field::Dot => out.push('.'),
        Field::Absent => _ = out.pop(),
        Field::RelayType => {
            rest.u8().map(|it| put(out, format_args!("{} {}", it >> 7, it & 0x7f)))?
        }
        Field::HostIdentity => {
            let (tag_length, algorithm, key_length) = (rest.u8()?, rest.u8()?, rest.u16()?);
            let tag = HEXLOWER.encode(filled(rest.take(tag_length.into())?)?);
            let key = BASE64.encode(filled(rest.take(key_length.into())?)?);
            put(out, format_args!("{algorithm} {tag} {key}"));
        }
        Field::AddressSuffix(prefix) => historic::show_address_suffix(prefix, rest, out)?,
        Field::OptionalText if rest.0.is_empty() => {}
        Field::OptionalText => show_quoted(rest.counted()?, out),
        Field::Names => {
            while !rest.0.is_empty() {
                put(out, format_args!("{} ", name::Text(rest.name()?)));
            }
        }
        Field::Base64OrDash if rest.0.is_empty() => out.push('-'),
        Field::Texts => {
            show_quoted(rest.counted()?, out);
            while !rest.0.is_empty() {
                out.push(' ');
                show_quoted(rest.counted()?, out);
            }
        }
        Field::LongText => show_quoted(rest.all(), out),
        Field::Hex => HEXLOWER.encode_append(filled(rest.all())?, out),
        Field::Base64 | Field::Base64OrDash => BASE64.encode_append(filled(rest.all())?, out),
        Field::OptionalBase64 => BASE64.encode_append(rest.all(), out),
        Field::Types => lists::show_types(rest, out)?,
        Field::Prefixes => lists::show_prefixes(rest, out)?,
        Field::Location => location::show(rest, out)?,
        Field::Parameters(keys) => parameters::show(keys, rest.all(), out).ok()?,
        Field::LowTypes => historic::show_low_types(rest.all(), out)?,
        Field::Ports => historic::show_ports(rest.all(), out)?,
        Field::Nsap => put(out, format_args!("0x{}", HEXLOWER.encode(filled(rest.all())?))),
        Field::AtmAddress => historic::show_atm_address(rest.all(), out)?,
    }
    Some(())
}
