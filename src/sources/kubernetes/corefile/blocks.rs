//! The server blocks that CoreDNS runs, and what a further one would take from them.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use super::syntax::{self, Directive, Item, Key, has_variable};
use super::{CUSTOM, Data};
use crate::dns::name::Name;
use crate::invalid::Invalid;

/// Plugins that neither hold nor change names.
const NAMELESS: [&str; 20] = [
    "bind",
    "bufsize",
    "cache",
    "cancel",
    "debug",
    "dnstap",
    "errors",
    "health",
    "loadbalance",
    "log",
    "loop",
    "metadata",
    "minimal",
    "multisocket",
    "nsid",
    "pprof",
    "prometheus",
    "ready",
    "reload",
    "timeouts",
];
/// Imports can multiply the directives.
const MAX_DIRECTIVES: usize = 10_000;

pub struct Block<'a> {
    keys: Vec<Key<'a>>,
    directives: Vec<Directive<'a>>,
}

pub struct Forward<'a> {
    from: Name,
    pub servers: Vec<&'a str>,
    pub forces_tcp: bool,
}

impl<'a> Block<'a> {
    /// Takes its imports as they stand.
    pub fn new(words: &[&'a str], directives: Vec<Directive<'a>>) -> Result<Self, Invalid> {
        let keys: Result<Vec<_>, _> = words.iter().map(|word| Key::parse(word)).collect();
        Ok(Self { keys: keys?.concat(), directives })
    }

    fn all(&self, name: &str) -> impl Iterator<Item = &Directive<'a>> {
        self.directives.iter().filter(move |directive| directive.name() == name)
    }

    /// The `forward` that takes `zone`.
    fn forward_of(&self, zone: &Name) -> Option<Forward<'a>> {
        self.all("forward").find_map(|directive| {
            let (mut arguments, forces_tcp) =
                (directive.arguments(), directive.option("force_tcp").is_some());
            let from =
                syntax::zones(arguments.next()?)?.into_iter().find(|it| zone.is_within(it))?;
            Some(Forward { from, servers: arguments.collect(), forces_tcp })
        })
    }

    pub fn forwards(&self, zone: &Name, server: IpAddr) -> bool {
        let spellings = [server.to_string(), SocketAddr::new(server, 53).to_string()];
        let is_server =
            |word: &&str| spellings.iter().any(|it| it == word.trim_start_matches("dns://"));
        self.keys.iter().any(|key| zone.is_within(&key.zone))
            && self.forward_of(zone).is_some_and(|it| it.servers.iter().any(is_server))
    }
}

/// A Corefile with all that it imports.
pub struct Blocks<'a> {
    blocks: Vec<Block<'a>>,
    /// The block for `.`, by its place, and that key of it.
    root: (usize, Key<'a>),
    /// Whether the `*.server` keys of [`CUSTOM`] are imported.
    pub imports_custom: bool,
}

/// What is to be done about a zone.
pub enum Fit {
    Free,
    /// Another block sends it to zonelet already.
    Sent,
    /// Why a block for it would do harm.
    Taken(String),
}

impl<'a> Blocks<'a> {
    /// `custom` is the data of [`CUSTOM`], if that could be read.
    pub fn read(corefile: &'a str, custom: Option<&'a Data>) -> Result<Self, Invalid> {
        let mut reader = Reader { custom, ..Reader::default() };
        reader.add(corefile, true)?;
        let Reader { blocks, imports_custom, .. } = reader;
        let mut roots = blocks.iter().enumerate().flat_map(|(at, block)| {
            let keys = block.keys.iter().filter(|key| key.zone == Name::root());
            keys.map(move |key| (at, key.clone()))
        });
        match (roots.next(), roots.next()) {
            (Some(root), None) => Ok(Self { blocks, root, imports_custom }),
            (None, _) => Err("it has no block for the zone .".into()),
            _ => Err("it has several blocks or ports for the zone .".into()),
        }
    }

