//! DNS cookies (RFC 7873). A client that returns one has shown that it receives what is sent to its
//! address. They are made as RFC 9018 says, so that servers with one secret take each other's.

use std::hash::Hasher;
use std::net::IpAddr;

use siphasher::sip::SipHasher24;

use crate::authority::answer::{Asker, Reply, Transport, bare_reply};
use crate::authority::store::Clock;
use crate::dns::wire::{self, Malformed, Query, Rcode, flag, opcode};

pub const OPTION: u16 = 10;
/// The client's 8 bytes, and then version, time and hash.
const LENGTH: usize = 24;
/// What a cookie adds to a reply.
pub const ROOM: usize = 4 + LENGTH;
/// How old a cookie may be, in seconds. Another server's clock may be ahead.
const AGES: std::ops::RangeInclusive<i32> = -300..=3600;

/// What a request brings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cookie {
    None,
    Malformed,
    /// Only the client's half.
    First,
    /// With a server's half that is old, or not from here.
    Invalid,
    Valid,
}

pub struct Cookies {
    hasher: SipHasher24,
    clock: Clock,
}

impl Cookies {
    pub fn new(secret: &[u8; 16], clock: Clock) -> Self {
        Self { hasher: SipHasher24::new_with_key(secret), clock }
    }

    pub(super) fn judge(&self, request: &[u8], from: IpAddr) -> Cookie {
        let Some(cookie) = wire::option(request, OPTION) else { return Cookie::None };
        let Ok(whole) = <[u8; LENGTH]>::try_from(cookie) else {
            return match cookie.len() {
                8 => Cookie::First,
                16..=40 => Cookie::Invalid,
                _ => Cookie::Malformed,
            };
        };
        let made_at = u32::from_be_bytes([whole[12], whole[13], whole[14], whole[15]]);
        let age = (self.clock)().wrapping_sub(made_at).cast_signed();
        let is_ours =
            whole.last_chunk().map(|it| u64::from_le_bytes(*it)) == Some(self.hash(&whole, from));
        if is_ours && AGES.contains(&age) { Cookie::Valid } else { Cookie::Invalid }
    }

    /// The code for a request that is malformed, or asks for nothing but a cookie (section 5.4).
    pub(super) fn verdict(cookie: Cookie, query: &Query<'_>, request: &[u8]) -> Option<Rcode> {
        let asks_nothing = query.opcode() == opcode::QUERY && request.get(4..6) == Some(&[0, 0]);
        match cookie {
            Cookie::Malformed => Some(Rcode::FORMERR),
            Cookie::First | Cookie::Valid if asks_nothing => Some(Rcode::NOERROR),
            Cookie::Invalid if asks_nothing => Some(Rcode::BADCOOKIE),
            _ => None,
        }
    }

    /// A new cookie for the reply, if the request had one.
    pub fn for_reply(&self, request: &[u8], asker: Asker) -> Option<[u8; LENGTH]> {
        let sent = wire::option(request, OPTION).filter(|it| matches!(it.len(), 8 | 16..=40))?;
        let mut cookie = [0; LENGTH];
        cookie[..8].copy_from_slice(&sent[..8]);
        cookie[8] = 1;
        cookie[12..16].copy_from_slice(&(self.clock)().to_be_bytes());
        let hash = self.hash(&cookie, asker.ip());
        cookie[16..].copy_from_slice(&hash.to_le_bytes());
        Some(cookie)
    }

    /// Puts that into the reply in `out`, and returns the length. A signed reply has it already.
    pub(super) fn add(&self, request: &[u8], asker: Asker, reply: Reply, out: &mut [u8]) -> usize {
        let (Some(cookie), Ok(query) | Err(Malformed::Partly(query))) =
            (self.for_reply(request, asker), Query::parse(request))
        else {
            return reply.len;
        };
        let (limit, mut len) = (asker.size_limit(&query).min(out.len()), reply.len);
        // A client that has had a cookie takes a reply without one for forged.
        if asker.transport == Transport::Udp && len + ROOM > limit {
            let flags = u16::from_be_bytes([out[2], out[3]]) & (flag::AA | flag::RA) | flag::TC;
            len = bare_reply(&query, (reply.rcode, flags), None, out).len;
        }
        wire::add_option(&mut out[..limit], len, OPTION, &cookie).unwrap_or(len)
    }

    fn hash(&self, cookie: &[u8; LENGTH], address: IpAddr) -> u64 {
        let mut hasher = self.hasher;
        hasher.write(&cookie[..16]);
        match address {
            IpAddr::V4(address) => hasher.write(&address.octets()),
            IpAddr::V6(address) => hasher.write(&address.octets()),
        }
        hasher.finish()
    }
}

#[cfg(test)]
mod tests {
    use data_encoding::HEXLOWER;

    use super::*;
    use crate::dns::record_type::RecordType;

    /// The first example of RFC 9018 appendix A.
    #[test]
    fn a_cookie_holds_for_one_address_and_an_hour() {
        let hex = |text: &str| HEXLOWER.decode(text.as_bytes()).unwrap();
        let secret = hex("e5e973e5a6b2a43f48e7dc849e37bfcf").try_into().unwrap();
        let mut request = wire::query_packet(1, 0, &[0], RecordType::A);
        let len = request.len();
        request.resize(len + ROOM, 0);
        let cookie = hex("2464c4abcf10c957010000005cf79f111f8130c3eee29480");
        wire::add_option(&mut request, len, OPTION, &cookie).unwrap();
        let cases: [(Clock, u8, Cookie); 5] = [
            (|| 1559731985, 100, Cookie::Valid),
            (|| 1559731985 + 3600, 100, Cookie::Valid),
            (|| 1559731985 + 3601, 100, Cookie::Invalid),
            (|| 1559731985 - 301, 100, Cookie::Invalid),
            (|| 1559731985, 101, Cookie::Invalid),
        ];
        for (clock, host, wanted) in cases {
            assert_eq!(
                Cookies::new(&secret, clock).judge(&request, [198, 51, 100, host].into()),
                wanted
            );
        }
    }
}
