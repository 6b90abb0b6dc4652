//! Reads a file like `/etc/hosts`, a line at a time, since a block list has a million.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::net::IpAddr;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::authority::store::{Hosts, HostsBuilder};
use crate::dns::name::{self, reverse_name};
use crate::dns::record_type::RecordType;
use crate::feed::claim::DEFAULT_TTL;
use crate::text::problem::Problem;

const MAX_SIZE: u64 = 128 << 20;
/// A file that is wrong throughout is described well enough by its first errors.
const MAX_ERRORS: usize = 20;

/// A file's records, and what was skipped.
pub fn read(path: &Path) -> io::Result<(Hosts, Vec<Problem>)> {
    // Opening a pipe would block for ever.
    match path.metadata()? {
        it if !it.is_file() => Err(io::Error::other("it is not a regular file")),
        it if it.len() > MAX_SIZE => {
            let limit = MAX_SIZE >> 20;
            Err(io::Error::other(format!("it is larger than the limit of {limit} MiB; split it")))
        }
        it => {
            parse(&path.display().to_string(), File::open(path)?.take(MAX_SIZE), it.len() as usize)
        }
    }
}

/// An address gets a PTR record to the first name that it has, as from the C library.
pub fn parse(file: &str, bytes: impl Read, size: usize) -> io::Result<(Hosts, Vec<Problem>)> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let (mut reader, mut chunk, mut number) = (BufReader::new(decoded), Vec::new(), 0);
    let mut parser =
        Parser { hosts: HostsBuilder::new(DEFAULT_TTL, size), named: None, name: Vec::new() };
    let mut errors = Vec::new();
    while reader.read_until(b'\n', &mut chunk)? > 0 {
        if number == 0 && chunk.iter().take(4).any(|&byte| byte == 0) {
            return Err(io::Error::other(
                "it is no text, or UTF-16 without a byte order mark; save it as UTF-8",
            ));
        }
        let text = String::from_utf8_lossy(&chunk);
        // Old Macs end a line with a bare CR.
        for line in text.trim_end_matches(['\r', '\n']).split('\r') {
            number += 1;
            parser.read_line(line, number, |why| {
                if errors.len() < MAX_ERRORS {
                    errors.push(Problem::error(file, why).at_line(number).with_excerpt(line));
                }
            });
        }
        chunk.clear();
    }
    let (hosts, overfull) = parser.hosts.finish();
    let why = "a name here has more addresses than fit in a reply; give it fewer";
    errors
        .extend(overfull.iter().take(MAX_ERRORS).map(|&it| Problem::error(file, why).at_line(it)));
    Ok((hosts, errors))
}

struct Parser {
    hosts: HostsBuilder,
    /// The last address that is known to have its PTR record.
    named: Option<IpAddr>,
    name: Vec<u8>,
}

impl Parser {
    fn read_line(&mut self, line: &str, number: u32, mut report: impl FnMut(String)) {
        // Lists that were joined have a byte order mark before each part.
        let words = line.split('#').next().unwrap_or_default();
        let words = words.split(|c: char| c.is_whitespace() || c == '\u{feff}');
        let mut words = words.filter(|word| !word.is_empty()).peekable();
        let Some(first) = words.next() else { return };
        let (plain, interface) = first.split_once('%').unzip();
        let address = match (plain.unwrap_or(first).parse::<IpAddr>(), words.peek()) {
            (Ok(address), Some(_)) => address,
            (Ok(address), None) => {
                return report(format!("this line is skipped: {address} has no name after it"));
            }
            (Err(_), _) => {
                return report(format!(
                    "this line is skipped: {first:?} is not an address; write ADDRESS NAME..."
                ));
            }
        };
        let (rtype, value) = match address {
            IpAddr::V4(v4) => (RecordType::A, &v4.octets()[..]),
            IpAddr::V6(v6) => (RecordType::AAAA, &v6.octets()[..]),
        };
        // Common block lists have the line `0.0.0.0 0.0.0.0`.
        for word in words.filter(|word| *word != first) {
            if !read_name(word, &mut self.name) {
                report(format!(
                    "{word:?} is skipped: it is not a host name; separate names by spaces"
                ));
                continue;
            }
            // macOS has `fe80::1%lo0`, which is useless without the interface that DNS cannot give.
            if interface.is_none() {
                self.hosts.add(&self.name, rtype, value, number);
            }
            // Lists of blocked names give them all the unspecified address.
            let is_host = !address.is_unspecified() && !self.name.starts_with(name::ASTERISK);
            if is_host && self.named.replace(address) != Some(address) {
                let pointer = reverse_name(address);
                if !self.hosts.has(pointer.wire()) {
                    self.hosts.add(pointer.wire(), RecordType::PTR, &self.name, number);
                }
            }
        }
    }
}

/// Makes `wire` the lower-case form of a word, if that is a host name.
fn read_name(word: &str, wire: &mut Vec<u8>) -> bool {
    wire.clear();
    let is_name = word.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.*".contains(&it))
        && word != "."
        && word.parse::<IpAddr>().is_err()
        && name::parse_into(word.as_bytes(), &[0], wire).is_ok();
    wire.make_ascii_lowercase();
    is_name
}
