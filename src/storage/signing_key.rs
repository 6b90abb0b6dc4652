//! A zone's DNSSEC keys as they are kept, and which of them signs what.

use std::sync::Arc;

use crate::authority::signing;
use crate::dns::dnssec::Dnskey;
use crate::dns::dnssec::private_key::{Algorithm, PrivateKey};
use crate::invalid::Invalid;

/// Each active one adds a signature to answers.
const MAX_IN_ZONE: usize = 16;

/// One key, with PowerDNS's switches.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SigningKey {
    pub id: u32,
    /// Those of its DNSKEY.
    pub flags: u16,
    /// Whether it signs.
    pub is_active: bool,
    /// Whether it is in the DNSKEY set.
    pub is_published: bool,
    pub private: Arc<PrivateKey>,
}

/// What a key signs: the keys, the rest of the zone, or both.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Ksk,
    Zsk,
    Csk,
}

impl SigningKey {
    pub const ZONE_FLAGS: u16 = 256;
    pub const ENTRY_POINT_FLAGS: u16 = 257;

    /// What a zone gets unless it asks for more.
    pub fn generate() -> Result<Self, Invalid> {
        let private = PrivateKey::generate(Algorithm::EcdsaP256Sha256, None)?.into();
        let flags = Self::ENTRY_POINT_FLAGS;
        Ok(Self { id: 0, flags, is_active: true, is_published: true, private })
    }

    pub fn dnskey(&self) -> Dnskey {
        self.private.dnskey(self.flags)
    }
}

/// All keys of one zone.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SigningKeys(pub Vec<SigningKey>);

impl SigningKeys {
    /// Whether the zone is signed.
    pub fn are_active(&self) -> bool {
        self.0.iter().any(|key| key.is_active)
    }

    pub fn add(&mut self, key: SigningKey) -> Result<(), Invalid> {
        if self.0.len() >= MAX_IN_ZONE {
            return Err(invalid!("a zone is limited to {MAX_IN_ZONE} signing keys; delete one"));
        }
        self.0.push(key);
        Ok(())
    }

    /// As in PowerDNS, the work is split only while an algorithm has an active key of each kind.
    pub fn role(&self, key: &SigningKey) -> Role {
        let is_entry_point = |key: &SigningKey| key.flags & 1 != 0;
        let is_peer =
            |it: &&SigningKey| it.is_active && it.private.algorithm == key.private.algorithm;
        let has = |kind| self.0.iter().filter(is_peer).any(|it| is_entry_point(it) == kind);
        match (has(true) && has(false), is_entry_point(key)) {
            (false, _) => Role::Csk,
            (true, true) => Role::Ksk,
            (true, false) => Role::Zsk,
        }
    }

    /// The keys for the store, which are none unless one is active.
    pub fn in_use(&self) -> Vec<signing::Key> {
        let in_use = |key: &SigningKey| signing::Key {
            public: key.dnskey(),
            private: key.private.clone(),
            is_published: key.is_published,
            signs_keys: key.is_active && self.role(key) != Role::Zsk,
            signs_data: key.is_active && self.role(key) != Role::Ksk,
        };
        self.0.iter().filter(|_| self.are_active()).map(in_use).collect()
    }
}
