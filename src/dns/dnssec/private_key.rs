//! Private keys, in the text form that BIND and PowerDNS share.
//!
//! ring signs wherever it can, being several times faster. It makes no RSA keys,
//! and refuses the short RSA keys and the SHA-1 that old zones have.

use std::fmt;
use std::str::FromStr;

use data_encoding::BASE64;
use ring::agreement::{self, EphemeralPrivateKey};
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair};
use rsa::BoxedUint;
use rsa::traits::{PrivateKeyParts, PublicKeyParts};

use super::{Dnskey, Sign};
use crate::invalid::Invalid;

const MAX_TEXT: usize = 8192;
const RSA_BITS: std::ops::RangeInclusive<usize> = 1024..=4096;
const RSA_FIELDS: [&str; 8] = [
    "Modulus",
    "PublicExponent",
    "PrivateExponent",
    "Prime1",
    "Prime2",
    "Exponent1",
    "Exponent2",
    "Coefficient",
];

/// The algorithms that can sign, with PowerDNS's names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Algorithm {
    RsaSha1 = 5,
    #[strum(serialize = "RSASHA1-NSEC3-SHA1")]
    RsaSha1Nsec3 = 7,
    RsaSha256 = 8,
    RsaSha512 = 10,
    EcdsaP256Sha256 = 13,
    EcdsaP384Sha384 = 14,
    Ed25519 = 15,
}

/// Reads a name or a number.
impl FromStr for Algorithm {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let all = <Self as strum::VariantArray>::VARIANTS;
        let text = match &*text.to_ascii_uppercase() {
            "ECDSA256" => "13".into(),
            "ECDSA384" => "14".into(),
            other => other.to_owned(),
        };
        let is_meant = |it: &&Self| it.to_string() == text || text.parse() == Ok(**it as u8);
        all.iter().find(is_meant).copied().ok_or_else(|| {
            let known = Vec::from_iter(all.iter().map(Self::to_string));
            invalid!("the algorithm must be one of {}", known.join(", "))
        })
    }
}

impl Algorithm {
    /// The size of its keys, unless that is chosen, as for RSA.
    fn fixed_bits(self) -> Option<usize> {
        match self {
            Self::EcdsaP256Sha256 | Self::Ed25519 => Some(256),
            Self::EcdsaP384Sha384 => Some(384),
            _ => None,
        }
    }
}

