//! A record's `content` as PowerDNS writes it: master-file form on one line, with absolute names.

use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;

/// Reads a record type, and refuses those that could only be stored, not honoured.
pub fn parse_type(text: &str) -> Result<RecordType, Invalid> {
    if text.eq_ignore_ascii_case("LUA") {
        return Err("LUA records are not supported by zonelet; use fixed records".into());
    }
    text.parse().and_then(check_type)
}

/// Passes the types that clients may write.
pub fn check_type(rtype: RecordType) -> Result<RecordType, Invalid> {
    match rtype {
        RecordType::RRSIG | RecordType::NSEC | RecordType::NSEC3 | RecordType::NSEC3PARAM => {
            Err(invalid!("writing {rtype} records is not supported; give the zone a DNSSEC key"))
        }
        _ if rtype.is_meta() => Err(invalid!("{rtype} exists only in messages, not in zones")),
        _ => Ok(rtype),
    }
}

/// The wire form of `content`, in which names are absolute with or without their final dot.
pub fn parse(rtype: RecordType, content: &str) -> Result<Vec<u8>, Invalid> {
    parse_from(rtype, content, &Name::root())
}

fn parse_from(rtype: RecordType, content: &str, origin: &Name) -> Result<Vec<u8>, Invalid> {
    let parsed = match rtype {
        RecordType::SVCB | RecordType::HTTPS => {
            rdata::parse(rtype, &without_automatic_hints(content), origin)
        }
        _ => rdata::parse(rtype, content, origin),
    };
    parsed.map_err(Invalid::from_error)
}

/// PowerDNS, too, leaves these hints out unless it is told to fill them in.
fn without_automatic_hints(content: &str) -> String {
    let (mut kept, mut is_in_quotes) = (Vec::new(), false);
    for word in content.split(' ') {
        let is_automatic =
            matches!(word.split_once('='), Some(("ipv4hint" | "ipv6hint", "auto" | "\"auto\"")));
        if is_in_quotes || !is_automatic {
            kept.push(word);
        }
        let mut bytes = word.bytes();
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => is_in_quotes = !is_in_quotes,
                b'\\' => _ = bytes.next(),
                _ => {}
            }
        }
    }
    kept.join(" ")
}

/// As [`parse`], for what is stored. `\#` data is taken as it is, since it may date from before its
/// type was known.
pub fn parse_stored(rtype: RecordType, content: &str) -> Result<Vec<u8>, Invalid> {
    let opaque = || parse(RecordType::NULL, content).ok().filter(|_| rtype != RecordType::ALIAS);
    parse(rtype, content).or_else(|why| opaque().ok_or(why))
}

/// As [`parse`], but as strict as PowerDNS's API, whose clients compare what they read back with
/// what they sent.
pub fn parse_strictly(rtype: RecordType, content: &str) -> Result<Vec<u8>, Invalid> {
    if content.chars().any(char::is_control) {
        return Err(r"it holds a control character; write it as \DDD".into());
    }
    let value = parse(rtype, content)?;
    if is_text(rtype) && !is_quoted(content) {
        return Err(r#"text must stand in double quotes, as in "\"hello\"""#.into());
    }
    let elsewhere = Name::from_wire(b"\x01x\0");
    if parse_from(rtype, content, &elsewhere).ok().as_ref() != Some(&value) {
        return Err("a name in it lacks its final dot".into());
    }
    let unquoted = content.split('"').next().unwrap_or_default();
    if content.trim() != content || unquoted.contains("  ") || unquoted.contains(['(', ';']) {
        return Err(invalid!("write it as {:?}", rdata::to_text(rtype, &value)));
    }
    Ok(value)
}

pub fn is_text(rtype: RecordType) -> bool {
    matches!(rtype, RecordType::TXT | RecordType::SPF)
}

/// Whether `content` is nothing but quoted strings, as in `"a" "b"`.
fn is_quoted(content: &str) -> bool {
    let (mut inside, mut bytes) = (false, content.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => inside = !inside,
            b'\\' if inside => _ = bytes.next(),
            b' ' => {}
            _ if !inside => return false,
            _ => {}
        }
    }
    !inside
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_value_keeps_words_that_look_like_automatic_hints() {
        let kept = r#"1 . key65280="a\" ipv4hint=auto b""#;
        assert_eq!(without_automatic_hints(&format!("{kept} ipv6hint=auto")), kept);
    }
}
