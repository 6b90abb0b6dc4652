//! Reads a Corefile into blocks and directives. What CoreDNS might read otherwise is an error.

use std::fmt;

use ipnet::IpNet;

use crate::dns::name::{Name, reverse_name};
use crate::invalid::Invalid;

/// A word as it is written, with its quotes.
#[derive(Clone, Copy)]
struct Word<'a> {
    written: &'a str,
    starts_line: bool,
}

impl<'a> Word<'a> {
    fn text(self) -> &'a str {
        self.written.trim_matches('"')
    }
}

/// A plugin's name, its arguments, and its options in braces.
#[derive(Clone)]
pub struct Directive<'a>(Vec<Word<'a>>);

impl<'a> Directive<'a> {
    pub fn name(&self) -> &'a str {
        self.0[0].text()
    }

    /// The arguments and the options.
    pub fn words(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().skip(1).map(|word| word.text())
    }

    pub fn arguments(&self) -> impl Iterator<Item = &'a str> {
        self.words().take_while(|word| *word != "{")
    }

    /// The arguments of an option, if it is there.
    pub fn option(&self, name: &str) -> Option<Vec<&'a str>> {
        let mut options = self.0.iter().skip_while(|word| word.text() != "{");
        options.find(|word| word.text() == name)?;
        let arguments = options.take_while(|word| !word.starts_line && word.text() != "}");
        Some(arguments.map(|word| word.text()).collect())
    }
}

/// As it would stand in a block, without comments.
impl fmt::Display for Directive<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "    {}", self.0[0].written)?;
        for word in &self.0[1..] {
            let space = match (word.starts_line, word.text()) {
                (false, _) => " ",
                (true, "}") => "\n    ",
                (true, _) => "\n        ",
            };
            write!(f, "{space}{}", word.written)?;
        }
        writeln!(f)
    }
}

/// What stands at the top level.
pub enum Item<'a> {
    Import(&'a str),
    /// A server block or a snippet, with the words before its brace.
    Block(Vec<&'a str>, Vec<Directive<'a>>),
}

type Words<'a> = std::iter::Peekable<std::vec::IntoIter<Word<'a>>>;

pub fn items(text: &str) -> Result<Vec<Item<'_>>, Invalid> {
    let (mut words, mut items) = (words(text)?, Vec::new());
    while let Some(first) = words.next() {
        if first.text() == "import" {
            let pattern = words.next_if(|word| !word.starts_line);
            items.push(Item::Import(pattern.ok_or("an import names no file")?.text()));
            continue;
        }
        let (mut keys, mut last) = (Vec::new(), first);
        while last.text() != "{" {
            keys.push(last.text().trim_end_matches(','));
            let goes_on = last.text().ends_with(',');
            last = words
                .next_if(|word| goes_on || !word.starts_line || word.text() == "{")
                .ok_or_else(|| format!("the block {} has no braces", first.text()))?;
        }
        items.push(Item::Block(keys, directives_from(&mut words)?));
        words.next().ok_or_else(|| format!("the block {} is not closed", first.text()))?;
    }
    Ok(items)
}

/// Reads a file that is imported into a block.
pub fn directives(text: &str) -> Result<Vec<Directive<'_>>, Invalid> {
    let mut words = words(text)?;
    let directives = directives_from(&mut words)?;
    words.next().map_or(Ok(directives), |_| Err("an imported file closes its block".into()))
}

/// Stops before the brace that closes the block.
fn directives_from<'a>(words: &mut Words<'a>) -> Result<Vec<Directive<'a>>, Invalid> {
    let mut directives = Vec::new();
    while let Some(name) = words.next_if(|word| word.text() != "}") {
        let (mut all, mut depth) = (vec![name], 0_usize);
        let unpaired = || format!("the braces of {} do not pair up", name.text());
        while let Some(word) = words.next_if(|it| depth > 0 || !it.starts_line || it.text() == "{")
        {
            match word.text() {
                "{" => depth += 1,
                "}" => depth = depth.checked_sub(1).ok_or_else(unpaired)?,
                "import" if word.starts_line => {
                    return Err(invalid!("{} imports its options", name.text()));
                }
                _ => {}
            }
            all.push(word);
        }
        if depth > 0 || name.text() == "{" {
            return Err(unpaired().into());
        }
        directives.push(Directive(all));
    }
    Ok(directives)
}

fn words(text: &str) -> Result<Words<'_>, Invalid> {
    let (mut rest, mut words, mut starts_line) =
        (text.trim_start_matches('\u{feff}'), Vec::new(), true);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '#' => rest.find('\n').unwrap_or(rest.len()),
            '"' => quoted_length(rest).ok_or("a quote is not closed")?,
            _ if first.is_whitespace() => first.len_utf8(),
            _ => rest.find(|c: char| c.is_whitespace() || c == '#').unwrap_or(rest.len()),
        };
        if first == '\n' {
            starts_line = true;
        } else if first != '#' && !first.is_whitespace() {
            words.push(Word { written: &rest[..length], starts_line });
            starts_line = false;
        }
        rest = &rest[length..];
    }
    Ok(words.into_iter().peekable())
}

fn quoted_length(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().skip(1);
    loop {
        match bytes.next()? {
            (at, b'"') => return Some(at + 1),
            (_, b'\\') => _ = bytes.next(),
            _ => {}
        }
    }
}

/// Whether CoreDNS fills part of the word in from its environment.
pub fn has_variable(word: &str) -> bool {
    word.contains("{$") || word.contains("{%")
}

/// A zone that a block serves over plain DNS.
#[derive(Clone)]
pub struct Key<'a> {
    pub zone: Name,
    /// A number or a variable. Without one, a flag of CoreDNS decides.
    pub port: Option<&'a str>,
}

impl<'a> Key<'a> {
    /// Reads `[SCHEME://]ZONE[:PORT]`, where a network stands for its reverse zones.
    pub fn parse(word: &'a str) -> Result<Vec<Self>, Invalid> {
        let (scheme, rest) = word.split_once("://").unwrap_or(("dns", word));
        let is_port = |text: &str| text.parse::<u16>().is_ok() || has_variable(text);
        let (zone, port) = match rest.rsplit_once(':') {
            Some((zone, port)) if is_port(port) => (zone, Some(port)),
            _ => (rest, None),
        };
        let zones = zones(zone).ok_or_else(|| format!("it cannot tell which zone {word} is"))?;
        Ok(zones.into_iter().filter(|_| scheme == "dns").map(|zone| Self { zone, port }).collect())
    }

    pub fn may_share_port(&self, other: &Self) -> bool {
        match [self, other].map(|key| key.port.unwrap_or("53").parse::<u16>()) {
            [Ok(own), Ok(other)] => own == other,
            _ => true,
        }
    }
}

/// A zone, or the reverse zones of a network.
pub fn zones(word: &str) -> Option<Vec<Name>> {
    let Ok(network) = word.parse::<IpNet>() else {
        return Some(vec![if word.is_empty() { Name::root() } else { word.parse().ok()? }]);
    };
    let label_bits = if network.addr().is_ipv4() { 8 } else { 4 };
    let length = network.prefix_len().next_multiple_of(label_bits);
    let host_labels = (network.max_prefix_len() - length) / label_bits;
    let zone = |part: IpNet| {
        (0..host_labels).try_fold(reverse_name(part.network()), |name, _| name.parent())
    };
    network.subnets(length).ok()?.map(zone).collect()
}
