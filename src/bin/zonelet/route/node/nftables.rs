//! A table of nftables, made over netlink, since neither the image nor every node has `nft`. The
//! numbers of attributes are those of `linux/netfilter/nf_tables.h`.

use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use libc::c_int;
use socket2::{Domain, Socket, Type};

/// Why a node is left out if its table cannot be made.
pub const REFUSED: &str = "its kernel refuses the redirect, which takes Linux 5.12 with nf_tables \
                           and nft_ct, and NET_ADMIN, which a rootless node may lack";

/// The kernel deletes such a table when the socket that made it closes.
const TABLE_OWNER: u32 = 2;
/// The key type by which `nft list` shows an address family.
const FAMILY_TYPE: u32 = 2;
/// Has a write to a packet mend the UDP or TCP checksum.
const MEND_CHECKSUM: u32 = 1;
/// Half of a socket's usual send buffer, which one batch must fit.
const MAX_BATCH: usize = 100_000;
/// What one comparison takes.
const REGISTER_SIZE: usize = 16;

/// Netlink attributes, one after the other. Those of a rule are its expressions.
#[derive(Clone, Default)]
pub struct Attributes(Vec<u8>);

impl Attributes {
    fn bytes(mut self, kind: u16, value: &[u8]) -> Self {
        self.0.extend((4 + value.len() as u16).to_ne_bytes());
        self.0.extend(kind.to_ne_bytes());
        self.0.extend(value);
        self.0.resize(self.0.len().next_multiple_of(4), 0);
        self
    }

    fn number(self, kind: u16, value: c_int) -> Self {
        self.bytes(kind, &value.to_be_bytes())
    }

    fn text(self, kind: u16, value: &str) -> Self {
        self.bytes(kind, format!("{value}\0").as_bytes())
    }

    fn nested(self, kind: u16, inner: &Self) -> Self {
        self.bytes(kind | libc::NLA_F_NESTED as u16, &inner.0)
    }

    fn data(self, kind: u16, value: &[u8]) -> Self {
        self.nested(kind, &new().bytes(1, value))
    }
}

fn new() -> Attributes {
    Attributes::default()
}

/// Bytes of a packet.
#[derive(Clone, Copy)]
pub struct Field {
    /// An `NFT_PAYLOAD_*_HEADER`.
    pub header: c_int,
    pub offset: usize,
    pub length: usize,
}

impl Field {
    pub const SOURCE_PORT: Self = Self::of_transport(0, 2);
    pub const DESTINATION_PORT: Self = Self::of_transport(2, 2);

    pub const fn of_transport(offset: usize, length: usize) -> Self {
        Self { header: libc::NFT_PAYLOAD_TRANSPORT_HEADER, offset, length }
    }

    const fn of_network(offset: usize, length: usize) -> Self {
        Self { header: libc::NFT_PAYLOAD_NETWORK_HEADER, offset, length }
    }

    fn attributes(self) -> Attributes {
        new().number(2, self.header).number(3, self.offset as c_int).number(4, self.length as c_int)
    }
}

/// IPv4 or IPv6, and where its header has what.
#[derive(Clone, Copy)]
pub struct Family {
    /// An `NFPROTO_*`.
    number: c_int,
    pub loopback: IpAddr,
    pub source: Field,
    pub destination: Field,
    pub hop_limit: Field,
}

impl Family {
    pub fn new(is_ipv6: bool) -> Self {
        let (number, loopback, source, length, hop_limit) = match is_ipv6 {
            true => (libc::NFPROTO_IPV6, Ipv6Addr::LOCALHOST.into(), 8, 16, 7),
            false => (libc::NFPROTO_IPV4, Ipv4Addr::LOCALHOST.into(), 12, 4, 8),
        };
        Self {
            number,
            loopback,
            source: Field::of_network(source, length),
            destination: Field::of_network(source + length, length),
            hop_limit: Field::of_network(hop_limit, 1),
        }
    }
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(v4) => v4.octets().into(),
        IpAddr::V6(v6) => v6.octets().into(),
    }
}

/// Conditions and actions, which the kernel takes in order until a condition fails.
#[derive(Clone, Default)]
pub struct Rule(Attributes);

