//! The `zonelet` binary.

#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
mod static_glibc;

fn main() -> std::process::ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    static_glibc::use_only_built_in_lookups();
    zonelet::main()
}
