//! Why a text or a value is not taken.

/// What is wrong with some input, and how to write it instead. It does not say where the input
/// came from; the caller knows that.
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{text}")]
pub struct Invalid {
    text: String,
    kind: ErrorKind,
}

/// The cause of an [`Error`](crate::Error), for a program to match.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A domain name cannot be read.
    Name,
    /// A record type cannot be read.
    RecordType,
    /// A value or a TTL does not fit the record's type.
    Value,
    /// A zone's text or file cannot be read.
    ZoneFile,
    /// No zone holds the name, or it is outside a source's scope.
    OutsideZones,
    /// Something that is there already stands in the way, such as a CNAME or a delegation.
    Conflict,
    /// Such a record is never served there, as a CNAME at a zone's apex is not.
    Forbidden,
    /// A limit would be passed.
    Limit,
    /// A source or an upstream has yet to give what is needed.
    NotReady,
    /// See [`Error::Io`](crate::Error::Io).
    Io,
    /// See [`Error::Source`](crate::Error::Source).
    Source,
    /// See [`Error::Failed`](crate::Error::Failed).
    Failed,
    /// Any other, such as settings that do not go together.
    Other,
}

impl Invalid {
    /// From another error's text.
    pub(crate) fn from_error(why: impl std::fmt::Display) -> Self {
        why.to_string().into()
    }

    /// Its cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn of(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }
}

impl std::ops::Deref for Invalid {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl From<Invalid> for String {
    fn from(why: Invalid) -> Self {
        why.text
    }
}

impl From<String> for Invalid {
    fn from(text: String) -> Self {
        Self { text, kind: ErrorKind::Other }
    }
}

impl From<&str> for Invalid {
    fn from(why: &str) -> Self {
        why.to_owned().into()
    }
}

/// An [`Invalid`], from arguments as for `format!`.
macro_rules! invalid {
    ($($argument:tt)*) => {
        $crate::invalid::Invalid::from(format!($($argument)*))
    };
}
