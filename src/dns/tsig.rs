//! Transaction signatures (RFC 8945). hickory-proto's are SHA-2 only, while ACME clients default
//! to MD5 or SHA-1. Times are in Unix seconds.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use data_encoding::BASE64;
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use subtle::ConstantTimeEq;

use crate::dns::name::{self, Name};
use crate::dns::record_type::RecordType;
use crate::dns::wire::{HEADER, Message, WireRecord, class, with_length};
use crate::invalid::Invalid;

/// How far a signer's clock may be from ours, in seconds, however much it asks for.
pub const MAX_FUDGE: u16 = 300;
const MAX_SECRET: usize = 512;
/// How many messages in a row may go unsigned within a reply.
const MAX_UNSIGNED: usize = 99;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Algorithm {
    Md5,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
}

impl Algorithm {
    const ALL: [Self; 6] =
        [Self::Md5, Self::Sha1, Self::Sha224, Self::Sha256, Self::Sha384, Self::Sha512];

    fn wire_name(self) -> &'static [u8] {
        match self {
            Self::Md5 => b"\x08hmac-md5\x07sig-alg\x03reg\x03int\0",
            Self::Sha1 => b"\x09hmac-sha1\0",
            Self::Sha224 => b"\x0bhmac-sha224\0",
            Self::Sha256 => b"\x0bhmac-sha256\0",
            Self::Sha384 => b"\x0bhmac-sha384\0",
            Self::Sha512 => b"\x0bhmac-sha512\0",
        }
    }

    /// The length of a MAC, which is also that of a good secret.
    pub fn size(self) -> usize {
        match self {
            Self::Md5 => 16,
            Self::Sha1 => 20,
            Self::Sha224 => 28,
            Self::Sha256 => 32,
            Self::Sha384 => 48,
            Self::Sha512 => 64,
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        name::first_label(self.wire_name()).escape_ascii().fmt(f)
    }
}

impl FromStr for Algorithm {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = text.parse::<Name>().unwrap_or_else(|_| Name::root());
        let is_meant =
            |known: &Self| known.wire_name() == name.wire() || known.to_string() == name.host();
        Self::ALL.into_iter().find(is_meant).ok_or_else(|| {
            invalid!("the algorithm must be one of {}", Self::ALL.map(|a| a.to_string()).join(", "))
        })
    }
}

/// A shared secret. It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, PartialEq, Eq)]
pub struct Key {
    pub name: Name,
    pub algorithm: Algorithm,
    secret: Arc<[u8]>,
}

impl Key {
    pub fn from_base64(name: Name, algorithm: Algorithm, text: &str) -> Result<Self, Invalid> {
        match BASE64.decode(text.split_whitespace().collect::<String>().as_bytes()) {
            Ok(secret) if (1..=MAX_SECRET).contains(&secret.len()) => {
                Ok(Self { name, algorithm, secret: secret.into() })
            }
            _ => Err(invalid!(
                "the secret must be 1 to {MAX_SECRET} bytes in base64: openssl rand -base64 32"
            )),
        }
    }

    #[cfg(feature = "powerdns")]
    pub fn generate(name: Name, algorithm: Algorithm) -> Result<Self, getrandom::Error> {
        let mut secret = vec![0; algorithm.size().max(32)];
        getrandom::fill(&mut secret)?;
        Ok(Self { name, algorithm, secret: secret.into() })
    }

    pub fn secret_base64(&self) -> String {
        BASE64.encode(&self.secret)
    }

    fn mac(&self, parts: &[&[u8]]) -> Vec<u8> {
        fn with<D: EagerHash>(secret: &[u8], parts: &[&[u8]]) -> Vec<u8> {
            let mut mac = Hmac::<D>::new_from_slice(secret).expect("HMAC takes keys of any length");
            parts.iter().for_each(|part| mac.update(part));
            mac.finalize().into_bytes().to_vec()
        }
        let mac = match self.algorithm {
            Algorithm::Md5 => with::<md5::Md5>,
            Algorithm::Sha1 => with::<sha1::Sha1>,
            Algorithm::Sha224 => with::<sha2::Sha224>,
            Algorithm::Sha256 => with::<sha2::Sha256>,
            Algorithm::Sha384 => with::<sha2::Sha384>,
            Algorithm::Sha512 => with::<sha2::Sha512>,
        };
        mac(&self.secret, parts)
    }
}

/// Why a signature is not accepted. The numbers are TSIG error codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// The message is malformed, so its reply has no TSIG record (section 5.2.2.1).
    MacSize = 1,
    Signature = 16,
    Key = 17,
    Time = 18,
    Truncation = 22,
}

