//! Reads master files (RFC 1035 section 5) as BIND does.

use std::path::Path;

use crate::diagnostic::Diagnostic;
use crate::name::Name;
use crate::record_type::RecordType;
use crate::store::Table;

/// The result of reading a zone. There is a table unless a diagnostic is an error.
pub struct Loaded {
    /// The zone.
    pub table: Option<Table>,
    /// Errors and warnings.
    pub diagnostics: Vec<Diagnostic>,
}

/// One record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ParsedRecord {
    /// Its name.
    pub name: Name,
    /// Its type.
    pub rtype: RecordType,
    /// Its TTL.
    pub ttl: u32,
    /// Its data in wire form.
    pub value: Vec<u8>,
}

/// Reads a zone from a file. Relative names start from `origin`, else the file's name less `.zone`.
pub fn load(path: &Path, origin: Option<&Name>) -> Loaded {
    let _ = origin;
    Loaded {
        table: None,
        diagnostics: vec![Diagnostic::error(path.display(), "cannot be read yet")],
    }
}

/// Reads a zone from text, which diagnostics call `label`. `$INCLUDE` is refused.
pub fn load_text(text: &[u8], label: &str, origin: &Name) -> Loaded {
    let _ = (text, origin);
    Loaded { table: None, diagnostics: vec![Diagnostic::error(label, "cannot be read yet")] }
}

/// Reads records that need not make up a zone. `$INCLUDE` is refused.
pub fn parse_records(
    text: &[u8],
    label: &str,
    origin: &Name,
    default_ttl: u32,
) -> Result<Vec<ParsedRecord>, Diagnostic> {
    let _ = (text, origin, default_ttl);
    Err(Diagnostic::error(label, "cannot be read yet"))
}
