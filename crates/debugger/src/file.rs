//! Checks the file that a capture will be written to.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};

use crate::Error;

/// Checks that the file can be created, which a debugger reports late or not at all.
///
/// `extension` is the one that the debugger requires, if any. Returns the absolute path.
pub fn check(file: &Path, extension: Option<&'static str>) -> Result<PathBuf, Error> {
    if let Some(extension) = extension
        && file.extension().is_none_or(|found| found != extension)
    {
        return Err(Error::Extension { path: file.into(), extension });
    }
    try_create(file).map_err(|cause| Error::File { path: file.into(), cause })
}

fn try_create(file: &Path) -> io::Result<PathBuf> {
    let file = path::absolute(file)?;
    if file.to_str().is_none() {
        return Err(io::Error::other("its name is not UTF-8"));
    }
    if fs::symlink_metadata(&file).is_ok() {
        return Err(io::Error::new(
            ErrorKind::AlreadyExists,
            "it exists; remove it, or name another",
        ));
    }
    File::create_new(&file)?;
    fs::remove_file(&file).map(|()| file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_must_be_new_and_well_named() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("run.gputrace");
        assert_eq!(check(&file, Some("gputrace")).unwrap(), file);
        assert!(check(&file, Some("wpix")).unwrap_err().to_string().contains("end in .wpix"));
        assert!(matches!(check(&file.join("below"), None), Err(Error::File { .. })));
        // Metal's documents are folders.
        fs::create_dir(&file).unwrap();
        assert!(check(&file, None).unwrap_err().to_string().contains("remove it"));
    }
}
