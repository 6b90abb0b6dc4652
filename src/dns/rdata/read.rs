//! From words to wire form.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use data_encoding::{BASE32_DNSSEC, BASE64, Encoding, HEXLOWER_PERMISSIVE};

use super::layout::{self, Field};
use super::lexer::Token;
use super::scalar::Mnemonics;
use super::scalar::{self, from_ascii, is_tag, unescape_into};
use super::{MAX_DATA, historic, lists, location, parameters};
use crate::dns::name;
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;

/// Something legal that people seldom mean.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Lint {
    /// The name in this part of the data has dots, but no final one.
    DottedRelativeName(Range<usize>),
    /// A name holds unescaped characters that host names do not.
    OddName,
    /// Words without quotes, which lost their spaces or what followed a `;`.
    BareWords,
    /// Text in single or typographic quotes, which became part of it.
    WrongQuotes,
    /// A string of more than 255 bytes, which was split.
    LongString,
}

/// Reads the data of one record.
pub struct Reader<'a> {
    tokens: &'a [Token<'a>],
    used: usize,
    origin: &'a [u8],
    /// The last one seen.
    pub lint: Option<Lint>,
}

impl<'a> Reader<'a> {
    /// `origin` is a wire name, or empty if there is none.
    pub fn new(tokens: &'a [Token<'a>], origin: &'a [u8]) -> Self {
        Self { tokens, used: 0, origin, lint: None }
    }

    /// The line of the last word read, which is where an error lies.
    pub fn line(&self) -> Option<u32> {
        self.tokens[..self.used].last().map(|token| token.line)
    }

    /// Replaces the contents of `out` with the data.
    pub fn read(&mut self, rtype: RecordType, out: &mut Vec<u8>) -> Result<(), Invalid> {
        out.clear();
        super::check_storable(rtype)?;
        if self.tokens.first().is_some_and(|token| token.is(r"\#")) {
            self.generic(out).map_err(|why| invalid!("the data after \\# {why}"))?;
            return super::validate(rtype, out);
        }
        let layout = layout::of(rtype).ok_or_else(|| {
            invalid!("{rtype} has no text form here; write its data as \\# LENGTH HEX")
        })?;
        let error = |cause: String| {
            if layout.len() == 1 {
                return Invalid::from(cause);
            }
            let labels: Vec<_> = layout.iter().map(|(label, _)| *label).collect();
            invalid!("{cause}; the form is: {rtype} {}", labels.join(" "))
        };
        for &(label, field) in layout {
            self.field(field, out).map_err(|why| error(format!("the {rtype} {label} {why}")))?;
        }
        if let Ok(extra) = self.next() {
            let fix = "each record needs a line of its own, and comments start with ';'";
            return Err(error(format!("{extra} follows the end of the {rtype} data: {fix}")));
        }
        if out.len() > MAX_DATA {
            return Err(super::too_long(rtype, out));
        }
        layout::check_digest(rtype, out)
    }

    /// RFC 3597 section 5.
    fn generic(&mut self, out: &mut Vec<u8>) -> Result<(), Invalid> {
        self.used = 1;
        let length = self.next().and_then(|token| scalar::number(token, MAX_DATA as u32));
        let length = length.map_err(|why| format!("starts with its length, which {why}"))?;
        decode(&HEXLOWER_PERMISSIVE, HEX, self.rest(), out)?;
        if out.len() != length as usize {
            return Err(invalid!("has {} bytes, but its length says {length}", out.len()));
        }
        Ok(())
    }

    fn next(&mut self) -> Result<&'a Token<'a>, Invalid> {
        let token = self.tokens.get(self.used).ok_or("is missing")?;
        self.used += 1;
        Ok(token)
    }

    fn rest(&mut self) -> &'a [Token<'a>] {
        &self.tokens[std::mem::replace(&mut self.used, self.tokens.len())..]
    }

    fn some_rest(&mut self) -> Result<&'a [Token<'a>], Invalid> {
        Some(self.rest()).filter(|rest| !rest.is_empty()).ok_or_else(|| "is missing".into())
    }

    fn word<T>(&mut self, what: &str, read: impl Fn(&[u8]) -> Option<T>) -> Result<T, Invalid> {
        let token = self.next()?;
        read(token.text).ok_or_else(|| invalid!("must be {what}, not {token}"))
    }

    fn number(&mut self, mnemonics: Mnemonics, max: u32) -> Result<u32, Invalid> {
        let token = self.next()?;
        scalar::named(mnemonics, token.text).map_or_else(|| scalar::number(token, max), Ok)
    }

    fn is_done(&self) -> bool {
        self.used == self.tokens.len()
    }

    fn field(&mut self, field: Field, out: &mut Vec<u8>) -> Result<(), Invalid> {
        match field {
            Field::U8 => self.field(Field::NamedU8(&[]), out)?,
            Field::U16 => self.field(Field::NamedU16(&[]), out)?,
            Field::Scheme => self.field(Field::NamedU8(layout::SCHEMES), out)?,
            Field::NamedU8(words) => out.push(self.number(words, 0xff)? as u8),
            Field::NamedU16(words) => {
                out.extend((self.number(words, 0xffff)? as u16).to_be_bytes())
            }
            Field::U32 => out.extend(self.number(&[], u32::MAX)?.to_be_bytes()),
            Field::KeyFlags => {
                out.extend(self.word("a number from 0 to 65535", scalar::key_flags)?.to_be_bytes());
            }
            Field::NodeNumber => {
                out.extend(self.word("a number of 64 bits", scalar::node_number)?.to_be_bytes());
            }
            Field::Locator => out.extend(self.word("like 2001:db8:0:1", scalar::locator)?),
            Field::Period => {
                out.extend(self.word("a time such as 300 or 1h30m", scalar::period)?.to_be_bytes());
            }
            Field::Time => out.extend(self.word("YYYYMMDDHHMMSS", scalar::time)?.to_be_bytes()),
            Field::Type => {
                out.extend(self.word("a record type", scalar::record_type)?.0.to_be_bytes());
            }
            Field::Ipv4 => {
                let what = "four numbers up to 255 without leading zeros, such as 192.0.2.1";
                out.extend(self.word(what, from_ascii::<Ipv4Addr>)?.octets());
            }
            Field::Ipv6 => out.extend(self.word(IPV6, from_ascii::<Ipv6Addr>)?.octets()),
            Field::Eui(length) => {
                let what = format!("{length} pairs of hex digits joined by dashes");
                out.extend(self.word(&what, |text| eui(text, length))?);
            }
            Field::Name => {
                let lint = name_into(self.next()?, self.origin, out)?;
                self.lint = lint.or(self.lint.take());
            }
            Field::Text => counted(out, |out| unescape_into(self.next()?.text, out))?,
            Field::Tag => counted(out, |out| {
                let tag = |text: &[u8]| is_tag(text).then(|| text.to_vec());
                self.word("letters and digits, such as issue", tag).map(|tag| out.extend(tag))
            })?,
            Field::Salt => counted(out, |out| match self.next()? {
                token if token.is("-") => Ok(()),
                token => decode(&HEXLOWER_PERMISSIVE, HEX, &[*token], out),
            })?,
            Field::Hash => {
                counted(out, |out| decode(&BASE32_DNSSEC, "base 32", &[*self.next()?], out))?;
            }
            Field::Choice(choose) => self.field(choose.field(out)?, out)?,
            Field::Dot => self.word("a dot", |text| (text == b".").then_some(()))?,
            Field::Absent => {}
            Field::RelayType => out.push((self.number(&[], 1)? << 7 | self.number(&[], 3)?) as u8),
            Field::HostIdentity => self.host_identity(out)?,
            Field::AddressSuffix(prefix) => {
                out.extend(historic::address_suffix(prefix, self.word(IPV6, from_ascii)?));
            }
            Field::OptionalText if self.is_done() => {}
            Field::OptionalText => self.field(Field::Text, out)?,
            Field::Names => {
                while !self.is_done() {
                    self.field(Field::Name, out)?;
                }
            }
            Field::Base64OrDash => match self.some_rest()? {
                [dash] if dash.is("-") => {}
                words => decode(&BASE64, "base 64", words, out)?,
            },
            Field::Texts => self.texts(out)?,
            Field::LongText => unescape_into(self.next()?.text, out)?,
            Field::Hex => decode(&HEXLOWER_PERMISSIVE, HEX, self.some_rest()?, out)?,
            Field::Base64 => decode(&BASE64, "base 64", self.some_rest()?, out)?,
            Field::OptionalBase64 => decode(&BASE64, "base 64", self.rest(), out)?,
            Field::Types => lists::read_types(self.rest(), out)?,
            Field::Prefixes => lists::read_prefixes(self.rest(), out)?,
            Field::Location => location::read(self.rest(), out)?,
            Field::Parameters(keys) => parameters::read(keys, self.rest(), self.origin, out)?,
            Field::LowTypes => out.extend(historic::read_low_types(self.rest())?),
            Field::Ports => out.extend(historic::read_ports(self.rest())?),
            Field::Nsap => {
                out.extend(self.word("0x and pairs of hex digits", historic::read_nsap)?)
            }
            Field::AtmAddress => {
                out.extend(self.word("hex, or + and digits", historic::read_atm_address)?);
            }
        }
        Ok(())
    }

    /// RFC 8005 sections 5 and 6.
    fn host_identity(&mut self, out: &mut Vec<u8>) -> Result<(), Invalid> {
        let (algorithm, mut tag, mut key) = (self.number(&[], 0xff)?, Vec::new(), Vec::new());
        decode(&HEXLOWER_PERMISSIVE, HEX, &[*self.next()?], &mut tag)?;
        decode(&BASE64, "base 64", &[*self.next()?], &mut key)?;
        let tag_length = u8::try_from(tag.len()).map_err(|_| "has a tag of over 255 bytes")?;
        out.extend([tag_length, algorithm as u8]);
        out.extend([&(key.len() as u16).to_be_bytes()[..], &tag, &key].concat());
        Ok(())
    }

    fn texts(&mut self, out: &mut Vec<u8>) -> Result<(), Invalid> {
        let tokens = self.some_rest()?;
        for token in tokens {
            let start = out.len();
            out.push(0);
            unescape_into(token.text, out)?;
            if let Ok(length) = u8::try_from(out.len() - start - 1) {
                out[start] = length;
            } else {
                let long = out.split_off(start);
                out.extend(super::txt(&long[1..]));
                self.lint = Some(Lint::LongString);
            }
        }
        if tokens[1..].iter().any(|token| token.is("#") || token.is("//")) {
            return Err("has a # or // outside quotes; comments start with ';'".into());
        }
        let starts_with = |quote: &str| tokens[0].text.starts_with(quote.as_bytes());
        if !tokens[0].quoted && ["'", "“", "„", "‘"].into_iter().any(starts_with) {
            self.lint = Some(Lint::WrongQuotes);
        } else if tokens.iter().any(|token| !token.quoted && (token.cut || tokens.len() > 1)) {
            self.lint = Some(Lint::BareWords);
        }
        Ok(())
    }
}