    fn root(&self) -> &Block<'a> {
        &self.blocks[self.root.0]
    }

    pub fn port(&self) -> Option<&'a str> {
        self.root.1.port
    }

    /// The domain of the cluster's Services.
    pub fn cluster_domain(&self) -> Option<Name> {
        self.blocks.iter().find_map(|block| {
            let zones = zones_of(block.all("kubernetes").next()?, block)?;
            zones.into_iter().find(|zone| !is_reverse(zone) && *zone != Name::root())
        })
    }

    pub fn forward_of(&self, zone: &Name) -> Option<Forward<'a>> {
        self.closest(zone).0.forward_of(zone)
    }

    /// Where `zones` go without zonelet, if that is the same for all and takes no options.
    pub fn upstreams(&self, zones: &[Name]) -> Vec<&'a str> {
        let root = self.root();
        let is_general = |zone: &Name| {
            std::ptr::eq(self.closest(zone).0, root)
                && root.forward_of(zone).is_some_and(|it| it.from == Name::root())
        };
        let is_plain = |server: &&str| !server.contains("://") && !server.contains(['"', ' ', '#']);
        let servers = root.forward_of(&Name::root()).map(|it| it.servers);
        // `forward` takes 15 servers, and a file may name several.
        let fit = |servers: &Vec<&str>| servers.len() <= 4 && servers.iter().all(is_plain);
        servers.filter(|servers| fit(servers) && zones.iter().all(is_general)).unwrap_or_default()
    }

    /// The directives that a block for `zones` must repeat, to listen where the block for `.` does
    /// and to keep its names.
    pub fn repeated(&self, zones: &[Name]) -> impl Iterator<Item = &Directive<'a>> {
        self.root().directives.iter().filter(|directive| {
            directive.name() == "bind" || zones.iter().any(|zone| goes_first(directive, zone))
        })
    }

    /// The block that gets the queries for `zone`, and its zone that holds it.
    fn closest(&self, zone: &Name) -> (&Block<'a>, &Name) {
        let keys = self.blocks.iter().flat_map(|it| it.keys.iter().map(move |key| (it, key)));
        let holding = keys.filter(|(_, key)| zone.is_within(&key.zone));
        let on_port = holding.filter(|(_, key)| key.may_share_port(&self.root.1));
        let closest = on_port.max_by_key(|(_, key)| key.zone.wire().len());
        closest.map_or((self.root(), &self.root.1.zone), |(block, key)| (block, &key.zone))
    }

    /// The rules that act on names in `zone`, and that a zonelet in front of CoreDNS would pass by.
    pub fn rules_on(&self, zone: &Name, server: IpAddr) -> Vec<String> {
        let (closest, _) = self.closest(zone);
        if closest.forwards(zone, server) {
            return Vec::new();
        }
        let others = self.blocks.iter().filter(|block| block.all("kubernetes").next().is_none());
        let inner = others.flat_map(|block| &block.keys).filter(|key| key.zone.is_within(zone));
        let acting = closest.directives.iter().filter(|it| acts_on(it, closest, zone));
        let first_line =
            |it: &Directive<'_>| it.to_string().trim().lines().next().map(String::from);
        let lines = acting.filter_map(first_line).map(|it| it.trim_end_matches([' ', '{']).into());
        inner.map(|key| format!("the block {}", key.zone.host())).chain(lines).collect()
    }

    pub fn fit(&self, zone: &Name, server: IpAddr) -> Fit {
        let (block, served) = self.closest(zone);
        let is_root = *served == Name::root();
        if block.forwards(zone, server) {
            return Fit::Sent;
        } else if served == zone {
            return Fit::Taken("another block of the Corefile serves it".into());
        }
        let directives = block.directives.iter().filter(|it| !NAMELESS.contains(&it.name()));
        for directive in directives.filter(|it| !(is_root && goes_first(it, zone))) {
            let is_related = |other: &Name| other.is_within(zone) || zone.is_within(other);
            let lost = match directive.name() {
                "kubernetes" => zones_of(directive, block)
                    .is_none_or(|zones| zones.iter().any(is_related))
                    .then(|| "the names of the cluster's Services".into()),
                // A wider zone keeps its other names, as the public DNS does.
                "forward" => (directive.arguments().next())
                    .filter(|from| {
                        syntax::zones(from)
                            .is_none_or(|all| all.iter().any(|it| it.is_within(zone)))
                    })
                    .map(|from| format!("the Corefile's forward of {from}")),
                plugin if !is_root => {
                    Some(format!("what {plugin} has in the Corefile's block {}", served.host()))
                }
                plugin => (directive.words())
                    .find(|word| has_variable(word) || names_in(word).iter().any(is_related))
                    .map(|word| format!("{word} in the Corefile's {plugin}")),
            };
            if let Some(lost) = lost {
                return Fit::Taken(format!("that would hide {lost}"));
            }
        }
        Fit::Free
    }
}

#[derive(Default)]
struct Reader<'a> {
    custom: Option<&'a Data>,
    blocks: Vec<Block<'a>>,
    snippets: BTreeMap<&'a str, Vec<Directive<'a>>>,
    imports_custom: bool,
    directives: usize,
}

impl<'a> Reader<'a> {
    fn add(&mut self, text: &'a str, may_import: bool) -> Result<(), Invalid> {
        for item in syntax::items(text)? {
            match item {
                Item::Import(pattern) if may_import && !self.imports_custom => {
                    self.imports_custom = true;
                    let files = self.files(pattern, ".server")?;
                    files.into_iter().try_for_each(|text| self.add(text, false))?;
                }
                Item::Import(pattern) => return Err(unknown_import(pattern).into()),
                Item::Block(words, directives) => {
                    let directives = self.expand(directives, true)?;
                    match words[..] {
                        [word] if word.starts_with('(') => {
                            self.snippets.insert(word.trim_matches(['(', ')']), directives);
                        }
                        _ => self.blocks.push(Block::new(&words, directives)?),
                    }
                }
            }
        }
        Ok(())
    }

