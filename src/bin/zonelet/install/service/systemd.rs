//! Services as systemd units.

use std::path::PathBuf;

use anyhow::Context as _;

use super::{Id, Manager, Program, Service, Words, output, words};
use crate::user_files;

pub struct Systemd;

impl Manager for Systemd {
    fn file(&self, Id { name, is_root }: &Id) -> anyhow::Result<PathBuf> {
        let folder: PathBuf = match is_root {
            true => "/etc/systemd/system".into(),
            false => user_files::folder("XDG_CONFIG_HOME", ".config")?.join("systemd/user"),
        };
        Ok(folder.join(format!("{name}.service")))
    }

    fn text(
        &self,
        service: &Service,
        Program { command, environment, revision }: &Program,
    ) -> String {
        // systemd reads a JSON string's escapes, and has specifiers and variables besides.
        let escaped = |word: &str| serde_json::Value::from(word).to_string().replace('%', "%%");
        let command = Vec::from_iter(command.iter().map(|word| escaped(word).replace('$', "$$")));
        let setting = |(name, value): &(_, _)| {
            format!("Environment={}\n", escaped(&format!("{name}={value}")))
        };
        format!(
            "# Written by zonelet install, revision {revision}.\n\
             [Unit]\nDescription={}\nStartLimitIntervalSec=0\n\n\
             [Service]\nExecStart={}\n{}Restart=always\nRestartSec=1\n\n\
             [Install]\nWantedBy={}.target\n",
            service.id.name,
            command.join(" "),
            String::from_iter(environment.iter().map(setting)),
            if service.id.is_root { "multi-user" } else { "default" },
        )
    }

    fn is_running(&self, service: &Service) -> bool {
        output(&systemctl(service, &["is-active", &service.id.name])).is_ok()
    }

    fn start(&self, service: &Service) -> Vec<Words> {
        // `enable` also has systemd read the file.
        vec![
            systemctl(service, &["enable", &service.id.name]),
            systemctl(service, &["restart", &service.id.name]),
        ]
    }

    fn stop(&self, service: &Service) -> Vec<Words> {
        Vec::from_iter(
            service.is_installed().then(|| systemctl(service, &["stop", &service.id.name])),
        )
    }

    fn remove(&self, service: &Service) -> Vec<Words> {
        vec![
            systemctl(service, &["disable", "--no-reload", &service.id.name]),
            words(&["rm", &service.path()]),
            systemctl(service, &["daemon-reload"]),
        ]
    }

    fn log(&self, Service { id, .. }: &Service) -> String {
        format!("journalctl {}-u {}", if id.is_root { "" } else { "--user " }, id.name)
    }

    fn check(&self, service: &Service) -> anyhow::Result<()> {
        let fix = "systemd runs no services for this login; log in directly, and not through su";
        output(&systemctl(service, &["show", "--property=Version"])).map(drop).context(fix)
    }
}

fn systemctl(service: &Service, arguments: &[&str]) -> Words {
    let scope = if service.id.is_root { "--system" } else { "--user" };
    words(&[&["systemctl", scope], arguments].concat())
}