const IPV6: &str = "an IPv6 address such as 2001:db8::1";
const HEX: &str = "pairs of hex digits";

/// Appends a name, `@` included, in the case that it is written in. `origin` is empty if there is
/// none. An error completes a sentence about the name.
pub fn name_into(token: &Token, origin: &[u8], out: &mut Vec<u8>) -> Result<Option<Lint>, Invalid> {
    let (start, text) = (out.len(), token.text);
    let is_relative = text.strip_suffix(b".").is_none_or(|before| {
        before.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
    });
    if is_relative && origin.is_empty() {
        return Err(invalid!("{token} is relative, but there is no origin; add an $ORIGIN line"));
    }
    if text == b"@" {
        out.extend_from_slice(origin);
        return Ok(None);
    }
    name::parse_into(text, origin, out).map_err(|why| format!("{token} is not valid: {why}"))?;
    let is_usual = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._*/+".contains(byte);
    if !text.iter().all(is_usual) {
        let is_invisible = |c: char| !c.is_ascii() && c.is_whitespace() || INVISIBLE.contains(&c);
        if text.utf8_chunks().any(|chunk| chunk.valid().contains(is_invisible)) {
            return Err(invalid!("{token} holds an invisible character; type it again"));
        }
        if !text.contains(&b'\\') {
            return Ok(Some(Lint::OddName));
        }
    }
    Ok((is_relative && text.contains(&b'.')).then_some(Lint::DottedRelativeName(start..out.len())))
}

