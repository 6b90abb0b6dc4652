//! Record data: from text to the wire form that the store holds, and back.

use crate::name::Name;
use crate::record_type::RecordType;

/// Why text or bytes are not data of a type; it names the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RdataError(String);

/// Reads data in master-file form. Names without a final dot are relative to `origin`.
pub fn parse(rtype: RecordType, text: &str, origin: &Name) -> Result<Vec<u8>, RdataError> {
    let _ = (text, origin);
    Err(RdataError(format!("{rtype} cannot be read yet")))
}

/// TXT data that holds exactly these bytes, split into strings of 255.
pub fn txt(text: &[u8]) -> Vec<u8> {
    if text.is_empty() {
        return vec![0];
    }
    text.chunks(255).flat_map(|chunk| [&[chunk.len() as u8], chunk].concat()).collect()
}

/// Checks uncompressed data from the wire.
pub fn validate(rtype: RecordType, value: &[u8]) -> Result<(), RdataError> {
    let _ = value;
    Err(RdataError(format!("{rtype} cannot be checked yet")))
}

/// The master-file form, in printable ASCII, which [`parse`] reads back.
pub fn to_text(rtype: RecordType, value: &[u8]) -> String {
    let _ = rtype;
    format!("\\# {} {}", value.len(), data_encoding::HEXUPPER.encode(value))
}
