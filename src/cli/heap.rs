//! Keeps a long-running server's memory level.

/// glibc gives each thread a heap of its own, and each heap keeps its greatest size. Lists from a
/// cluster land on any thread, so memory would step up with every reconnection until all had had
/// one. Sharing a heap costs queries nothing, since answering does not allocate.
///
/// Call it before any thread starts.
pub(super) fn share_between_threads() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "the standard library cannot tune the C allocator")]
    // SAFETY: the call takes two integers, and only sets a limit under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
