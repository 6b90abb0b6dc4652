//! `zonelet trust-anchor`.

use anyhow::{Context, bail};
use zonelet::Rcode;
use zonelet::support::client::{Question, exchange};
use zonelet::support::{Dnskey, Name, RecordType, SHA_256, rdata};

use super::say;
use crate::config::Address;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The signed zone
    zone: Name,
    /// Whose syntax to use
    #[arg(long, value_enum, default_value = "ds")]
    format: Format,
    /// The DNS server to ask
    #[arg(long, value_name = "ADDR", env = "ZONELET_SERVER", default_value = "127.0.0.1:1053")]
    server: Address<53>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Records for the parent zone
    Ds,
    /// Lines for unbound.conf
    Unbound,
    /// A statement for named.conf, or for delv -a
    Bind,
    /// A file for /etc/dnssec-trust-anchors.d/NAME.positive
    SystemdResolved,
}

pub(super) async fn run(args: &Args) -> anyhow::Result<()> {
    let (zone, host, server) = (&args.zone, args.zone.host(), args.server.0);
    let question =
        Question { flags: 0, dnssec_ok: true, ..Question::new(zone.clone(), RecordType::DNSKEY) };
    let reply = exchange(server, &question).await.with_context(|| {
        format!("nothing answers at {server}; start `zonelet serve`, or name it with --server")
    })?;
    if reply.rcode() == Rcode::SERVFAIL {
        bail!("{server} has yet to load the keys of {host}; its log says why");
    }
    let keys = reply.answers.iter().filter(|it| it.name == *zone && it.rtype == RecordType::DNSKEY);
    let keys = Dnskey::entry_points(keys.map(|it| &it.value[..]));
    if keys.is_empty() {
        bail!("{server} has no signed zone {host}; start it with --sign {host}");
    }
    for ds in keys.iter().filter_map(|key| key.ds(zone.wire(), SHA_256)) {
        let ds = rdata::to_text(RecordType::DS, &ds);
        let (numbers, digest) = ds.rsplit_once(' ').unwrap_or_default();
        say(match args.format {
            Format::Ds | Format::SystemdResolved => format!("{zone} IN DS {ds}"),
            Format::Unbound => format!("server:\n  trust-anchor: \"{zone} IN DS {ds}\""),
            Format::Bind => {
                format!("trust-anchors {{ \"{zone}\" static-ds {numbers} \"{digest}\"; }};")
            }
        });
    }
    Ok(())
}
