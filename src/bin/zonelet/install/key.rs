//! The API key, which `zonelet set`, the host's server and the cluster's all hold.

use data_encoding::{BASE64, HEXLOWER};
use serde_json::json;
use zonelet::support::read_key_file;

use super::own;
use super::steps::Steps;
use crate::api::Api;
use crate::user_files::{self, remove_with_empty_folders};

pub const SECRET: &str = "zonelet-api-key";
/// Tells a key that was made here from one of the user's, which `uninstall` leaves.
const PREFIX: &str = "installed-";

pub fn exists() -> bool {
    user_files::api_key().is_ok_and(|path| path.exists())
}

/// Reads the key, or makes one.
pub fn provide(steps: &mut Steps) -> anyhow::Result<String> {
    let path = user_files::api_key()?;
    if path.exists() {
        return Ok(read_key_file(&path)?);
    }
    let mut random = [0; 24];
    getrandom::fill(&mut random)?;
    let key = format!("{PREFIX}{}", HEXLOWER.encode(&random));
    steps.change(&format!("write an API key to {}", path.display()), "", || {
        user_files::write(&path, &format!("{key}\n"))
    })?;
    Ok(key)
}

pub fn remove(steps: &mut Steps) -> anyhow::Result<()> {
    let path = user_files::api_key()?;
    if !read_key_file(&path).is_ok_and(|key| key.starts_with(PREFIX)) {
        return Ok(());
    }
    steps.change(&format!("remove {}", path.display()), "", || remove_with_empty_folders(&path))
}

/// Gives the key to the cluster.
pub fn share(steps: &mut Steps, api: &Api) -> anyhow::Result<()> {
    let (path, key) = (own(&format!("secrets/{SECRET}")), provide(steps)?);
    let data = json!({"apiKey": BASE64.encode(key.as_bytes())});
    if api.get(&path)?["data"] == data {
        return Ok(());
    }
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}, "data": data});
    steps.change(&format!("put the API key into the Secret {SECRET}"), "", || {
        api.apply(&path, &secret)
    })
}

pub fn unshare(steps: &mut Steps, api: &Api) -> anyhow::Result<()> {
    let path = own(&format!("secrets/{SECRET}"));
    if api.get(&path)?.is_null() {
        return Ok(());
    }
    steps.change(&format!("delete the Secret {SECRET}"), "", || api.delete(&path))
}
