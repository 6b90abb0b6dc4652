//! Where records come from. Like a program's own source, each reaches the server through its
//! [`Feed`](crate::Feed).

#[cfg(feature = "files")]
pub mod files;
#[cfg(feature = "kubernetes")]
pub mod kubernetes;
#[cfg(feature = "updates")]
pub mod secondary;
#[cfg(feature = "updates")]
pub mod written;