enum Pair {
    Ecdsa(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
    Rsa(signature::RsaKeyPair, &'static dyn signature::RsaEncoding),
    OldRsa(rsa::PrivateKey),
}

/// A key that can sign. Neither its errors nor its `Debug` form show a secret.
pub struct PrivateKey {
    pub algorithm: Algorithm,
    #[cfg_attr(not(feature = "powerdns"), allow(dead_code, reason = "only the API shows it"))]
    pub bits: usize,
    /// The key field of its DNSKEY.
    public: Vec<u8>,
    /// The fields of the text form, by name.
    fields: Vec<(&'static str, Vec<u8>)>,
    pair: Pair,
}

impl PrivateKey {
    /// Makes a key. RSA needs `bits`, and may take seconds.
    pub fn generate(algorithm: Algorithm, bits: Option<usize>) -> Result<Self, Invalid> {
        let no_randomness = |why: &dyn fmt::Display| invalid!("no key can be made: {why}");
        match (algorithm.fixed_bits(), bits) {
            (Some(fixed), _) if bits.is_none_or(|bits| bits == fixed) => {
                let mut secret = vec![0; fixed / 8];
                getrandom::fill(&mut secret).map_err(|why| no_randomness(&why))?;
                Self::on_curve(algorithm, secret).ok_or_else(|| no_randomness(&"try again"))
            }
            (Some(fixed), _) => Err(invalid!("a key for {algorithm} has {fixed} bits")),
            (None, Some(bits)) if RSA_BITS.contains(&bits) => {
                let key = rsa::PrivateKey::new(&mut getrandom::SysRng, bits);
                let key = key.map_err(|why| no_randomness(&why))?;
                Self::rsa(algorithm, key).ok_or_else(|| no_randomness(&"try again"))
            }
            (None, _) => Err(invalid!("a key for {algorithm} needs a size of 1024 to 4096 bits")),
        }
    }

    fn on_curve(algorithm: Algorithm, secret: Vec<u8>) -> Option<Self> {
        let bits = algorithm.fixed_bits()?;
        // A number may come without its leading zeros.
        let secret = [vec![0; (bits / 8).checked_sub(secret.len())?], secret].concat();
        let ecdsa = |curve, signing| {
            let (point, random) = (public_point(curve, &secret)?, SystemRandom::new());
            let pair =
                EcdsaKeyPair::from_private_key_and_public_key(signing, &secret, &point, &random);
            Some((point[1..].to_vec(), Pair::Ecdsa(pair.ok()?)))
        };
        let (public, pair) = match algorithm {
            Algorithm::EcdsaP256Sha256 => {
                ecdsa(&agreement::ECDH_P256, &signature::ECDSA_P256_SHA256_FIXED_SIGNING)?
            }
            Algorithm::EcdsaP384Sha384 => {
                ecdsa(&agreement::ECDH_P384, &signature::ECDSA_P384_SHA384_FIXED_SIGNING)?
            }
            _ => {
                let pair = Ed25519KeyPair::from_seed_unchecked(&secret).ok()?;
                (pair.public_key().as_ref().to_vec(), Pair::Ed25519(pair))
            }
        };
        Some(Self { algorithm, bits, public, fields: vec![("PrivateKey", secret)], pair })
    }

    fn rsa(algorithm: Algorithm, key: rsa::PrivateKey) -> Option<Self> {
        let [p, q] = key.primes() else { return None };
        let coefficient = key.crt_coefficient()?;
        let numbers: [&BoxedUint; 8] =
            [key.n(), key.e(), key.d(), p, q, key.dp()?, key.dq()?, &coefficient];
        let numbers = numbers.map(|number| number.to_be_bytes_trimmed_vartime().into_vec());
        let [n, e, d, p, q, dp, dq, coefficient] = &numbers;
        let bits = n.len() * 8 - n.first()?.leading_zeros() as usize;
        // RFC 3110 section 2.
        let public = [&[u8::try_from(e.len()).ok()?], &e[..], n].concat();
        let in_ring = signature::RsaKeyPair::from_components(&ring::rsa::KeyPairComponents {
            public_key: ring::rsa::PublicKeyComponents { n, e },
            d,
            p,
            q,
            dP: dp,
            dQ: dq,
            qInv: coefficient,
        });
        let pair = match (algorithm, in_ring) {
            (Algorithm::RsaSha256, Ok(pair)) => Pair::Rsa(pair, &signature::RSA_PKCS1_SHA256),
            (Algorithm::RsaSha512, Ok(pair)) => Pair::Rsa(pair, &signature::RSA_PKCS1_SHA512),
            _ => Pair::OldRsa(key),
        };
        let fields = RSA_FIELDS.into_iter().zip(numbers).collect();
        RSA_BITS.contains(&bits).then_some(Self { algorithm, bits, public, fields, pair })
    }

    /// Its public half.
    pub fn dnskey(&self, flags: u16) -> Dnskey {
        Dnskey([&flags.to_be_bytes()[..], &[3, self.algorithm as u8], &self.public].concat())
    }

    /// The text form, which holds the secret.
    pub fn reveal(&self) -> String {
        let (name, number) = (self.algorithm, self.algorithm as u8);
        let line = |(field, value): &(_, Vec<u8>)| format!("{field}: {}\n", BASE64.encode(value));
        let lines: String = self.fields.iter().map(line).collect();
        format!("Private-key-format: v1.2\nAlgorithm: {number} ({name})\n{lines}")
    }
}

/// ring derives a public key only from a secret that it has drawn itself, so it is made to draw this
/// one. The key pair then checks that the two belong together.
#[allow(deprecated, reason = "ring 0.17 has no other way to hand it a secret")]
fn public_point(curve: &'static agreement::Algorithm, secret: &[u8]) -> Option<Vec<u8>> {
    let chosen = ring::test::rand::FixedSliceRandom { bytes: secret };
    let point = EphemeralPrivateKey::generate(curve, &chosen).ok()?.compute_public_key().ok()?;
    Some(point.as_ref().into())
}

impl FromStr for PrivateKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > MAX_TEXT {
            return Err(invalid!("a private key is limited to {MAX_TEXT} bytes"));
        }
        let field = |name: &str| {
            let mut lines = text.lines().filter_map(|line| line.split_once(':'));
            let line = lines.find(|(key, _)| key.trim().eq_ignore_ascii_case(name));
            let lacks = || format!("the private key lacks its {name} line; use BIND's format");
            line.map(|(_, value)| value.trim()).ok_or_else(lacks)
        };
        let bytes = |name| {
            let decoded = BASE64.decode(field(name)?.as_bytes());
            decoded.map_err(|_| format!("the private key's {name} line is not base 64"))
        };
        let algorithm: Algorithm = field("Algorithm")?.split(' ').next().unwrap_or("").parse()?;
        if algorithm.fixed_bits().is_some() {
            let key = Self::on_curve(algorithm, bytes("PrivateKey")?);
            return key.ok_or_else(|| invalid!("the private key is not one for {algorithm}"));
        }
        let [n, e, d, p, q, ..] =
            RSA_FIELDS.map(|name| bytes(name).map(|it| BoxedUint::from_be_slice_vartime(&it)));
        let key = rsa::PrivateKey::from_components(n?, e?, d?, vec![p?, q?]).ok();
        let key = key.and_then(|key| Self::rsa(algorithm, key));
        key.ok_or_else(|| "the private key is not an RSA key of 1024 to 4096 bits".into())
    }
}

impl Sign for PrivateKey {
    fn sign(&self, data: &[u8]) -> Option<Vec<u8>> {
        match &self.pair {
            Pair::Ecdsa(pair) => Some(pair.sign(&SystemRandom::new(), data).ok()?.as_ref().into()),
            Pair::Ed25519(pair) => Some(pair.sign(data).as_ref().into()),
            Pair::Rsa(pair, encoding) => {
                let mut signature = vec![0; pair.public().modulus_len()];
                pair.sign(*encoding, &SystemRandom::new(), data, &mut signature).ok()?;
                Some(signature)
            }
            Pair::OldRsa(key) => match self.algorithm {
                Algorithm::RsaSha256 => key.pkcs1v15_sign::<sha2::Sha256>(data).ok(),
                Algorithm::RsaSha512 => key.pkcs1v15_sign::<sha2::Sha512>(data).ok(),
                _ => key.pkcs1v15_sign::<sha1::Sha1>(data).ok(),
            },
        }
    }
}

impl PartialEq for PrivateKey {
    fn eq(&self, other: &Self) -> bool {
        (self.algorithm, &self.public) == (other.algorithm, &other.public)
    }
}

impl Eq for PrivateKey {}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a private key for {}", self.algorithm)
    }
}
