//! zonelet beside other servers and a bare reflector. `docs/performance.md` has the method.
//!
//! `cargo bench --bench peers` runs every part; name parts after `--` to run only those.

#[cfg(target_os = "linux")]
#[path = "."]
mod linux {
    pub mod children;
    pub mod load;
    pub mod lossy;
    pub mod mmsg;
    pub mod parts;
    pub mod plot;
    pub mod servers;
    pub mod workload;
}

#[cfg(target_os = "linux")]
fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|a| !a.starts_with("--")).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["child", rest @ ..] => linux::children::run(rest),
        wanted => linux::parts::run(wanted),
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("this benchmark needs Linux");
}
