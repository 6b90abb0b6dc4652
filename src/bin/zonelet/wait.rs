//! `zonelet wait`.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use zonelet::Answer;
use zonelet::support::client::exchange;
use zonelet::support::{Name, RecordType, client, parse_value, rdata};

use super::explain::Question;
use super::locate::{Located, Place};
use super::say;
use crate::config::{Address, Time};

const POLL_EVERY: Duration = Duration::from_millis(50);
/// Even with no time to wait, the server is asked once.
const SHORTEST_TRY: Duration = Duration::from_millis(500);
/// Looking for the server may list a cluster's pods.
const LOCATE_EVERY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    question: Question,
    /// A value that must be in the answer; repeat it for several [default: any]
    #[arg(long, value_name = "V")]
    value: Vec<String>,
    /// How long to wait before exiting with 1
    #[arg(long, value_name = "TIME", default_value = "60s")]
    timeout: Time,
    /// The DNS server to ask, which need not be zonelet [default: the zonelet that is found]
    #[arg(long, value_name = "ADDR", env = "ZONELET_SERVER")]
    server: Option<Address<53>>,
    /// Look an address up as programs here do, instead of asking a server
    #[arg(long)]
    system: bool,
    #[command(flatten)]
    place: Place,
}

/// A reply, whichever way it came.
struct Reply {
    from: String,
    code: String,
    /// In master-file form.
    lines: Vec<String>,
    /// Each record's type and value.
    values: Vec<(String, String)>,
}

/// Asks by DNS, and where that gets no reply, asks the server that `explain` would.
struct Asker<'a> {
    name: &'a Name,
    rtype: RecordType,
    runtime: tokio::runtime::Runtime,
    dns: Option<SocketAddr>,
    place: Option<&'a Place>,
    located: anyhow::Result<Located>,
    locate_at: Instant,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (name, rtype) = args.question.read()?;
    let parse =
        |text: &String| parse_value(rtype, text).map_err(|why| anyhow!("--value {text:?}: {why}"));
    let wanted = args.value.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    let deadline = Instant::now() + args.timeout.0;
    if args.system {
        return through_system(args, &name, rtype, deadline);
    }
    let mut asker = Asker {
        name: &name,
        rtype,
        runtime: super::runtime()?,
        dns: args.server.map_or_else(|| args.place.dns(&name), |server| Ok(Some(server.0)))?,
        place: args.server.is_none().then_some(&args.place),
        located: Err(anyhow!("no zonelet was found")),
        locate_at: Instant::now(),
    };
    let host = name.host();
    loop {
        let seen = match asker.ask(deadline) {
            Ok(reply) if reply.satisfies(rtype, &wanted) => {
                reply.lines.iter().for_each(say);
                return Ok(());
            }
            Ok(reply) => format!(
                "the last answer from {} was: {}\n`zonelet explain '{host}' {rtype}` says why",
                reply.from,
                reply.summary()
            ),
            Err(why) => format!("{why:#}"),
        };
        if Instant::now() >= deadline {
            bail!("gave up on {host} {rtype} after {:?}; {seen}", args.timeout.0);
        }
        sleep(POLL_EVERY);
    }
}

impl Asker<'_> {
    fn ask(&mut self, deadline: Instant) -> anyhow::Result<Reply> {
        let patience = || deadline.saturating_duration_since(Instant::now()).max(SHORTEST_TRY);
        let silence = match self.dns.map(|server| self.by_dns(server, patience())) {
            Some(Ok(reply)) => return Ok(reply),
            Some(Err(why)) => format!("{why}; "),
            None => String::new(),
        };
        let Some(place) = self.place else { bail!("{silence}start zonelet, or set --server") };
        self.by_http(place, patience()).map_err(|why| anyhow!("{silence}{why:#}"))
    }

    fn by_dns(&self, server: SocketAddr, patience: Duration) -> anyhow::Result<Reply> {
        let question = client::Question::new(self.name.clone(), self.rtype);
        let asking = async { tokio::time::timeout(patience, exchange(server, &question)).await? };
        let reply = self
            .runtime
            .block_on(asking)
            .map_err(|why| anyhow!("no reply from {server} ({why})"))?;
        let Answer { code, records, .. } = Answer::from_message(&reply);
        Ok(Reply {
            from: server.to_string(),
            code: code.to_string(),
            lines: records.iter().map(ToString::to_string).collect(),
            values: records.into_iter().map(|it| (it.record_type, it.value)).collect(),
        })
    }

    fn by_http(&mut self, place: &Place, patience: Duration) -> anyhow::Result<Reply> {
        if self.located.is_err() && Instant::now() >= self.locate_at {
            (self.located, self.locate_at) =
                (place.find(Some(self.name)), Instant::now() + LOCATE_EVERY);
        }
        let remote = &mut self.located.as_mut().map_err(|why| anyhow!("{why:#}"))?.remote;
        remote.patience = patience;
        let explanation = remote.explain(self.name, self.rtype)?;
        Ok(Reply {
            from: remote.server.clone(),
            code: explanation.final_code().into(),
            values: explanation
                .values()
                .map(|(rtype, value)| (rtype.into(), value.into()))
                .collect(),
            lines: explanation.answer,
        })
    }
}

impl Reply {
    fn summary(&self) -> String {
        match self.code.as_str() {
            "NOERROR" if self.values.is_empty() => "no records".into(),
            "NOERROR" => Vec::from_iter(self.values.iter().map(|(_, value)| &**value)).join(", "),
            code => code.into(),
        }
    }

    fn satisfies(&self, rtype: RecordType, wanted: &[Vec<u8>]) -> bool {
        let is_asked = |found: &str| rtype == RecordType::ANY || found == rtype.to_string();
        let found = Vec::from_iter(self.values.iter().filter(|(found, _)| is_asked(found)));
        let is_found = |wanted: &Vec<u8>| {
            let mut values = found.iter().filter_map(|(_, text)| parse_value(rtype, text).ok());
            values.any(|value| rdata::identity(rtype, &value) == rdata::identity(rtype, wanted))
        };
        self.code == "NOERROR" && !found.is_empty() && wanted.iter().all(is_found)
    }
}

fn through_system(
    args: &Args,
    name: &Name,
    rtype: RecordType,
    deadline: Instant,
) -> anyhow::Result<()> {
    let is_v6 = rtype == RecordType::AAAA;
    ensure!(is_v6 || rtype == RecordType::A, "--system looks up only A and AAAA");
    let wanted = args.value.iter().map(|text| text.parse()).collect::<Result<Vec<IpAddr>, _>>()?;
    loop {
        let found = (name.to_string(), 0).to_socket_addrs().into_iter().flatten();
        let found = BTreeSet::from_iter(found.map(|it| it.ip()).filter(|ip| ip.is_ipv6() == is_v6));
        if !found.is_empty() && wanted.iter().all(|address| found.contains(address)) {
            found.iter().for_each(say);
            return Ok(());
        }
        let (host, timeout) = (name.host(), args.timeout.0);
        ensure!(
            Instant::now() < deadline,
            "gave up on {host} after {timeout:?}; the resolver gave {found:?}"
        );
        sleep(SHORTEST_TRY);
    }
}
