//! Where the user's files lie, by the XDG Base Directory Specification.
#![cfg_attr(not(feature = "kubernetes"), allow(dead_code, reason = "only `install` writes them"))]

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context as _;

/// The folder that `variable` names, or else this one below the home folder.
pub fn folder(variable: &str, at_home: &str) -> anyhow::Result<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    named.or_else(|| Some(std::env::home_dir()?.join(at_home))).context("HOME is not set")
}

/// The key that `install` makes, and `set` uses.
pub fn api_key() -> anyhow::Result<PathBuf> {
    Ok(folder("XDG_CONFIG_HOME", ".config")?.join("zonelet/api-key"))
}

/// Where written records are kept, unless a folder is named.
pub fn state() -> anyhow::Result<PathBuf> {
    Ok(folder("XDG_STATE_HOME", ".local/state")?.join("zonelet"))
}

/// Removes a file or folder of the user's, and the folders that were only there for it.
pub fn remove_with_empty_folders(path: &Path) -> anyhow::Result<()> {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path)?,
        Ok(_) => fs::remove_file(path)?,
        Err(_) => {}
    }
    let home = std::env::home_dir();
    let mut parents = path.ancestors().skip(1).take_while(|it| Some(*it) != home.as_deref());
    _ = parents.try_for_each(fs::remove_dir);
    Ok(())
}

/// Writes a file that only its owner can read. It is whole at any moment.
pub fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    let folder = path.parent().context("no folder")?;
    fs::create_dir_all(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&file, text)?;
    Ok(file.persist(path).map(drop)?)
}