impl Failure {
    /// The mnemonic, and the likely cause.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::MacSize => ("FORMERR", "the MAC is too short or too long for its algorithm"),
            Self::Signature => ("BADSIG", "the secret is not the key's"),
            Self::Key => ("BADKEY", "no key has this name and algorithm"),
            Self::Time => ("BADTIME", "the clocks are too far apart"),
            Self::Truncation => ("BADTRUNC", "shortened MACs are not taken"),
        }
    }
}

/// The fields of a TSIG record.
#[derive(Clone)]
pub struct Signature {
    pub key_name: Name,
    pub algorithm: Name,
    pub mac: Vec<u8>,
    time: u64,
    fudge: u16,
    original_id: u16,
    error: u16,
    other: Vec<u8>,
}

impl Signature {
    /// Reads a TSIG record, if it is well formed.
    pub fn read(record: &WireRecord) -> Option<Self> {
        let (algorithm, mut rest) = name::split_off(&record.value)?;
        let time = rest.split_off(..6)?.iter().fold(0, |time, &byte| time << 8 | u64::from(byte));
        let word =
            |rest: &mut &[u8]| Some(u16::from_be_bytes(*rest.split_off(..2)?.first_chunk()?));
        let (fudge, mac_length) = (word(&mut rest)?, word(&mut rest)?);
        let mac = rest.split_off(..usize::from(mac_length))?.to_vec();
        let (original_id, error) = (word(&mut rest)?, word(&mut rest)?);
        let is_whole = usize::from(word(&mut rest)?) == rest.len();
        (is_whole && record.class == class::ANY && record.ttl == 0).then(|| Self {
            key_name: record.name.clone(),
            algorithm: Name::from_wire(algorithm),
            mac,
            time,
            fudge,
            original_id,
            error,
            other: rest.to_vec(),
        })
    }

    /// Checks the signature of `message`, from which [`strip`] has taken it (section 5.2).
    pub fn verify(&self, message: &[u8], key: Option<&Key>, now: u64) -> Result<(), Failure> {
        let key = key.filter(|key| key.algorithm.wire_name() == self.algorithm.wire());
        let id = self.original_id.to_be_bytes();
        let right = key.ok_or(Failure::Key)?.mac(&[&id, &message[2..], &self.variables()]);
        let length = self.mac.len();
        if !((right.len() / 2).max(10)..=right.len()).contains(&length) {
            Err(Failure::MacSize)
        } else if !bool::from(right[..length].ct_eq(&self.mac)) {
            Err(Failure::Signature)
        } else if !self.is_timely(now) {
            Err(Failure::Time)
        } else if length < right.len() {
            Err(Failure::Truncation)
        } else {
            Ok(())
        }
    }

    fn is_timely(&self, now: u64) -> bool {
        now.abs_diff(self.time) <= u64::from(self.fudge.min(MAX_FUDGE))
    }

    fn timers(&self) -> Vec<u8> {
        [&self.time.to_be_bytes()[2..], &self.fudge.to_be_bytes()].concat()
    }

    fn tail(&self) -> Vec<u8> {
        [&self.error.to_be_bytes()[..], &with_length(&self.other)].concat()
    }

    /// What a MAC covers besides the message (section 4.3.3).
    fn variables(&self) -> Vec<u8> {
        let names = [self.key_name.wire(), &CLASS_AND_TTL, self.algorithm.wire()].concat();
        [names, self.timers(), self.tail()].concat()
    }

    fn record(&self) -> Vec<u8> {
        let (mac, id) = (with_length(&self.mac), self.original_id.to_be_bytes());
        let data = [self.algorithm.wire(), &self.timers(), &mac, &id, &self.tail()].concat();
        let rtype = RecordType::TSIG.0.to_be_bytes();
        [self.key_name.wire(), &rtype, &CLASS_AND_TTL, &with_length(&data)].concat()
    }
}

const CLASS_AND_TTL: [u8; 6] = [0, class::ANY as u8, 0, 0, 0, 0];

fn count_additional(message: &mut [u8], change: i16) {
    let count = u16::from_be_bytes([message[HEADER - 2], message[HEADER - 1]]);
    message[HEADER - 2..HEADER].copy_from_slice(&count.wrapping_add_signed(change).to_be_bytes());
}

/// A message less the TSIG record that starts at `tsig_at`.
pub fn strip(packet: &[u8], tsig_at: usize) -> Vec<u8> {
    let mut message = packet[..tsig_at].to_vec();
    count_additional(&mut message, -1);
    message
}

