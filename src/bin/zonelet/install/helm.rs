//! The release of the chart that is built into this binary.

use std::process::Command;

use anyhow::Context as _;
use include_dir::{Dir, include_dir};
use serde_json::{Value, json};

use super::NAME;
use super::steps::Steps;
use crate::VERSION;
use crate::api::{Api, each, text};
use crate::program::output_of;

static CHART: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/deploy/chart");

/// What Helm has on record.
pub struct Release {
    latest: Value,
    history: Value,
}

impl Release {
    pub fn read(api: &Api) -> anyhow::Result<Self> {
        let latest = latest(api)?;
        let history = match text(&latest["info"]["status"]) {
            "" | "uninstalling" => Value::Null,
            _ => helm(api, &["history", NAME, "--output=json"], "")?.parse()?,
        };
        Ok(Self { latest, history })
    }

    /// The last revision that Helm has completed.
    fn deployed(&self) -> Option<&Value> {
        let has_run = |it: &&Value| ["deployed", "superseded"].contains(&text(&it["status"]));
        each(&self.history).filter(has_run).max_by_key(|it| it["revision"].as_u64())
    }

    /// The version of the zonelet that has deployed it, unless that is this one.
    pub fn other_version(&self) -> Option<&str> {
        self.deployed().map(|it| text(&it["app_version"])).filter(|it| *it != VERSION)
    }

    /// Whether a zonelet of this version has made any of its revisions.
    pub fn has_had_version(&self, version: &str) -> bool {
        each(&self.history).any(|it| it["app_version"] == version)
    }

    pub fn exists(&self) -> bool {
        !self.latest.is_null()
    }

    pub fn has_worked(&self) -> bool {
        self.deployed().is_some()
    }

    /// Helm refuses to upgrade a release that it was killed in the middle of.
    fn is_interrupted(&self) -> bool {
        self.exists() && !["deployed", "failed"].contains(&text(&self.latest["info"]["status"]))
    }

    /// The values that were given, without the chart's defaults.
    pub fn values(&self) -> Value {
        values_of(&self.latest)
    }

    pub fn upgrade(&self, steps: &mut Steps, api: &Api, values: &Value) -> anyhow::Result<()> {
        if self.is_interrupted() {
            self.roll_back(steps, api)?;
        }
        let is_deployed = self.latest["info"]["status"] == "deployed";
        let mut details = format!("values: {values}\n");
        if is_deployed || steps.dry_run {
            let wanted = render(api, values, &[])?;
            let (old, new) = (objects(&self.latest), objects(&wanted));
            if is_deployed && old == new && self.values() == *values {
                steps.found("the Helm release, which is up to date");
                return Ok(());
            }
            details.extend(
                new.iter().filter(|it| !old.contains(it)).map(|it| format!("--- apply\n{it}\n")),
            );
            details.extend(
                old.iter()
                    .filter(|it| !new.contains(it))
                    .map(|it| format!("--- instead of\n{it}\n")),
            );
        }
        let verb = if self.has_worked() { "upgrade" } else { "install" };
        steps.change(&format!("{verb} the Helm release {NAME}"), &details, || {
            with_chart(api, "upgrade", values, &["--install", "--timeout=150s"]).map(drop)
        })
    }

    /// Goes back to the last revision that was complete when this was read, or to none.
    pub fn roll_back(&self, steps: &mut Steps, api: &Api) -> anyhow::Result<()> {
        let Some(deployed) = self.deployed() else { return self.uninstall(steps, api) };
        let revision = &deployed["revision"];
        steps.change(
            &format!("roll the Helm release {NAME} back to revision {revision}"),
            "",
            || helm(api, &["rollback", NAME, &revision.to_string(), "--no-hooks"], "").map(drop),
        )
    }

    /// The caller cleans up in place of the chart's hook, which needs an image that runs.
    pub fn uninstall(&self, steps: &mut Steps, api: &Api) -> anyhow::Result<()> {
        let details = objects(&self.latest).join("\n---\n");
        steps.change(&format!("uninstall the Helm release {NAME}"), &details, || {
            helm(api, &["uninstall", NAME, "--no-hooks", "--ignore-not-found"], "").map(drop)
        })
    }
}

/// The values of the release, if there is one. This spares Helm the reading of its history.
pub fn installed_values(api: &Api) -> anyhow::Result<Option<Value>> {
    let latest = latest(api)?;
    Ok((!latest.is_null()).then(|| values_of(&latest)))
}

/// Null if there is no release.
fn latest(api: &Api) -> anyhow::Result<Value> {
    match helm(api, &["status", NAME, "--output=json"], "") {
        Err(error) if error.to_string().ends_with("release: not found") => Ok(Value::Null),
        status => Ok(status?.parse()?),
    }
}

fn values_of(revision: &Value) -> Value {
    revision.get("config").cloned().unwrap_or(json!({}))
}

/// The name of the release's Service and config.
pub fn name_of(values: &Value) -> &str {
    values["fullnameOverride"].as_str().filter(|name| !name.is_empty()).unwrap_or(NAME)
}

/// Has Helm read each `KEY=VALUE` into the values.
pub fn with_sets(api: &Api, values: Value, sets: &[String]) -> anyhow::Result<Value> {
    if sets.is_empty() {
        return Ok(values);
    }
    let flags = Vec::from_iter(sets.iter().map(|set| format!("--set={set}")));
    Ok(render(api, &values, &Vec::from_iter(flags.iter().map(String::as_str)))?["config"].take())
}

/// The release that these values would make. Unlike `upgrade`, `install` tells that in any state.
fn render(api: &Api, values: &Value, flags: &[&str]) -> anyhow::Result<Value> {
    let flags = [flags, &["--dry-run=server", "--output=json"]].concat();
    Ok(with_chart(api, "install", values, &flags)?.parse()?)
}

fn objects(release: &Value) -> Vec<&str> {
    let documents = text(&release["manifest"]).split("\n---\n");
    documents.map(|it| it.trim_start_matches("---").trim()).filter(|it| !it.is_empty()).collect()
}

fn with_chart(api: &Api, verb: &str, values: &Value, flags: &[&str]) -> anyhow::Result<String> {
    let chart = tempfile::tempdir()?;
    CHART.extract(&chart)?;
    let folder = chart.path().to_str().context("TMPDIR is not UTF-8")?;
    helm(api, &[&[verb, NAME, folder, "--values=-"], flags].concat(), &values.to_string())
}

fn helm(api: &Api, arguments: &[&str], input: &str) -> anyhow::Result<String> {
    let mut helm = Command::new("helm");
    helm.args(arguments).args(["--namespace", NAME, "--kube-context", &api.context]);
    output_of(&mut helm, input)
}
