//! What people write and read: text files, values in settings, and errors with their lines.

pub mod file;
#[cfg(feature = "files")]
pub mod mistaken;
pub mod problem;
pub mod values;
