//! Caches compiled kernels on disk, one in each file. A failure here only costs a compilation.
//!
//! A file holds a checksum and then the driver's bytes. Its modification time is its last use.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::backend::hash;
use crate::types::CacheFolder;

const MAX_BYTES: u64 = 256 << 20;

const KEY_DIGITS: usize = 32;
const EXTENSION: &str = ".kernel";

pub(super) struct DiskCache {
    folder: PathBuf,
    max_bytes: u64,
    /// The total size of the files at the last count, plus what has been stored since.
    bytes: Mutex<Option<u64>>,
}

impl DiskCache {
    pub fn in_folder(folder: &CacheFolder) -> Option<Self> {
        let folder = match folder {
            CacheFolder::Default => gpulap_os::cache_folder()?.join("gpulap").join("kernels"),
            // The program may change its working folder later.
            CacheFolder::At(folder) => std::path::absolute(folder).ok()?,
            CacheFolder::Off => return None,
        };
        Some(Self { folder, max_bytes: MAX_BYTES, bytes: Mutex::default() })
    }

    pub fn load(&self, key: u128) -> Option<Vec<u8>> {
        let file = File::open(self.private_folder().ok()?.join(file_name(key))).ok()?;
        let mut checksum = [0; 16];
        let mut bytes = Vec::new();
        (&file).read_exact(&mut checksum).ok()?;
        (&file).take(self.max_bytes).read_to_end(&mut bytes).ok()?;
        if checksum != checksum_of(key, &bytes) {
            return None;
        }
        // Errors are ignored, because a read-only cache is still useful.
        let _ = file.set_modified(SystemTime::now());
        Some(bytes)
    }

    pub fn store(&self, key: u128, bytes: &[u8]) {
        let store = |folder: PathBuf| self.account_for(&folder, write(&folder, key, bytes)?);
        if let Err(error) = self.private_folder().and_then(store) {
            tracing::debug!(folder = %self.folder.display(), %error, "cannot cache a kernel");
        }
    }

    /// Drivers trust these files. The folder is checked at each use, as it may have been replaced.
    fn private_folder(&self) -> io::Result<PathBuf> {
        gpulap_os::private_folder(&self.folder)
    }

    fn account_for(&self, folder: &Path, written: u64) -> io::Result<()> {
        let mut bytes = self.bytes.lock();
        *bytes = Some(match bytes.map(|bytes| bytes + written) {
            Some(bytes) if bytes <= self.max_bytes => bytes,
            _ => self.evict(folder)?,
        });
        Ok(())
    }

    /// Counts the files, and removes the least recently used ones if they exceed the limit. Returns
    /// the size of the rest.
    fn evict(&self, folder: &Path) -> io::Result<u64> {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let entries = fs::read_dir(folder)?.flatten();
        let ours = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_ours));
        let mut files: Vec<_> = ours.filter_map(describe).collect();
        let mut total = files.iter().map(|(_, bytes, _)| bytes).sum();
        if total > self.max_bytes {
            files.sort_unstable();
            // Evict below the limit, so that the next few kernels need no new count.
            let goal = self.max_bytes / 4 * 3;
            for (_, bytes, path) in files {
                if total > goal && fs::remove_file(path).is_ok() {
                    total -= bytes;
                }
            }
        }
        Ok(total)
    }
}

fn file_name(key: u128) -> String {
    format!("{key:0KEY_DIGITS$x}{EXTENSION}")
}

/// Writes under another name first, so that no reader sees half a file. Returns its size.
fn write(folder: &Path, key: u128, bytes: &[u8]) -> io::Result<u64> {
    let content = [&checksum_of(key, bytes), bytes].concat();
    let mut temporary = NamedTempFile::with_prefix_in(file_name(key), folder)?;
    temporary.write_all(&content)?;
    temporary.persist(folder.join(file_name(key)))?;
    Ok(content.len() as u64)
}

/// Whether a file belongs to the cache, including temporary files that a killed process left.
fn is_ours(file_name: &str) -> bool {
    file_name.split_at_checked(KEY_DIGITS).is_some_and(|(key, rest)| {
        key.bytes().all(|digit| digit.is_ascii_hexdigit()) && rest.starts_with(EXTENSION)
    })
}

/// The checksum covers the key, so that a file under the wrong name counts as corrupt.
fn checksum_of(key: u128, bytes: &[u8]) -> [u8; 16] {
    hash(&(key, bytes)).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn cache(folder: &Path, max_bytes: u64) -> DiskCache {
        DiskCache { folder: folder.into(), max_bytes, bytes: Mutex::default() }
    }

    #[test]
    fn a_damaged_or_misnamed_file_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache(folder.path(), MAX_BYTES);
        cache.store(1, b"machine code");
        assert_eq!(cache.load(1).unwrap(), b"machine code");
        let whole = fs::read(folder.path().join(file_name(1))).unwrap();
        fs::write(folder.path().join(file_name(2)), &whole).unwrap();
        assert_eq!(cache.load(2), None);
        for length in 0..whole.len() {
            fs::write(folder.path().join(file_name(1)), &whole[..length]).unwrap();
            assert_eq!(cache.load(1), None);
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_folder_that_others_could_replace_is_neither_read_nor_written() {
        use std::os::unix::fs::PermissionsExt;
        let above = tempfile::tempdir().unwrap();
        let cache = cache(&above.path().join("kernels"), MAX_BYTES);
        let open_to = |mode| fs::set_permissions(&above, PermissionsExt::from_mode(mode)).unwrap();
        cache.store(1, b"planted");
        open_to(0o777);
        cache.store(2, b"ours");
        assert_eq!(cache.load(1), None);
        open_to(0o755);
        assert_eq!([1, 2].map(|key| cache.load(key).is_some()), [true, false]);
    }

    #[test]
    fn eviction_removes_the_least_recently_used_and_keeps_other_files() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache(folder.path(), 400);
        let other = folder.path().join("notes.kernel");
        fs::write(&other, [0; 1000]).unwrap();
        for key in 0..4 {
            cache.store(key, &[0; 84]);
            let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(key as u64);
            File::open(folder.path().join(file_name(key))).unwrap().set_modified(long_ago).unwrap();
        }
        cache.load(0).unwrap();
        cache.store(4, &[0; 84]);
        assert_eq!(Vec::from_iter((0..5).filter(|&key| cache.load(key).is_some())), [0, 3, 4]);
        assert!(other.exists());
    }
}
