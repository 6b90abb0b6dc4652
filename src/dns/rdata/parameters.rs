//! The key=value parameters of SVCB and HTTPS (RFC 9460), which DELEG has too with other keys.

use std::net::{Ipv4Addr, Ipv6Addr};

use data_encoding::BASE64;

use super::bytes::{Bytes, filled, put};
use super::lexer::Token;
use super::scalar::{decimal, from_ascii, show_quoted, unescape_into};
use crate::dns::name;
use crate::invalid::Invalid;

/// What a key's value is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Value {
    OtherKeys,
    Protocols,
    Nothing,
    Port,
    Ipv4s,
    Ipv6s,
    Base64,
    DohPath,
    Names,
    Bytes,
}

/// The keys that have names, by number.
pub type Keys = &'static [(&'static str, Value)];

pub const SERVICE: Keys = &[
    ("mandatory", Value::OtherKeys),
    ("alpn", Value::Protocols),
    ("no-default-alpn", Value::Nothing),
    ("port", Value::Port),
    ("ipv4hint", Value::Ipv4s),
    ("ech", Value::Base64),
    ("ipv6hint", Value::Ipv6s),
    ("dohpath", Value::DohPath),
    ("ohttp", Value::Nothing),
];
pub const DELEGATION: Keys = &[
    ("mandatory", Value::OtherKeys),
    ("server-ipv4", Value::Ipv4s),
    ("server-ipv6", Value::Ipv6s),
    ("server-name", Value::Names),
    ("include-delegparam", Value::Names),
];

fn named_key(keys: Keys, text: &[u8]) -> Option<u16> {
    let is_key = |(name, _): &(&str, _)| name.as_bytes().eq_ignore_ascii_case(text);
    keys.iter().position(is_key).map(|key| key as u16)
}

fn any_key(keys: Keys, text: &[u8]) -> Option<u16> {
    named_key(keys, text).or_else(|| decimal(text.strip_prefix(b"key")?)?.try_into().ok())
}

fn key_name(keys: Keys, key: u16) -> String {
    keys.get(usize::from(key)).map_or_else(|| format!("key{key}"), |(name, _)| (*name).into())
}

fn value_of(keys: Keys, key: u16) -> Value {
    keys.get(usize::from(key)).map_or(Value::Bytes, |&(_, value)| value)
}

fn bad_value(keys: Keys, key: u16) -> String {
    let wanted = match value_of(keys, key) {
        Value::OtherKeys => "a list of other keys",
        Value::Protocols => "a list such as h2,h3",
        Value::Nothing => "no value",
        Value::Port => "a number from 0 to 65535",
        Value::Ipv4s => "a list of IPv4 addresses",
        Value::Ipv6s => "a list of IPv6 addresses",
        Value::Base64 => "base 64",
        Value::DohPath => "a path such as /dns-query{?dns}",
        Value::Names => "a list of names",
        Value::Bytes => "at most 65535 bytes",
    };
    format!("must give {} {wanted}", key_name(keys, key))
}

