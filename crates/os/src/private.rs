//! Folders from which code may be loaded: whoever can change one can run code as the user.

use std::fs::{self, DirBuilder, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

const STICKY: u32 = 0o1000;
const GROUP_WRITES: u32 = 0o020;
const ALL_WRITE: u32 = 0o002;

/// Creates a folder if need be, and makes sure that no other account can change what is in it.
///
/// Use the path that it returns, which has no link that could be pointed elsewhere later.
pub fn private_folder(folder: &Path) -> io::Result<PathBuf> {
    // In a user namespace, root's files appear under another uid.
    let trusted = [rustix::process::geteuid().as_raw(), 0, fs::metadata("/")?.uid()];
    let inspect = |path: &Path| {
        let found = fs::symlink_metadata(path)?;
        let is_ours = trusted.contains(&found.uid());
        if is_ours { Ok(found) } else { Err(refusal(path, "belongs to another account")) }
    };

    let mut real = PathBuf::new();
    // Go one component at a time, so that nothing is created behind another user's link.
    for part in std::path::absolute(folder)?.components() {
        real.push(part);
        match inspect(&real) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                DirBuilder::new().recursive(true).mode(0o700).create(&real)?;
            }
            found => _ = found?,
        }
        real = real.canonicalize()?;
        for path in real.ancestors() {
            let found = inspect(path)?;
            // In a sticky folder, such as /tmp, others cannot move what is ours.
            if others_can_write(&found) && found.mode() & STICKY == 0 {
                return Err(refusal(path, "can be written by other accounts"));
            }
        }
    }
    match inspect(&real)? {
        found if !found.is_dir() => Err(refusal(&real, "is not a folder")),
        found if others_can_write(&found) => {
            Err(refusal(&real, "can be written by other accounts"))
        }
        _ => Ok(real),
    }
}

fn refusal(path: &Path, problem: &str) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, format!("{} {problem}", path.display()))
}

fn others_can_write(found: &Metadata) -> bool {
    let groups = || fs::read_to_string("/etc/group").unwrap_or_default();
    found.mode() & ALL_WRITE != 0
        || found.mode() & GROUP_WRITES != 0 && !is_own_group(found.uid(), found.gid(), &groups())
}

/// Many systems give each user a group of the same number, and let it write all new folders.
fn is_own_group(user: u32, group: u32, groups: &str) -> bool {
    let without_members = format!(":{group}:");
    user == group && groups.lines().any(|line| line.ends_with(&without_members))
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::{PermissionsExt, lchown, symlink};

    use super::*;

    const STRANGER: u32 = 54321;

    fn make(path: &Path, mode: u32) {
        fs::create_dir_all(path).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    #[track_caller]
    fn assert_refused(folder: &Path, words: &str) {
        let message = private_folder(folder).unwrap_err().to_string();
        assert!(message.ends_with(words), "{message}");
    }

    #[test]
    fn no_folder_on_the_way_may_be_open_to_others_unless_it_is_sticky() {
        let top = tempfile::tempdir().unwrap();
        let at = |name| top.path().canonicalize().unwrap().join(name);
        make(&at("open/mine"), 0o700);
        make(&at("open"), 0o777);
        symlink("open/mine", at("link")).unwrap();
        for name in ["open", "open/mine", "open/new/cache", "link", "link/cache"] {
            assert_refused(&at(name), "/open can be written by other accounts");
        }
        assert!(!at("open/new").exists() && !at("open/mine/cache").exists());

        make(&at("open"), 0o1777);
        assert_refused(&at("open"), "/open can be written by other accounts");
        assert_eq!(private_folder(&at("link/a/b")).unwrap(), at("open/mine/a/b"));
        assert_eq!(fs::metadata(at("open/mine/a")).unwrap().mode() & 0o777, 0o700);
    }

    #[test]
    fn no_folder_or_link_on_the_way_may_be_anothers() {
        let top = tempfile::tempdir().unwrap();
        let at = |name: &str| top.path().join(name);
        ["theirs/mine", "mine"].iter().for_each(|name| make(&at(name), 0o700));
        make(&at("team"), 0o770);
        symlink("mine", at("link")).unwrap();
        if lchown(at("theirs"), Some(STRANGER), None).is_err() {
            return eprintln!("skipped: only root can give a folder away");
        }
        lchown(at("link"), Some(STRANGER), None).unwrap();
        lchown(at("team"), None, Some(STRANGER)).unwrap();
        assert_refused(&at("theirs/mine"), "/theirs belongs to another account");
        assert_refused(&at("link/cache"), "/link belongs to another account");
        assert_refused(&at("team/cache"), "/team can be written by other accounts");
        assert!(!at("mine/cache").exists());
    }

    #[test]
    fn a_group_is_ones_own_only_without_members() {
        let groups = "ann:x:1000:\nbob:x:1001:www\nstaff:x:50:\n";
        let cases = [(1000, 1000), (1001, 1001), (1000, 50), (1002, 1002)];
        let are_own = cases.map(|(user, group)| is_own_group(user, group, groups));
        assert_eq!(are_own, [true, false, false, false]);
    }
}
