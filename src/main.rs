//! The `zonelet` binary.

fn main() -> std::process::ExitCode {
    zonelet::main()
}