/// What comes along when text is copied from a web page or files are joined.
const INVISIBLE: [char; 5] = ['\u{ad}', '\u{200b}', '\u{200e}', '\u{2060}', '\u{feff}'];

/// Puts a length byte before what `fill` appends.
fn counted(
    out: &mut Vec<u8>,
    fill: impl FnOnce(&mut Vec<u8>) -> Result<(), Invalid>,
) -> Result<(), Invalid> {
    let start = out.len();
    out.push(0);
    fill(out)?;
    out[start] = u8::try_from(out.len() - start - 1).map_err(|_| "is longer than 255 bytes")?;
    Ok(())
}

/// Decodes words that white space may split anywhere.
fn decode(code: &Encoding, what: &str, words: &[Token], out: &mut Vec<u8>) -> Result<(), Invalid> {
    if words.iter().any(|word| word.quoted) {
        return Err(invalid!("must be {what} without quotes"));
    }
    let text: Vec<u8> = words.iter().flat_map(|word| word.text).copied().collect();
    out.extend(code.decode(&text).map_err(|why| format!("must be {what} ({why})"))?);
    Ok(())
}

fn eui(text: &[u8], length: usize) -> Option<Vec<u8>> {
    let byte = |pair: &[u8]| match HEXLOWER_PERMISSIVE.decode(pair).ok()?[..] {
        [byte] => Some(byte),
        _ => None,
    };
    let bytes: Vec<u8> = text.split(|&byte| byte == b'-').map(byte).collect::<Option<_>>()?;
    (bytes.len() == length).then_some(bytes)
}
