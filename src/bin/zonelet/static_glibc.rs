//! Keeps a statically linked glibc from loading the host's NSS modules, such as `systemd`, `resolve`
//! or `mdns4`. They are built for the host's own glibc, and crash this one.
#![allow(unsafe_code, reason = "it calls the C library")]

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Call it before any other thread runs.
pub fn use_only_built_in_lookups() {
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both strings end in a NUL and last for good, and no lookup is under way.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
