//! The database's file, which notices when something else has written to it. redb would go on with
//! the pages that it remembers, and so ruin both its own records and those that were copied in.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard};

use redb::StorageBackend;

const OVERWRITTEN: &str = "something else has written to it; restart zonelet to serve what it \
                               holds now, or delete it to have it written again from memory";
/// redb's header, which has the number and checksum of the last commits.
const HEADER: usize = 320;

/// A file's length and its header.
type Fingerprint = (u64, [u8; HEADER]);

/// Clones share it.
#[derive(Debug, Clone)]
pub struct OwnFile {
    pub file: Arc<File>,
    /// As the last write left it, or `None` once it has been seen to differ.
    left: Arc<Mutex<Option<Fingerprint>>>,
}

impl OwnFile {
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self { left: Arc::new(Mutex::new(Some(fingerprint(&file)?))), file: Arc::new(file) })
    }

    /// Fails from the moment at which the file is not as it was left.
    pub fn check(&self) -> io::Result<()> {
        self.checked().map(drop)
    }

    fn checked(&self) -> io::Result<MutexGuard<'_, Option<Fingerprint>>> {
        let mut left = self.left.lock().expect("not poisoned");
        if *left != Some(fingerprint(&self.file)?) {
            *left = None;
            return Err(io::Error::other(OVERWRITTEN));
        }
        Ok(left)
    }

    /// `expect` does to the fingerprint what `change` does to the file.
    fn change(
        &self,
        change: impl FnOnce(&File) -> io::Result<()>,
        expect: impl FnOnce(&mut Fingerprint),
    ) -> io::Result<()> {
        let mut left = self.checked()?;
        let outcome = change(&self.file);
        match outcome {
            Ok(()) => left.as_mut().map_or((), expect),
            // A write that fails may have been made in part.
            Err(_) => *left = Some(fingerprint(&self.file)?),
        }
        outcome
    }
}

fn fingerprint(file: &File) -> io::Result<Fingerprint> {
    let (length, mut header) = (file.metadata()?.len(), [0; HEADER]);
    file.read_at(&mut header, 0)?;
    Ok((length, header))
}

impl StorageBackend for OwnFile {
    fn len(&self) -> Result<u64, redb::BackendError> {
        Ok(self.file.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), redb::BackendError> {
        Ok(self.file.read_exact_at(out, offset)?)
    }

    fn set_len(&self, length: u64) -> Result<(), redb::BackendError> {
        Ok(self.change(|file| file.set_len(length), |left| left.0 = length)?)
    }

    fn sync_data(&self) -> Result<(), redb::BackendError> {
        Ok(self.file.sync_data().and_then(|()| self.check())?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), redb::BackendError> {
        let expect = |(length, header): &mut Fingerprint| {
            *length = (*length).max(offset + data.len() as u64);
            let written = header.iter_mut().skip(offset.min(HEADER as u64) as usize);
            written.zip(data).for_each(|(old, new)| *old = *new);
        };
        Ok(self.change(|file| file.write_all_at(data, offset), expect)?)
    }
}
