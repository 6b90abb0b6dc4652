//! Services on a Linux without systemd, as in a container or WSL2: a script in a session of its
//! own, which starts its program again whenever that ends. Nothing starts it after a reboot.

use std::fs;
use std::path::PathBuf;

use super::{Id, Manager, Program, Service, Words, output, words};
use crate::program::quoted;
use crate::user_files;

pub struct Shell;

impl Manager for Shell {
    fn file(&self, Id { name, is_root }: &Id) -> anyhow::Result<PathBuf> {
        let folder = if *is_root { "/var/run".into() } else { user_files::state()? };
        Ok(folder.join(format!("{name}.sh")))
    }

    fn text(
        &self,
        service: &Service,
        Program { command, environment, revision }: &Program,
    ) -> String {
        let settings = environment.iter().map(|(name, value)| format!("{name}={}", quoted(value)));
        let line =
            Vec::from_iter(settings.chain(command.iter().map(|word| quoted(word)))).join(" ");
        format!(
            "# Written by zonelet install, revision {revision}.\n\
             exec >{} 2>&1\n\
             trap 'kill $!; wait; exit' TERM\n\
             while :; do {line} & wait $!; sleep 1 & wait $!; done\n",
            quoted(&log_file(service))
        )
    }

    fn is_running(&self, service: &Service) -> bool {
        !processes(service).is_empty()
    }

    /// It gets none of this shell's variables, as under a service manager.
    fn start(&self, service: &Service) -> Vec<Words> {
        let detach =
            r#"trap '' HUP; cd /; env -i PATH="$PATH" setsid sh "$0" </dev/null >/dev/null 2>&1 &"#;
        vec![words(&["sh", "-c", detach, &service.path()])]
    }

    /// A process that has ended has no command line, also where nobody reaps it.
    fn stop(&self, service: &Service) -> Vec<Words> {
        let end = "kill $0; for _ in $(seq 300); do grep -qa . /proc/$0/cmdline || break; sleep 0.1; done";
        processes(service).iter().map(|id| words(&["sh", "-c", end, id])).collect()
    }

    fn remove(&self, service: &Service) -> Vec<Words> {
        vec![words(&["rm", "-f", &service.path(), &log_file(service)])]
    }

    fn log(&self, service: &Service) -> String {
        format!("tail {}", quoted(&log_file(service)))
    }

    fn check(&self, _: &Service) -> anyhow::Result<()> {
        output(&words(&["setsid", "true"])).map(drop)
    }
}

fn log_file(service: &Service) -> String {
    service.file.with_extension("log").to_string_lossy().into()
}

/// Those that run the script. Unlike a file with their ids, this cannot be out of date.
fn processes(service: &Service) -> Vec<String> {
    let command_line = format!("sh\0{}\0", service.path());
    let all = fs::read_dir("/proc").into_iter().flatten().flatten();
    let own = all.filter(|it| {
        fs::read_to_string(it.path().join("cmdline")).is_ok_and(|it| it == command_line)
    });
    own.map(|process| process.file_name().to_string_lossy().into()).collect()
}
