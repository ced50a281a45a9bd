//! Finds the files of one build on this machine, and the functions at addresses in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gpulap_trace::read::Symbol;
use object::{Object, ObjectSymbol, ReadCache, SymbolKind};

use crate::{Functions, dwarf};

/// Where distributions install debug files.
const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// An ELF file. Only the parts that are needed are read, since a library can take gigabytes.
pub(crate) struct Elf {
    cache: ReadCache<File>,
    path: PathBuf,
    modified: Option<SystemTime>,
}

impl Elf {
    /// `None` unless `path` is a regular file with exactly this build id, which may be empty.
    fn open(path: PathBuf, build_id: &[u8]) -> Option<Self> {
        // A recording may name anything, and opening a FIFO or a device could block or act on it.
        let metadata = path.metadata().ok().filter(|it| it.is_file() && it.len() > 0)?;
        let cache = ReadCache::new(File::open(&path).ok()?);
        let elf = Self { cache, path, modified: metadata.modified().ok() };
        (elf.parse()?.build_id().ok()?.unwrap_or_default() == build_id).then_some(elf)
    }

    pub(crate) fn parse(&self) -> Option<object::File<'_, &ReadCache<File>>> {
        object::File::parse(&self.cache).ok()
    }

    fn has_dwarf(&self) -> bool {
        self.parse().is_some_and(|object| object.has_debug_symbols())
    }

    /// Where the file's `.gnu_debuglink` may lead.
    fn linked_paths(&self) -> Option<[PathBuf; 3]> {
        let (name, _) = self.parse()?.gnu_debuglink().ok()??;
        let name = to_path(name);
        let folder = self.path.parent()?;
        let mirror = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        Some([folder.join(&name), folder.join(".debug").join(&name), mirror.join(&name)])
    }

    /// The file into which `dwz` has moved what several debug files share.
    fn supplement(&self) -> Option<Self> {
        let (path, build_id) = self.parse()?.gnu_debugaltlink().ok()??;
        let linked = self.path.canonicalize().ok()?.with_file_name(to_path(path));
        let mut paths = [linked].into_iter().chain(paths_by_build_id(build_id));
        paths.find_map(|path| Self::open(path, build_id))
    }

    /// Adds the name of the function around each address that `names` lacks.
    fn add_symbols(&self, addresses: &BTreeSet<u64>, names: &mut BTreeMap<u64, String>) {
        let Some(object) = self.parse() else { return };
        let symbols = object.symbols().chain(object.dynamic_symbols());
        // Sizes matter: in a stripped library, the symbol before an address is seldom its function.
        for symbol in symbols.filter(|it| it.kind() == SymbolKind::Text && it.is_definition()) {
            let extent = symbol.address()..symbol.address().saturating_add(symbol.size());
            for &address in addresses.range(extent) {
                if !names.contains_key(&address)
                    && let Ok(name @ [_, ..]) = symbol.name_bytes()
                {
                    names.insert(address, String::from_utf8_lossy(name).into());
                }
            }
        }
    }
}

/// What this machine has of one build of an executable or library.
pub(crate) struct Binary {
    original: Option<Elf>,
    debug_file: Option<Elf>,
}

impl Binary {
    pub(crate) fn find(path: &[u8], build_id: &[u8]) -> Self {
        let original = Elf::open(to_path(path), build_id);
        if build_id.is_empty() || original.as_ref().is_some_and(Elf::has_dwarf) {
            return Self { original, debug_file: None };
        }
        let linked = original.as_ref().and_then(Elf::linked_paths).into_iter().flatten();
        let paths = paths_by_build_id(build_id).into_iter().chain(linked);
        let debug_file = paths.filter_map(|path| Elf::open(path, build_id)).find(Elf::has_dwarf);
        Self { original, debug_file }
    }

    pub(crate) fn modified(&self) -> Option<SystemTime> {
        self.original.as_ref()?.modified
    }

    /// The functions at each of the addresses that has a name.
    pub(crate) fn resolve(&self, addresses: &BTreeSet<u64>) -> BTreeMap<u64, Functions> {
        let files = || self.debug_file.iter().chain(&self.original);
        let mut names = BTreeMap::new();
        files().for_each(|elf| elf.add_symbols(addresses, &mut names));
        let mut described = files()
            .find(|elf| elf.has_dwarf() && !addresses.is_empty())
            .and_then(|elf| dwarf::resolve(elf, elf.supplement().as_ref(), addresses))
            .unwrap_or_default();

        let functions = |&address: &u64| {
            let mut functions =
                described.remove(&address).unwrap_or_else(|| vec![Symbol::default()]);
            let outermost = &mut functions.first_mut()?.function;
            // For a function that is not exported, DWARF may have the name without its scope.
            let is_better = |name: &String| outermost.is_empty() || is_mangled(name);
            if let Some(name) = names.remove(&address).filter(is_better) {
                *outermost = name;
            }
            functions.retain(|symbol| !symbol.function.is_empty());
            functions.iter_mut().for_each(|symbol| symbol.function = demangle(&symbol.function));
            (!functions.is_empty()).then(|| (address, functions.into()))
        };
        addresses.iter().filter_map(functions).collect()
    }
}

/// Where a package manager, or a client of debuginfod such as GDB, keeps a build's debug file.
fn paths_by_build_id(build_id: &[u8]) -> Vec<PathBuf> {
    let id = hex(build_id);
    let Some((first, rest)) = id.split_at_checked(2) else { return Vec::new() };
    let installed = PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{first}/{rest}.debug"));
    let downloaded = gpulap_os::cache_folder()
        .map(|cache| cache.join("debuginfod_client").join(&id).join("debuginfo"));
    [installed].into_iter().chain(downloaded).collect()
}

fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R")
}

fn demangle(name: &str) -> String {
    // A name of C would be read as a type: `f` as `float`.
    if !is_mangled(name) {
        return name.into();
    }
    // What follows a dot marks a part or a copy that the compiler made, as in `.cold`.
    let cpp = || cpp_demangle::Symbol::new(name.split('.').next()?).ok()?.demangle().ok();
    let rust = rustc_demangle::try_demangle(name).ok().map(|name| format!("{name:#}"));
    rust.or_else(cpp).unwrap_or_else(|| name.into())
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(unix)]
fn to_path(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

/// Native frames are recorded only on Linux, so their paths name nothing here. One that began with
/// `//` would even reach for another host.
#[cfg(not(unix))]
fn to_path(_: &[u8]) -> PathBuf {
    PathBuf::new()
}
