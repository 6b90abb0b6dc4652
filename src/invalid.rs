//! Why a text or a value is not taken.

/// What is wrong with some input, and how to write it instead. It does not say where the input
/// came from; the caller knows that.
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl Invalid {
    /// From another error's text.
    pub(crate) fn from_error(why: impl std::fmt::Display) -> Self {
        Self(why.to_string())
    }
}

impl std::ops::Deref for Invalid {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<Invalid> for String {
    fn from(why: Invalid) -> Self {
        why.0
    }
}

impl From<String> for Invalid {
    fn from(why: String) -> Self {
        Self(why)
    }
}

impl From<&str> for Invalid {
    fn from(why: &str) -> Self {
        Self(why.into())
    }
}

/// An [`Invalid`], from arguments as for `format!`.
macro_rules! invalid {
    ($($argument:tt)*) => {
        $crate::invalid::Invalid::from(format!($($argument)*))
    };
}
