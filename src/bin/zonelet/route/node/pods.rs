//! Puts zonelet in front of the cluster's DNS, for as long as it answers.
//!
//! ```text
//! query  pod → cluster's DNS      becomes  pod → zonelet's Service,  before connection tracking
//! reply  zonelet's Service → pod  becomes  cluster's DNS → pod,      after it
//! ```
//!
//! So kube-proxy and network policies see a plain connection to a Service. And unlike NAT this
//! remembers nothing: once the lease ends, even a socket that is in use reaches the cluster's DNS.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use futures::future::join_all;
use libc::{IPPROTO_TCP, IPPROTO_UDP, NF_ACCEPT};
use socket2::Domain;
use tokio::time::{sleep, timeout};
use zonelet::Rcode;
use zonelet::support::wire::{Message, query_packet};
use zonelet::support::{FORWARDED_HOP_LIMIT, Name, RecordType};

use super::lease::{LEASE, Lease, MARK, RENEW_EVERY, marked_socket};
use super::nftables::{Family, Field, REFUSED, Rule, Table};
use super::relay::exchange;

const BEFORE_TRACKING: i32 = -250;
const AFTER_NAT: i32 = 450;
const PROBE_PATIENCE: Duration = Duration::from_secs(1);
/// Each probe of all nodes' Service finds a random pod, and one of those may be frozen.
const PROBES_OF_ANY: usize = 8;
/// By then such a pod has failed its readiness probe, and has left the Service.
const LEAVE_ALONE: Duration = Duration::from_secs(10);

/// A Service of zonelet's that only this redirect uses.
struct Target {
    address: IpAddr,
    lease: Lease,
    /// A query with this mark goes there without the lease.
    mark: u32,
}

pub struct Front {
    cluster_dns: SocketAddr,
    /// A name that the cluster's domain lacks, and the server that zonelet's denials name.
    probed: Name,
    /// For the pod on this node, and for those on all.
    targets: [Target; 2],
    _table: Table,
}

impl Front {
    pub fn new(
        cluster_dns: IpAddr,
        [local, any]: [IpAddr; 2],
        domain: &Name,
    ) -> anyhow::Result<Self> {
        let is_ipv6 = cluster_dns.is_ipv6();
        let is_one_family = local.is_ipv6() == is_ipv6 && any.is_ipv6() == is_ipv6;
        anyhow::ensure!(
            is_one_family,
            "its Services and the cluster's DNS differ in their IP family"
        );
        let probed = domain.child("ns")?;
        let make = || {
            let mut table = Table::new(Family::new(is_ipv6))?;
            let targets = [
                Target {
                    address: local,
                    lease: Lease::add_to(&mut table, "local")?,
                    mark: MARK + 1,
                },
                Target { address: any, lease: Lease::add_to(&mut table, "any")?, mark: MARK + 2 },
            ];
            add_rules(&mut table, cluster_dns, &targets)?;
            io::Result::Ok(Self {
                cluster_dns: (cluster_dns, 53).into(),
                probed,
                targets,
                _table: table,
            })
        };
        make().context(REFUSED)
    }

    /// Renews the lease of the first target that answers, and tells each time whether one runs.
    pub async fn run(&self, tell: impl Fn(bool)) -> io::Result<()> {
        let [local, any] = &self.targets;
        let (mut renewed, mut failures, mut failed) = (None, 0_u32, Instant::now());
        loop {
            let mut target = self.answers(local, 1).await.then_some(local);
            // One failure may be a lost packet.
            if target.is_none() && (failures < 2 || failed.elapsed() > LEAVE_ALONE) {
                target = self.answers(any, PROBES_OF_ANY).await.then_some(any);
                (failures, failed) = (failures.saturating_add(1), Instant::now());
            }
            if let Some(target) = target {
                target.lease.renew()?;
                (renewed, failures) = (Some(Instant::now()), 0);
            }
            tell(renewed.is_some_and(|at| at.elapsed() < LEASE));
            sleep(RENEW_EVERY).await;
        }
    }

    /// Asks as a pod would. Only a zonelet that has read the whole cluster denies a name.
    async fn answers(&self, target: &Target, probes: usize) -> bool {
        let probe = async |_| {
            let socket = marked_socket(Domain::for_address(self.cluster_dns), target.mark).ok()?;
            let query = query_packet(fastrand::u16(..), 0, self.probed.wire(), RecordType::A);
            let reply = timeout(PROBE_PATIENCE, exchange(socket, self.cluster_dns, &query)).await;
            let reply = Message::parse(&reply.ok()?.ok()?)?;
            let is_zonelets = reply.authorities.first()?.value.starts_with(self.probed.wire());
            (is_zonelets && reply.rcode() == Rcode::NXDOMAIN).then_some(())
        };
        join_all((0..probes).map(probe)).await.iter().all(Option::is_some)
    }
}

fn add_rules(table: &mut Table, cluster_dns: IpAddr, targets: &[Target]) -> io::Result<()> {
    let Family { source, destination, hop_limit, .. } = table.family;
    let at_port_53 = |field, address, port| {
        [IPPROTO_UDP, IPPROTO_TCP].map(|protocol| {
            let rule = Rule::default().if_address(field, address).if_protocol(protocol);
            rule.if_equal(port, &53_u16.to_be_bytes())
        })
    };
    let send = |rule: Rule, to: &Target| rule.set_address(destination, to.address).end(NF_ACCEPT);
    let forwarded = Rule::default().if_equal(hop_limit, &[FORWARDED_HOP_LIMIT]).end(NF_ACCEPT);
    let probes = targets.iter().map(|it| send(Rule::default().if_marked(it.mark), it));
    let others = targets.iter().map(|it| send(it.lease.guard(Rule::default()), it));
    table.add_chain("query", None, probes.chain([forwarded]).chain(others))?;

    let queries = at_port_53(destination, cluster_dns, Field::DESTINATION_PORT);
    let queries = Vec::from(queries.map(|rule| rule.go_to("query")));
    let replies = targets.iter().flat_map(|it| at_port_53(source, it.address, Field::SOURCE_PORT));
    let replies = Vec::from_iter(replies.map(|rule| rule.set_address(source, cluster_dns)));
    // Output and input are for the pods on the node's network.
    for (name, hook, rules) in [
        ("prerouting", ("filter", libc::NF_INET_PRE_ROUTING, BEFORE_TRACKING), &queries),
        ("output", ("route", libc::NF_INET_LOCAL_OUT, BEFORE_TRACKING), &queries),
        ("postrouting", ("filter", libc::NF_INET_POST_ROUTING, AFTER_NAT), &replies),
        ("input", ("filter", libc::NF_INET_LOCAL_IN, AFTER_NAT), &replies),
    ] {
        table.add_chain(name, Some(hook), rules.iter().cloned())?;
    }
    table.commit()
}
