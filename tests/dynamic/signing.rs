//! Updates made by hand, for what `nsupdate` will not send or is too slow for.

use std::net::SocketAddr;
use std::time::SystemTime;

use hmac::{Hmac, KeyInit, Mac};

use super::lab::SECRET;
use crate::support::exchange_tcp;

pub fn wire(name: &str) -> Vec<u8> {
    let labels = name.split_terminator('.').chain([""]);
    labels.flat_map(|label| [&[label.len() as u8], label.as_bytes()].concat()).collect()
}

fn words(words: &[u16]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

pub fn record(name: &str, rtype: u16, class: u16, ttl: u16, data: &[u8]) -> Vec<u8> {
    [&wire(name), &words(&[rtype, class, 0, ttl, data.len() as u16]), data].concat()
}

pub fn add_address(name: &str, address: [u8; 4]) -> Vec<u8> {
    record(name, 1, 1, 60, &address)
}

pub fn update(zone: &str, prerequisites: &[Vec<u8>], changes: &[Vec<u8>]) -> Vec<u8> {
    let counts = [prerequisites.len() as u16, changes.len() as u16];
    let header = words(&[fastrand::u16(..), 5 << 11, 1, counts[0], counts[1], 0]);
    [header, wire(zone), words(&[6, 1]), prerequisites.concat(), changes.concat()].concat()
}

pub fn transfer_query(zone: &str) -> Vec<u8> {
    [words(&[1, 0, 1, 0, 0, 0]), wire(zone), words(&[252, 1])].concat()
}

/// How to sign with the key `sha256`.
pub struct Signing {
    /// Seconds to add to the time.
    pub skew: i64,
    pub fudge: u16,
    pub mac_length: usize,
}

pub const PROPERLY: Signing = Signing { skew: 0, fudge: 300, mac_length: 32 };

impl Signing {
    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
        let timers = [&(now + self.skew).to_be_bytes()[2..], &words(&[self.fudge])].concat();
        let (name, algorithm) = (wire("sha256"), wire("hmac-sha256"));
        let secret = data_encoding::BASE64.decode(SECRET.as_bytes()).unwrap();
        let mut mac = Hmac::<sha2::Sha256>::new_from_slice(&secret).unwrap();
        mac.update(&[message, &name, &words(&[255, 0, 0]), &algorithm, &timers, &[0; 4]].concat());
        let mac = &mac.finalize().into_bytes().repeat(2)[..self.mac_length];
        let data = [&algorithm, &timers, &words(&[mac.len() as u16]), mac, &message[..2], &[0; 4]];
        let mut signed = [message, &record("sha256", 250, 255, 0, &data.concat())].concat();
        signed[11] += 1;
        signed
    }
}

pub const NOERROR: u8 = 0;
pub const FORMERR: u8 = 1;
pub const SERVFAIL: u8 = 2;
pub const REFUSED: u8 = 5;
pub const NOTAUTH: u8 = 9;

pub fn rcode(reply: &[u8]) -> u8 {
    reply[3] & 15
}

/// Signs and sends a message. Returns the response code, if a reply came.
pub fn send_signed(server: SocketAddr, message: &[u8]) -> Option<u8> {
    exchange_tcp(server, &PROPERLY.sign(message)).ok().map(|reply| rcode(&reply))
}
