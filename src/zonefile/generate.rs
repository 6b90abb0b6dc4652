//! BIND's `$GENERATE`.

use std::io::Write;

use super::parser::{Fault, Parser, Sink};
use super::scope::Scope;
use crate::dns::rdata::{self, Lexer, Token};

/// The most records that a zone's `$GENERATE` lines make together: a /12 of addresses.
const MAX_RECORDS: u64 = 1 << 20;
/// The most that those records' names and data take, as text and with the origin.
const MAX_TEXT: u64 = 128 << 20;
const MAX_WIDTH: u32 = 255;
/// Runs of text, escapes and `$` in a name or in data; each takes time in every record.
const MAX_PIECES: usize = 100;

impl<S: Sink> Parser<'_, S> {
    pub(super) fn generate(
        &mut self,
        range: &Token,
        name: &Token,
        rest: &[Token],
        scope: &Scope,
    ) -> Result<(), Fault> {
        let fault = |message: &str| Fault::at(range, message);
        let (start, stop, step) = read_range(range.text).ok_or_else(|| {
            fault(&format!("{range} is not a range such as 1-254, or 0-100/5 with a step"))
        })?;
        let count = u64::from((stop - start) / step) + 1;
        if self.budget.records + count > MAX_RECORDS {
            return Err(fault(&format!(
                "these {count} records pass the limit of {MAX_RECORDS} that $GENERATE makes in \
                 a zone"
            )));
        }
        self.budget.records += count;
        let (head, data) = self.head(range, rest, scope)?;
        let data = data_text(data);
        let owner = Template::new(name.text).map_err(fault)?;
        let data = Template::new(&data).map_err(fault)?;

        // The last record is the longest, so a line that is too large is refused before any work.
        let (mut text, last) = (scope.origin.clone(), stop - (stop - start) % step);
        owner.expand(last, &mut text).and(data.expand(last, &mut text)).map_err(fault)?;
        if self.budget.text + count * text.len() as u64 > MAX_TEXT {
            let limit = MAX_TEXT >> 20;
            return Err(fault(&format!("$GENERATE passes the limit of {limit} MiB in a zone")));
        }
        self.budget.text += count * text.len() as u64;

        // Generated names do not carry over to an indented line below.
        let mut scope = scope.clone();
        for number in (start..=stop).step_by(step as usize) {
            text.clear();
            owner.expand(number, &mut text).map_err(fault)?;
            let split = text.len();
            data.expand(number, &mut text).map_err(fault)?;
            self.set_owner(&Token { text: &text[..split], ..*name }, false, &mut scope)?;
            let mut words = Vec::new();
            Lexer::new(&text[split..]).entry(&mut words).map_err(|error| fault(error.cause))?;
            words.iter_mut().for_each(|word| word.line = range.line);
            self.record(&head, &words, &scope)?;
        }
        Ok(())
    }
}

fn read_range(text: &[u8]) -> Option<(u32, u32, u32)> {
    let text = str::from_utf8(text).ok()?;
    let (range, step) = text.split_once('/').unwrap_or((text, "1"));
    let (start, stop) = range.split_once('-')?;
    let [start, stop, step] = [start, stop, step].map(|number| rdata::decimal(number.as_bytes()));
    Some((start?, stop?, step?)).filter(|&(start, stop, step)| start <= stop && step > 0)
}

/// The text of the data. BIND wants data of several words in one pair of quotes, and takes those
/// quotes off.
fn data_text(words: &[Token]) -> Vec<u8> {
    let mut text = Vec::new();
    if let [Token { text: inside, quoted: true, .. }] = words {
        for &byte in *inside {
            if byte == b'"' {
                text.pop();
            }
            text.push(byte);
        }
        return text;
    }
    for word in words {
        let quote: &[u8] = if word.quoted { b"\"" } else { b"" };
        text.extend([if word.glued { b"" } else { &b" "[..] }, quote, word.text, quote].concat());
    }
    text
}

/// Text with `$` and `${offset,width,base}` in it.
struct Template<'a>(Vec<Piece<'a>>);

enum Piece<'a> {
    Text(&'a [u8]),
    Number { offset: i32, width: usize, base: u8 },
}

impl<'a> Template<'a> {
    fn new(mut text: &'a [u8]) -> Result<Self, &'static str> {
        const FORM: &str = "write a modifier as ${offset,width,base}, with a width up to 255 and \
                            a base of d, o, x, X, n or N";
        let mut pieces = Vec::new();
        while !text.is_empty() {
            let (piece, length) = match text {
                [b'$', b'$', ..] => (Piece::Text(b"$"), 2),
                [b'$', b'{', rest @ ..] => {
                    let end = memchr::memchr(b'}', rest).ok_or(FORM)?;
                    (modifier(&rest[..end]).ok_or(FORM)?, end + 3)
                }
                [b'$', ..] => (Piece::Number { offset: 0, width: 0, base: b'd' }, 1),
                [b'\\', _, ..] => (Piece::Text(&text[..2]), 2),
                _ => {
                    let end =
                        memchr::memchr2(b'$', b'\\', &text[1..]).map_or(text.len(), |n| n + 1);
                    (Piece::Text(&text[..end]), end)
                }
            };
            pieces.push(piece);
            text = &text[length..];
            if pieces.len() > MAX_PIECES {
                return Err(
                    "this line passes the limit of 100 parts; use fewer $ signs and escapes",
                );
            }
        }
        Ok(Self(pieces))
    }

    fn expand(&self, number: u32, out: &mut Vec<u8>) -> Result<(), &'static str> {
        for piece in &self.0 {
            match *piece {
                Piece::Text(text) => out.extend_from_slice(text),
                Piece::Number { offset, width, base } => {
                    let number = number.checked_add_signed(offset);
                    let number =
                        number.ok_or("the offset takes a number below 0 or past 32 bits")?;
                    push_number(number, width, base, out);
                }
            }
        }
        Ok(())
    }
}

fn modifier(text: &[u8]) -> Option<Piece<'static>> {
    let mut parts = str::from_utf8(text).ok()?.splitn(3, ',');
    let offset = parts.next()?.parse().ok()?;
    let width =
        rdata::decimal(parts.next().unwrap_or("0").as_bytes()).filter(|&w| w <= MAX_WIDTH)?;
    let &[base] = parts.next().unwrap_or("d").as_bytes() else { return None };
    b"doxXnN".contains(&base).then_some(Piece::Number { offset, width: width as usize, base })
}

fn push_number(number: u32, width: usize, base: u8, out: &mut Vec<u8>) {
    let start = out.len();
    _ = match base {
        b'd' => write!(out, "{number:0width$}"),
        b'o' => write!(out, "{number:0width$o}"),
        b'x' | b'X' => write!(out, "{number:0width$x}"),
        // Hex digits as labels, the lowest first. The width counts the dots too.
        _ => {
            let digits = number.checked_ilog(16).unwrap_or(0) as usize + 1;
            (0..width.max(2 * digits - 1)).try_for_each(|at| match at % 2 {
                0 => write!(out, "{:x}", number.unbounded_shr(2 * at as u32) & 0xf),
                _ => write!(out, "."),
            })
        }
    };
    if base.is_ascii_uppercase() {
        out[start..].make_ascii_uppercase();
    }
}
