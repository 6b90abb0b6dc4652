//! Tells when the files beside a kustomization are not the objects that it stands for.

use crate::setting::Setting;
use std::path::Path;

use serde_json::Value;

/// The names that kustomize looks for.
const FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The fields that can change or add hosts.
const TRANSFORMING: [&str; 10] = [
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "replacements",
    "vars",
    "components",
    "transformers",
    "generators",
    "helmCharts",
    "bases",
];
const MAX_SIZE: usize = 1 << 20;

pub fn is_kustomization(path: &Path) -> bool {
    path.file_name().is_some_and(|name| FILES.iter().any(|known| name == *known))
}

/// Why the folder must be rendered first, if `file` is its kustomization and `json` the content.
pub fn obstacle(file: &str, json: &str) -> Option<String> {
    if !is_kustomization(file.as_ref()) || json.len() > MAX_SIZE {
        return None;
    }
    let fields: Value = serde_json::from_str(json).ok()?;
    let items = |field: &str| fields[field].as_array().into_iter().flatten();
    let folder = Path::new(file).parent()?;
    let is_elsewhere = |path: &str| path.starts_with("..") || !folder.join(path).exists();
    let what = match TRANSFORMING.into_iter().find(|field| items(field).next().is_some()) {
        Some(field) => field,
        None if items("resources").filter_map(Value::as_str).any(is_elsewhere) => {
            "resources from elsewhere"
        }
        None if fields["commonAnnotations"].to_string().contains("dns") => "commonAnnotations",
        None => return None,
    };
    Some(format!(
        "zonelet does not apply this kustomization's {what}; render the folder with kubectl \
         kustomize, and give the result to {}",
        Setting::Manifests
    ))
}
