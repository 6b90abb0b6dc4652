//! A serial names one content: a version of a zone is a serial with a digest of its records.

use super::digest::digest;
use super::{Table, Zone};

/// What a secondary holds of a zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version {
    /// The serial that is served.
    pub serial: u32,
    /// See [`Zone::digest`].
    pub digest: u64,
}

impl Version {
    /// A serial that a write has stepped to, and that no secondary has got yet. Its digest is known
    /// only once the write is served, and is stored with the first transfer.
    pub fn reserved(serial: u32) -> Self {
        Self { serial, digest: 0 }
    }

    pub fn is_reserved(self) -> bool {
        self.digest == 0
    }

    /// Whether the two have one serial for different records.
    pub fn clashes_with(self, other: Option<Self>) -> bool {
        let other = other.filter(|other| !other.is_reserved());
        other.is_some_and(|other| other.serial == self.serial && other.digest != self.digest)
    }
}

impl Zone {
    /// `None` without a SOA.
    pub fn version(&self) -> Option<Version> {
        Some(Version { serial: self.serial()?, digest: self.digest() })
    }

    /// The same for the same records and keys within a signing period, whatever the serial.
    /// Only the first call for a file reads all of it.
    pub fn digest(&self) -> u64 {
        let of_file = |file: &Table| {
            let all = || file.iter().map(|(name, node)| digest(name, node));
            *file.digest.get_or_init(|| all().fold(0, u64::wrapping_add))
        };
        let signing =
            self.keys().map_or(0, |keys| keys.id().wrapping_add(self.signing_period.into()));
        self.file().map_or(0, of_file).wrapping_add(self.counts.digest).wrapping_add(signing)
    }
}
