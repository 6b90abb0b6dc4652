//! The watcher by itself: what wakes it, and what does not.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use tokio::time::timeout;

use super::{QUIET, Watcher};

const PATIENCE: Duration = Duration::from_secs(60);

async fn watching(path: &Path) -> Watcher {
    let mut watcher = Watcher::new(|path| path.extension().is_some_and(|e| e == "yes"));
    watcher.watch([path], true);
    expect_change(&mut watcher).await;
    watcher
}

async fn is_silent(watcher: &mut Watcher) -> bool {
    watcher.watch(watcher.paths.clone().iter().map(AsRef::as_ref), false);
    timeout(QUIET * 4, watcher.changed(None)).await.is_err()
}

/// Waits for a change, and then for its echoes to end.
async fn expect_change(watcher: &mut Watcher) {
    timeout(PATIENCE, watcher.changed(None)).await.expect("no change was reported");
    let echoes = async { while !is_silent(watcher).await {} };
    timeout(PATIENCE, echoes).await.expect("the watcher never came to rest");
}

#[tokio::test]
async fn reads_and_other_files_do_not_wake_it() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.yes"), "a").unwrap();
    let mut watcher = watching(folder.path()).await;
    fs::read(folder.path().join("a.yes")).unwrap();
    fs::write(folder.path().join("log"), "a").unwrap();
    assert!(is_silent(&mut watcher).await);
    fs::write(folder.path().join("b.yes"), "b").unwrap();
    expect_change(&mut watcher).await;
}

#[tokio::test]
async fn it_follows_folders_that_come_go_and_are_replaced() {
    let top = tempfile::tempdir().unwrap();
    let (folder, file) = (top.path().join("a/b"), top.path().join("a/b/file"));
    let mut watcher = watching(&file).await;
    for round in 0..3 {
        fs::create_dir_all(&folder).unwrap();
        expect_change(&mut watcher).await;
        fs::write(&file, "x").unwrap();
        expect_change(&mut watcher).await;
        match round {
            0 => fs::rename(&folder, top.path().join("old")).unwrap(),
            _ => fs::remove_dir_all(&folder).unwrap(),
        }
        expect_change(&mut watcher).await;
    }
}

#[tokio::test]
async fn it_survives_a_loop_of_links() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("link");
    symlink("link", &link).unwrap();
    let mut watcher = watching(&link).await;
    fs::remove_file(&link).unwrap();
    expect_change(&mut watcher).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn it_knows_a_file_is_being_written_even_through_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let (link, real) = (folder.path().join("link"), folder.path().join("other/real"));
    fs::create_dir(folder.path().join("other")).unwrap();
    let mut file = fs::File::create(real).unwrap();
    symlink("other/../other/real", &link).unwrap();
    let mut watcher = watching(&link).await;
    file.write_all(b"half").unwrap();
    expect_change(&mut watcher).await;
    assert!(watcher.is_being_written(&link));
    drop(file);
    expect_change(&mut watcher).await;
    assert!(!watcher.is_being_written(&link));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_that_is_closed_after_its_rename_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (partial, path) = (folder.path().join("partial"), folder.path().join("file"));
    let mut watcher = watching(&path).await;
    let mut file = fs::File::create(&partial).unwrap();
    file.write_all(b"a").unwrap();
    fs::rename(partial, &path).unwrap();
    drop(file);
    expect_change(&mut watcher).await;
    assert!(!watcher.may_be_written_in_place(&path));
    fs::write(&path, "b").unwrap();
    expect_change(&mut watcher).await;
    assert!(watcher.may_be_written_in_place(&path));
}