pub(super) fn read(
    keys: Keys,
    mut tokens: &[Token],
    origin: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Invalid> {
    let mut parameters = Vec::new();
    while let Some(token) = tokens.split_off_first() {
        let mut halves = token.text.splitn(2, |&byte| byte == b'=');
        let (name, mut written) = (halves.next().unwrap_or_default(), halves.next());
        let key = any_key(keys, name).ok_or_else(|| {
            format!("must be like {}=VALUE or key65280=VALUE, not {token}", key_name(keys, 1))
        })?;
        if written == Some(b"") && tokens.first().is_some_and(|next| next.quoted && next.glued) {
            written = tokens.split_off_first().map(|quoted| quoted.text);
        }
        let mut value = Vec::new();
        unescape_into(written.unwrap_or_default(), &mut value)?;
        // The value of `keyN` is in wire form even where the key has a name.
        if named_key(keys, name).is_some() {
            value = read_value(keys, key, &value, origin).ok_or_else(|| bad_value(keys, key))?;
        }
        parameters.push((key, value));
    }
    parameters.sort();
    let start = out.len();
    for (key, value) in parameters {
        out.extend(key.to_be_bytes());
        out.extend(u16::try_from(value.len()).map_err(|_| bad_value(keys, key))?.to_be_bytes());
        out.extend(value);
    }
    show(keys, &out[start..], &mut String::new())
}

fn read_value(keys: Keys, key: u16, text: &[u8], origin: &[u8]) -> Option<Vec<u8>> {
    fn each<const N: usize>(
        text: &[u8],
        read: impl Fn(&[u8]) -> Option<[u8; N]>,
    ) -> Option<Vec<[u8; N]>> {
        text.split(|&byte| byte == b',').map(read).collect()
    }
    let mut value = Vec::new();
    match value_of(keys, key) {
        Value::OtherKeys => {
            let mut listed = each(text, |name| any_key(keys, name).map(u16::to_be_bytes))?;
            listed.sort_unstable();
            value = listed.concat();
        }
        Value::Protocols => {
            for protocol in split_list(text)? {
                value.push(protocol.len().try_into().ok()?);
                value.extend(protocol);
            }
        }
        Value::Names => {
            let mut names = split_list(text)?.into_iter();
            names.try_for_each(|it| name::parse_into(&it, origin, &mut value).ok())?;
        }
        Value::Port => value.extend(u16::try_from(decimal(text)?).ok()?.to_be_bytes()),
        Value::Ipv4s => {
            value = each(text, |ip| Some(from_ascii::<Ipv4Addr>(ip)?.octets()))?.concat()
        }
        Value::Ipv6s => {
            value = each(text, |ip| Some(from_ascii::<Ipv6Addr>(ip)?.octets()))?.concat()
        }
        Value::Base64 => value = BASE64.decode(text).ok()?,
        Value::Nothing | Value::DohPath | Value::Bytes => value.extend(text),
    }
    Some(value)
}

/// A list with a second level of escapes (RFC 9460 appendix A.1).
fn split_list(mut text: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut items = vec![Vec::new()];
    while let Some(&byte) = text.split_off_first() {
        match byte {
            b',' => items.push(Vec::new()),
            b'\\' => items.last_mut()?.push(*text.split_off_first()?),
            _ => items.last_mut()?.push(byte),
        }
    }
    Some(items)
}

pub(super) fn show(keys: Keys, value: &[u8], out: &mut String) -> Result<(), Invalid> {
    let (mut rest, mut seen, mut needed) = (Bytes(value), Vec::new(), Vec::new());
    while !rest.0.is_empty() {
        let (key, length) = rest.u16().zip(rest.u16()).ok_or("are cut short")?;
        let (name, value) = (key_name(keys, key), rest.take(length.into()).ok_or("are cut short")?);
        if seen.last() >= Some(&key) {
            return Err(invalid!("must hold {name} only once"));
        }
        seen.push(key);
        let text = show_value(keys, key, value).ok_or_else(|| bad_value(keys, key))?;
        let equals = if text.is_empty() { "" } else { "=" };
        put(out, format_args!("{name}{equals}{text} "));
        match name.as_str() {
            "mandatory" => {
                needed.extend(value.as_chunks().0.iter().map(|&k| u16::from_be_bytes(k)))
            }
            "no-default-alpn" => needed.extend(named_key(keys, b"alpn")),
            _ => {}
        }
    }
    match needed.into_iter().find(|key| seen.binary_search(key).is_err()) {
        Some(key) => Err(invalid!("lack {}, which another of them calls for", key_name(keys, key))),
        None => Ok(()),
    }
}

fn show_value(keys: Keys, key: u16, value: &[u8]) -> Option<String> {
    fn each<const N: usize>(value: &[u8], show: impl Fn([u8; N]) -> String) -> Option<String> {
        let (items, []) = filled(value)?.as_chunks() else { return None };
        Some(items.iter().copied().map(show).collect::<Vec<_>>().join(","))
    }
    match value_of(keys, key) {
        Value::OtherKeys => {
            let ascending = value.chunks(2).is_sorted_by(|a, b| a < b);
            each(value, |key| key_name(keys, u16::from_be_bytes(key)))
                .filter(|_| ascending && !value.starts_with(&[0, 0]))
        }
        Value::Protocols => show_list(value, |rest| Some(filled(rest.counted()?)?.into())),
        Value::Names => show_list(value, |rest| Some(name::Text(rest.name()?).to_string().into())),
        Value::Nothing => value.is_empty().then(String::new),
        Value::Port => Some(u16::from_be_bytes(value.try_into().ok()?).to_string()),
        Value::Ipv4s => each::<4>(value, |ip| Ipv4Addr::from(ip).to_string()),
        Value::Ipv6s => each::<16>(value, |ip| Ipv6Addr::from(ip).to_string()),
        Value::DohPath => is_doh_path(value).then(|| quoted(value)),
        _ if value.is_empty() => Some(String::new()),
        Value::Base64 => Some(format!("\"{}\"", BASE64.encode(value))),
        Value::Bytes => Some(quoted(value)),
    }
}

fn quoted(bytes: &[u8]) -> String {
    let mut text = String::new();
    show_quoted(bytes, &mut text);
    text
}

/// A relative URI template with the variable `dns` (RFC 9461 section 5).
fn is_doh_path(value: &[u8]) -> bool {
    let Ok(path) = str::from_utf8(value) else { return false };
    let expressions = path.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let mut words = expressions.flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
    path.starts_with('/') && words.any(|word| word == "dns")
}

/// The opposite of [`split_list`], for one item or more.
fn show_list(value: &[u8], item: fn(&mut Bytes) -> Option<Vec<u8>>) -> Option<String> {
    let (mut rest, mut list) = (Bytes(filled(value)?), Vec::new());
    while !rest.0.is_empty() {
        for byte in item(&mut rest)? {
            list.extend(matches!(byte, b',' | b'\\').then_some(b'\\'));
            list.push(byte);
        }
        list.push(b',');
    }
    list.pop();
    let is_plain = list.iter().all(|b| b.is_ascii_alphanumeric() || b",-./".contains(b));
    Some(if is_plain { list.escape_ascii().to_string() } else { quoted(&list) })
}
