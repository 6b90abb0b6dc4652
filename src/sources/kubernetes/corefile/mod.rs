//! zonelet's server block in CoreDNS's config. It is written only into a config that is fully
//! understood, and only for zones in which it hides nothing.

mod blocks;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

pub use self::blocks::Blocks;
#[cfg(feature = "cli")]
pub use self::blocks::Forward;
use self::blocks::{Block, Fit};
use self::syntax::Item;
use crate::dns::name::{Name, outermost_plain};
use crate::invalid::Invalid;

/// The usual ConfigMap in `kube-system`, and the key of its Corefile.
pub const MAIN: &str = "coredns";
pub const MAIN_KEY: &str = "Corefile";
/// What RKE2 names the ConfigMap, and CoreDNS's Deployment and Service too.
pub const RKE2: &str = "rke2-coredns-rke2-coredns";
/// The ConfigMap whose `*.server` keys the Corefile imports on k3s and under Gardener.
pub const CUSTOM: &str = "coredns-custom";
const CUSTOM_KEY: &str = "zonelet.server";

const BEGIN: &str = "\n# BEGIN zonelet: changes up to END are undone";
const END: &str = "# END zonelet";
/// Release 0.2.0 put this before each line of a block that its own stood in for.
const SET_ASIDE: &str = "#zonelet# ";

/// A ConfigMap's data.
pub type Data = BTreeMap<String, String>;

/// The zones that CoreDNS does not send to zonelet, by the reason.
pub type LeftOut = BTreeMap<String, Vec<Name>>;

/// The data as it would be had zonelet never been there.
pub fn without_zonelet(data: &Data) -> Data {
    let mut data = without_block(data);
    for text in data.values_mut() {
        let lines = text.split_inclusive('\n');
        *text = lines.map(|line| line.strip_prefix(SET_ASIDE).unwrap_or(line)).collect();
    }
    data
}

pub fn without_block(data: &Data) -> Data {
    let restore = |(key, text): (&String, &String)| {
        let rest = match own_block(text) {
            Some(own) if own.end == text.len() || text[..own.start].ends_with('\n') => {
                [&text[..own.start], &text[own.end..]].concat()
            }
            Some(own) => [&text[..own.start], &text[own.end..]].join("\n"),
            None => text.clone(),
        };
        (key.clone(), rest)
    };
    data.iter().map(restore).filter(|(key, text)| key != CUSTOM_KEY || !text.is_empty()).collect()
}

/// The data with a block that sends `zones` to `server`. Of the ConfigMap with the Corefile and
/// [`CUSTOM`], `data` is either, and `other` the other if it could be read.
pub fn with_zonelet(
    data: &Data,
    other: Option<&Data>,
    zones: &[Name],
    server: IpAddr,
) -> (Data, LeftOut) {
    let (mut data, mut left_out) = (without_block(data), LeftOut::new());
    let blocks = match read(&data, other) {
        Ok(blocks) => blocks,
        Err(why) => return (data, [(why.into(), outermost_plain(zones))].into()),
    };
    let mut free = Vec::new();
    for zone in zones.iter().flat_map(|zone| outermost_plain(std::slice::from_ref(zone))) {
        match blocks.fit(&zone, server) {
            Fit::Free => free.push(zone),
            Fit::Sent => {}
            Fit::Taken(why) => left_out.entry(why).or_default().push(zone),
        }
    }
    if !free.is_empty() {
        let block = block(&blocks, &outermost_plain(&free), server);
        let key = if data.contains_key(MAIN_KEY) { MAIN_KEY } else { CUSTOM_KEY };
        data.entry(key.into()).or_default().push_str(&block);
    }
    (data, left_out)
}

/// Takes the data of [`with_zonelet`]. The error says why no block can be added.
pub fn read<'a>(data: &'a Data, other: Option<&'a Data>) -> Result<Blocks<'a>, Invalid> {
    let is_main = data.contains_key(MAIN_KEY);
    let (main, custom) = if is_main { (Some(data), other) } else { (other, Some(data)) };
    let corefile = main.and_then(|main| main.get(MAIN_KEY)).ok_or("no Corefile was found")?;
    match Blocks::read(corefile, custom) {
        Err(why) => Err(invalid!("the Corefile is left alone, since {why}")),
        Ok(blocks) if is_main || blocks.imports_custom => Ok(blocks),
        Ok(_) => Err("the Corefile does not import custom/*.server".into()),
    }
}

fn block(blocks: &Blocks<'_>, zones: &[Name], server: IpAddr) -> String {
    let port = blocks.port().map(|port| format!(":{port}")).unwrap_or_default();
    let keys = String::from_iter(zones.iter().map(|zone| format!("{}{port} ", zone.host())));
    let repeated = String::from_iter(blocks.repeated(zones).map(ToString::to_string));
    // Should the block outlive zonelet, CoreDNS soon skips it, and the zones resolve as before.
    let upstreams = String::from_iter(blocks.upstreams(zones).iter().map(|it| format!(" {it}")));
    let server = SocketAddr::new(server, 53);
    // The last `reload` sets the pace, which is otherwise 30 s.
    format!(
        "{BEGIN}\n{keys}{{\n    errors\n    reload 2s\n{repeated}    forward . {server}{upstreams} \
         {{\n        policy sequential\n        max_fails 1\n    }}\n}}\n{END}\n"
    )
}

/// zonelet's own block, which is empty if the text has none.
pub fn own_text(text: &str) -> &str {
    own_block(text).map_or("", |own| &text[own])
}

/// The zones of zonelet's own block.
pub fn own_zones(text: &str) -> Vec<Name> {
    let blocks = syntax::items(own_text(text)).into_iter().flatten();
    let words = blocks.flat_map(|item| match item {
        Item::Block(words, _) => words,
        Item::Import(_) => Vec::new(),
    });
    words.flat_map(syntax::Key::parse).flatten().map(|key| key.zone).collect()
}

/// Whether a block in this text sends `zone` to `server`.
pub fn forwards(text: &str, zone: &Name, server: IpAddr) -> bool {
    syntax::items(text).into_iter().flatten().any(|item| match item {
        Item::Block(words, directives) => {
            Block::new(&words, directives).is_ok_and(|block| block.forwards(zone, server))
        }
        Item::Import(_) => false,
    })
}

/// A `BEGIN` whose `END` someone has deleted takes nothing with it.
fn own_block(text: &str) -> Option<Range<usize>> {
    let end = text.rfind(END)?;
    let start = text[..end].rfind(BEGIN)?;
    Some(start..text[end..].find('\n').map_or(text.len(), |length| end + length + 1))
}