impl Rule {
    pub fn then(self, name: &str, data: &Attributes) -> Self {
        Self(self.0.nested(1, &new().text(1, name).nested(2, data)))
    }

    fn load(self, register: c_int, field: Field) -> Self {
        self.then("payload", &field.attributes().number(1, register))
    }

    fn load_meta(self, key: c_int) -> Self {
        self.then("meta", &new().number(1, 1).number(2, key))
    }

    fn compare(self, operator: c_int, value: &[u8]) -> Self {
        self.then("cmp", &new().number(1, 1).number(2, operator).data(3, value))
    }

    /// Takes an `NFT_META_*` and an `NFT_CMP_*`.
    pub fn if_meta(self, key: c_int, operator: c_int, value: &[u8]) -> Self {
        self.load_meta(key).compare(operator, value)
    }

    pub fn if_equal(self, field: Field, value: &[u8]) -> Self {
        self.load(1, field).compare(libc::NFT_CMP_EQ, value)
    }

    pub fn if_address(self, field: Field, address: IpAddr) -> Self {
        self.if_equal(field, &octets(address))
    }

    /// Takes an `IPPROTO_*`.
    pub fn if_protocol(self, protocol: c_int) -> Self {
        self.if_meta(libc::NFT_META_L4PROTO, libc::NFT_CMP_EQ, &[protocol as u8])
    }

    pub fn if_marked(self, mark: u32) -> Self {
        self.if_meta(libc::NFT_META_MARK, libc::NFT_CMP_EQ, &mark.to_ne_bytes())
    }

    /// Compares only the bits that `mask` has, over any length.
    pub fn if_masked(mut self, mut field: Field, mask: &[u8], value: &[u8]) -> Self {
        for (mask, value) in mask.chunks(REGISTER_SIZE).zip(value.chunks(REGISTER_SIZE)) {
            field.length = mask.len();
            let and = new().number(1, 1).number(2, 1).number(3, mask.len() as c_int).data(4, mask);
            let kept = Vec::from_iter(mask.iter().zip(value).map(|(mask, value)| mask & value));
            self = self.load(1, field).then("bitwise", &and.data(5, &vec![0; mask.len()]));
            self = self.compare(libc::NFT_CMP_EQ, &kept);
            field.offset += REGISTER_SIZE;
        }
        self
    }

    /// Holds while a set of [`Table::add_timer`] has the packet's family.
    pub fn if_running(self, timer: &str) -> Self {
        self.load_meta(libc::NFT_META_NFPROTO).then("lookup", &new().text(1, timer).number(2, 1))
    }

    pub fn restart(self, timer: &str) -> Self {
        let update = new().text(1, timer).number(3, libc::NFT_DYNSET_OP_UPDATE).number(4, 1);
        self.load_meta(libc::NFT_META_NFPROTO).then("dynset", &update)
    }

    /// Swapping two fields of one header changes no checksum.
    pub fn swap(self, one: Field, other: Field) -> Self {
        let write = |field: Field, register| field.attributes().number(5, register);
        let loaded = self.load(1, one).load(2, other);
        loaded.then("payload", &write(one, 2)).then("payload", &write(other, 1))
    }

    pub fn set(self, field: Field, value: &[u8]) -> Self {
        self.write(field.attributes(), value)
    }

    pub fn set_address(self, field: Field, address: IpAddr) -> Self {
        let place = match address {
            // Its header has a checksum too, at this offset.
            IpAddr::V4(_) => {
                field.attributes().number(6, libc::NFT_PAYLOAD_CSUM_INET).number(7, 10)
            }
            IpAddr::V6(_) => field.attributes(),
        };
        self.write(place, &octets(address))
    }

    fn write(self, place: Attributes, value: &[u8]) -> Self {
        let write = place.number(5, 1).bytes(8, &MEND_CHECKSUM.to_be_bytes());
        self.then("immediate", &new().number(1, 1).data(2, value)).then("payload", &write)
    }

    /// Takes `NF_ACCEPT` or `NF_DROP`.
    pub fn end(self, verdict: c_int) -> Self {
        self.verdict(&new().number(1, verdict))
    }