/// Signs a request, or each message of a reply in turn.
pub struct Signer {
    /// `None` where the asker's key or MAC was wrong: the reply then goes unsigned.
    key: Option<Key>,
    /// The last signature of the exchange, whose MAC the next one covers.
    last: Signature,
    has_signed: bool,
}

impl Signer {
    /// For a request with this id.
    pub fn for_request(key: Key, id: u16) -> Self {
        let last = Signature {
            key_name: key.name.clone(),
            algorithm: Name::from_wire(key.algorithm.wire_name()),
            mac: Vec::new(),
            time: 0,
            fudge: MAX_FUDGE,
            original_id: id,
            error: 0,
            other: Vec::new(),
        };
        Self { key: Some(key), last, has_signed: false }
    }

    /// For the reply to a request, whether or not its signature held (section 5.3.2).
    pub fn for_reply(
        request: &Signature,
        key: Option<Key>,
        failure: Option<Failure>,
        now: u64,
    ) -> Self {
        let other = match failure {
            Some(Failure::Time) => now.to_be_bytes()[2..].to_vec(),
            _ => Vec::new(),
        };
        let error = failure.map_or(0, |failure| failure as u16);
        let key = key.filter(|_| !matches!(failure, Some(Failure::Key | Failure::Signature)));
        Self { key, last: Signature { error, other, ..request.clone() }, has_signed: false }
    }

    /// What checks the replies to the request that was signed.
    pub fn into_verifier(self) -> Option<Verifier> {
        let covered = with_length(&self.last.mac);
        Some(Verifier { key: self.key?, covered, unsigned: 0, is_first: true })
    }

    /// How many bytes [`Self::sign`] adds.
    pub fn size(&self) -> usize {
        let mac = self.key.as_ref().map_or(0, |key| key.algorithm.size());
        self.last.record().len() - self.last.mac.len() + mac
    }

    /// Appends a TSIG record to a complete message.
    pub fn sign(&mut self, message: &mut Vec<u8>, now: u64) {
        // An error repeats the asker's time, so that it passes the asker's own check.
        if self.last.error == 0 {
            (self.last.time, self.last.fudge) = (now, MAX_FUDGE);
        }
        let last = &self.last;
        let previous = if last.mac.is_empty() { Vec::new() } else { with_length(&last.mac) };
        let variables = if self.has_signed { last.timers() } else { last.variables() };
        let parts = [&previous, &last.original_id.to_be_bytes()[..], &message[2..], &variables];
        self.last.mac = self.key.as_ref().map(|key| key.mac(&parts)).unwrap_or_default();
        self.has_signed = true;
        message.extend(self.last.record());
        count_additional(message, 1);
    }
}

/// Checks each message of a reply in turn (section 5.3.1).
pub struct Verifier {
    key: Key,
    /// The last MAC, and the messages since.
    covered: Vec<u8>,
    unsigned: usize,
    is_first: bool,
}

impl Verifier {
    /// The error says what is wrong with the message.
    pub fn verify(&mut self, packet: &[u8], now: u64) -> Result<(), Invalid> {
        let Some((at, record)) = Message::tsig_of(packet) else {
            self.covered.extend(packet);
            self.unsigned += 1;
            let is_allowed = !self.is_first && self.unsigned <= MAX_UNSIGNED;
            return if is_allowed { Ok(()) } else { Err("its reply is not signed".into()) };
        };
        let signature = Signature::read(&record).ok_or("its signature is malformed")?;
        let failures = [Failure::Signature, Failure::Key, Failure::Time, Failure::Truncation];
        let key = self.key.name.host();
        if let Some(failure) = failures.into_iter().find(|it| *it as u16 == signature.error) {
            let (code, cause) = failure.describe();
            return Err(invalid!("it says {code} to the key {key}: {cause}"));
        }
        let (message, id) = (strip(packet, at), signature.original_id.to_be_bytes());
        let variables = if self.is_first { signature.variables() } else { signature.timers() };
        let right = self.key.mac(&[&self.covered, &id, &message[2..], &variables]);
        if !bool::from(right.ct_eq(&signature.mac)) {
            return Err(invalid!("its reply is not signed with the key {key}"));
        } else if !signature.is_timely(now) {
            return Err(Failure::Time.describe().1.into());
        }
        (self.covered, self.unsigned, self.is_first) = (with_length(&right), 0, false);
        Ok(())
    }

    /// Whether the last message was signed, as that of a reply must be.
    pub fn is_settled(&self) -> bool {
        self.unsigned == 0
    }
}
