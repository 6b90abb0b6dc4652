//! The library's errors.

use std::io;

use crate::invalid::{ErrorKind, Invalid};

/// Any error that a [`Source`](crate::Source) runs into, so that `?` works on all of them.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. The text names the cause and the fix, and [`Self::kind`] is for matching.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name, type, value, zone or setting could not be read.
    #[error("{0}")]
    Invalid(Invalid),
    /// The records would not be served, or would displace others on their name, and were not set.
    #[error("{0}")]
    NotServed(Invalid),
    /// A socket or a thread could not be had.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A source could not start.
    #[error("the source {name} cannot start: {cause}")]
    #[non_exhaustive]
    Source {
        /// The source's name.
        name: String,
        /// What it ran into.
        cause: SourceError,
    },
    /// A part of the server that cannot be restarted has failed.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Its cause.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Invalid(why) | Self::NotServed(why) => why.kind(),
            Self::Io(_) => ErrorKind::Io,
            Self::Source { .. } => ErrorKind::Source,
            Self::Failed(_) => ErrorKind::Failed,
        }
    }
}

impl From<Invalid> for Error {
    fn from(why: Invalid) -> Self {
        Self::Invalid(why)
    }
}