    pub fn go_to(self, chain: &str) -> Self {
        self.verdict(&new().number(1, libc::NFT_GOTO).text(2, chain))
    }

    fn verdict(self, verdict: &Attributes) -> Self {
        self.then("immediate", &new().number(1, 0).nested(2, &new().nested(2, verdict)))
    }
}

/// It lasts as long as this value, however the process ends.
pub struct Table {
    socket: Socket,
    pub family: Family,
    name: String,
    batch: Vec<u8>,
}

impl Table {
    pub fn new(family: Family) -> io::Result<Self> {
        // So that a pod and its successor can run side by side.
        let name = format!("zonelet-{:08x}", fastrand::u32(..));
        let (domain, protocol) = (Domain::from(libc::AF_NETLINK), libc::NETLINK_NETFILTER.into());
        let socket = Socket::new(domain, Type::DGRAM.nonblocking(), Some(protocol))?;
        let mut table = Self { socket, family, name, batch: Vec::new() };
        table.add(libc::NFT_MSG_NEWTABLE, new().bytes(2, &TABLE_OWNER.to_be_bytes()))?;
        table.commit()?;
        Ok(table)
    }

    /// A set whose elements expire.
    pub fn add_timer(&mut self, name: &str, time: Duration) -> io::Result<()> {
        let set = new().text(2, name).number(3, libc::NFT_SET_TIMEOUT | libc::NFT_SET_EVAL);
        let set = set.bytes(4, &FAMILY_TYPE.to_be_bytes()).number(5, 1).number(10, 1);
        self.add(libc::NFT_MSG_NEWSET, set.bytes(11, &(time.as_millis() as u64).to_be_bytes()))
    }

    /// `hook` has the type, the `NF_INET_*` and the priority of a chain that gets packets itself.
    pub fn add_chain(
        &mut self,
        name: &str,
        hook: Option<(&str, c_int, c_int)>,
        rules: impl IntoIterator<Item = Rule>,
    ) -> io::Result<()> {
        let chain = hook.into_iter().fold(new().text(3, name), |chain, (kind, hook, priority)| {
            chain.text(7, kind).nested(4, &new().number(1, hook).number(2, priority))
        });
        self.add(libc::NFT_MSG_NEWCHAIN, chain)?;
        (rules.into_iter()).try_for_each(|it| {
            self.add(libc::NFT_MSG_NEWRULE, new().text(2, name).nested(4, &it.0))
        })
    }

    fn add(&mut self, kind: c_int, attributes: Attributes) -> io::Result<()> {
        let (kind, flags) =
            (libc::NFNL_SUBSYS_NFTABLES << 8 | kind, libc::NLM_F_CREATE | libc::NLM_F_APPEND);
        self.batch.extend(message(
            kind,
            flags,
            self.family.number,
            &attributes.text(1, &self.name),
        ));
        if self.batch.len() > MAX_BATCH { self.commit() } else { Ok(()) }
    }

    pub fn commit(&mut self) -> io::Result<()> {
        let [begin, end] = [libc::NFNL_MSG_BATCH_BEGIN, libc::NFNL_MSG_BATCH_END]
            .map(|kind| message(kind, 0, libc::AF_UNSPEC, &new()));
        self.socket.send(&[begin, std::mem::take(&mut self.batch), end].concat())?;
        // The kernel has done the batch by now, and replies only with errors.
        let mut reply = [0; 20];
        match self.socket.read(&mut reply) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            Err(error) => Err(error),
            Ok(_) => {
                let [.., a, b, c, d] = reply;
                Err(io::Error::from_raw_os_error(-i32::from_ne_bytes([a, b, c, d])))
            }
        }
    }
}

/// An `nlmsghdr` and an `nfgenmsg` before the attributes.
fn message(kind: c_int, flags: c_int, family: c_int, Attributes(body): &Attributes) -> Vec<u8> {
    let length = (20 + body.len() as u32).to_ne_bytes();
    let [kind, flags] = [kind, flags | libc::NLM_F_REQUEST].map(|it| (it as u16).to_ne_bytes());
    let subsystem = [family as u8, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8];
    [&length[..], &kind, &flags, &[0; 8], &subsystem, body].concat()
}