    fn expand(
        &mut self,
        written: Vec<Directive<'a>>,
        may_import: bool,
    ) -> Result<Vec<Directive<'a>>, Invalid> {
        let mut all = Vec::new();
        for directive in written {
            let (before, pattern) = (all.len(), directive.arguments().next().unwrap_or_default());
            match (directive.name(), self.snippets.get(pattern)) {
                ("import", Some(snippet)) => all.extend(snippet.iter().cloned()),
                ("import", None) if may_import => {
                    for text in self.files(pattern, ".override")? {
                        all.extend(self.expand(syntax::directives(text)?, false)?);
                    }
                }
                ("import", None) => return Err(unknown_import(pattern).into()),
                (name, _) if has_variable(name) => return Err(invalid!("{name} names a plugin")),
                _ => all.push(directive),
            }
            self.directives += all.len() - before;
            if self.directives > MAX_DIRECTIVES {
                return Err(invalid!("it has more than {MAX_DIRECTIVES} directives"));
            }
        }
        Ok(all)
    }

    /// The keys of [`CUSTOM`] that an import stands for, as k3s, AKS and Gardener mount them.
    fn files(&self, pattern: &str, ending: &str) -> Result<Vec<&'a str>, Invalid> {
        if !pattern.ends_with(&format!("custom/*{ending}")) {
            return Err(unknown_import(pattern).into());
        }
        let custom = self.custom.ok_or(format!("zonelet may not read kube-system/{CUSTOM}"))?;
        Ok(custom.iter().filter(|(key, _)| key.ends_with(ending)).map(|(_, it)| &**it).collect())
    }
}

fn unknown_import(pattern: &str) -> String {
    format!("it imports {pattern}, which zonelet cannot read")
}

/// Whether a directive may have names in `zone`, and leaves the others to the next plugin. Such a
/// one can stand before `forward` in zonelet's block.
fn goes_first(directive: &Directive<'_>, zone: &Name) -> bool {
    let holds_zone = |word: &&str| {
        syntax::zones(word).is_some_and(|all| all.iter().any(|outer| zone.is_within(outer)))
    };
    let may_have_names = match directive.name() {
        "hosts" => true,
        "kubernetes" => is_reverse(zone) && directive.arguments().any(|it| holds_zone(&it)),
        _ => false,
    };
    may_have_names
        && directive.option("fallthrough").is_some_and(|zones| {
            zones.is_empty() || directive.name() == "kubernetes" && zones.iter().any(holds_zone)
        })
}

/// Whether a directive may give a name in `zone` another answer than zonelet does.
fn acts_on(directive: &Directive<'_>, block: &Block<'_>, zone: &Name) -> bool {
    const OPTIONS: [&str; 6] =
        ["endpoint_pod_names", "ignore", "labels", "namespace_labels", "namespaces", "noendpoints"];
    const REWRITE_WORDS: [&str; 8] =
        ["continue", "stop", "{", "name", "ttl", "exact", "suffix", "regex"];
    let is_related = |other: &Name| other.is_within(zone) || zone.is_within(other);
    let mentions = |word: &str| has_variable(word) || names_in(word).iter().any(is_related);
    match directive.name() {
        name if NAMELESS.contains(&name) => false,
        // It does for CoreDNS what the short cut does for zonelet.
        "autopath" => false,
        // These go by the client's address, which becomes zonelet's.
        "acl" | "view" => true,
        "kubernetes" => {
            let falls_through =
                |zones: Vec<&str>| zones.is_empty() || zones.into_iter().any(mentions);
            zones_of(directive, block).is_none_or(|zones| zones.iter().any(is_related))
                && (OPTIONS.iter().any(|option| directive.option(option).is_some())
                    || directive.option("pods").is_none_or(|mode| mode != ["insecure"])
                    || directive.option("fallthrough").is_some_and(falls_through))
        }
        "forward" => directive.arguments().take(1).flat_map(names_in).any(|it| it.is_within(zone)),
        // Only what it replaces counts, and without a dot that can be in any name.
        "rewrite" => (directive.words().find(|word| !REWRITE_WORDS.contains(word)))
            .is_none_or(|from| mentions(from) || !from.contains('.') || names_in(from).is_empty()),
        "template" if directive.option("match").is_none() => {
            let zones = Vec::from_iter(directive.arguments().skip(2));
            zones.is_empty() || zones.into_iter().any(|it| it == "." || mentions(it))
        }
        _ => directive.words().any(mentions),
    }
}

/// The zones of a `kubernetes` directive, if they are known.
fn zones_of(directive: &Directive<'_>, block: &Block<'_>) -> Option<Vec<Name>> {
    let named = directive.arguments().map(syntax::zones).collect::<Option<Vec<_>>>()?.concat();
    Some(if named.is_empty() {
        block.keys.iter().map(|it| it.zone.clone()).collect()
    } else {
        named
    })
}

fn is_reverse(zone: &Name) -> bool {
    [".in-addr.arpa", ".ip6.arpa"].iter().any(|end| format!(".{}", zone.host()).ends_with(end))
}

/// The names that a word spells, also as parts of a regular expression or a path.
fn names_in(word: &str) -> Vec<Name> {
    let plain = word.replace("[.]", ".").replace('\\', "");
    let parts = plain.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    let names = parts.map(|part| part.trim_matches('.')).filter(|part| !part.is_empty());
    names.filter_map(|name| name.parse().ok()).collect()
}
