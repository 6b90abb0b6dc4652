//! Services as launchd jobs.

use std::path::PathBuf;

use anyhow::Context as _;

use super::{Id, Manager, Program, Service, Words, output, user_id, words};
use crate::program::quoted;
use crate::user_files;

pub struct Launchd;

impl Manager for Launchd {
    fn file(&self, Id { name, is_root }: &Id) -> anyhow::Result<PathBuf> {
        let folder: PathBuf = match is_root {
            true => "/Library/LaunchDaemons".into(),
            false => user_files::folder("HOME", "")?.join("Library/LaunchAgents"),
        };
        Ok(folder.join(format!("{name}.plist")))
    }

    fn text(
        &self,
        service: &Service,
        Program { command, environment, revision }: &Program,
    ) -> String {
        let string = |text: &str| {
            format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;"))
        };
        let setting = |(name, value): &(_, String)| format!("<key>{name}</key>{}", string(value));
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <!-- Written by zonelet install, revision {revision}. -->\n\
             <plist version=\"1.0\"><dict>\n\
             <key>Label</key>{}\n\
             <key>ProgramArguments</key><array>{}</array>\n\
             <key>EnvironmentVariables</key><dict>{}</dict>\n\
             <key>StandardErrorPath</key>{}\n\
             <key>KeepAlive</key><true/>\n\
             </dict></plist>\n",
            string(&service.id.name),
            String::from_iter(command.iter().map(|word| string(word))),
            String::from_iter(environment.iter().map(setting)),
            string(&log_file(service)),
        )
    }

    fn is_running(&self, service: &Service) -> bool {
        output(&words(&["launchctl", "print", &job(service)])).is_ok()
    }

    fn start(&self, service: &Service) -> Vec<Words> {
        vec![words(&["launchctl", "bootstrap", &domain(service), &service.path()])]
    }

    /// `bootout` returns before the job is gone, and until then `bootstrap` fails.
    fn stop(&self, service: &Service) -> Vec<Words> {
        let job = job(service);
        let wait =
            format!("for _ in $(seq 150); do launchctl print {job} || break; sleep 0.2; done");
        let bootout = words(&["sh", "-c", &format!("launchctl bootout {job} && {wait}")]);
        Vec::from_iter(service.is_running().then_some(bootout))
    }

    fn remove(&self, service: &Service) -> Vec<Words> {
        vec![words(&["rm", "-f", &service.path(), &log_file(service)])]
    }

    fn log(&self, service: &Service) -> String {
        format!("tail {}", quoted(&log_file(service)))
    }

    fn check(&self, service: &Service) -> anyhow::Result<()> {
        let fix = "launchd runs your services only while you are logged in at the screen";
        output(&words(&["launchctl", "print", &domain(service)])).map(drop).context(fix)
    }
}

/// launchd keeps no log. This one lies in `Logs`, beside the folder of the service's file.
fn log_file(Service { id, file, .. }: &Service) -> String {
    format!("{}/Logs/{}.log", file.ancestors().nth(2).unwrap_or(file).display(), id.name)
}

fn job(service: &Service) -> String {
    format!("{}/{}", domain(service), service.id.name)
}

fn domain(service: &Service) -> String {
    if service.id.is_root { "system".into() } else { format!("gui/{}", user_id()) }
}
