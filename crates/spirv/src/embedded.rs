//! Finds the modules that a program or library holds as named arrays.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use foldhash::HashSet;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache, SectionKind, SymbolKind};

/// Smaller and larger symbols are not looked at.
const MODULE_BYTES: std::ops::RangeInclusive<u64> = 64..=64 << 20;

/// Calls `visit` with the symbol and the words of each module in an ELF file.
///
/// The file is read piece by piece, so only one module is in memory at a time.
pub fn for_each_embedded_module(
    path: &Path,
    mut visit: impl FnMut(&[u8], &[u32]),
) -> io::Result<()> {
    let tables = ReadCache::new(File::open(path)?);
    let object = object::File::parse(&tables).map_err(io::Error::other)?;
    let mut file = File::open(path)?;
    let mut seen = HashSet::default();
    let mut bytes = Vec::new();
    let mut words = Vec::new();
    for symbol in object.dynamic_symbols().chain(object.symbols()) {
        let Some(offset) = file_offset(&object, &symbol).filter(|&at| seen.insert(at)) else {
            continue;
        };
        let mut magic = [0; 4];
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut magic)?;
        if u32::from_ne_bytes(magic) != spirv::MAGIC_NUMBER {
            continue;
        }
        bytes.resize(symbol.size() as usize - magic.len(), 0);
        file.read_exact(&mut bytes)?;
        words.clear();
        words.push(spirv::MAGIC_NUMBER);
        words.extend(bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word)));
        visit(symbol.name_bytes().map_err(io::Error::other)?, &words);
    }
    Ok(())
}

/// Where a symbol's bytes are, if it could be a module.
fn file_offset<'data>(
    object: &impl Object<'data>,
    symbol: &impl ObjectSymbol<'data>,
) -> Option<u64> {
    if symbol.kind() != SymbolKind::Data || !MODULE_BYTES.contains(&symbol.size()) {
        return None;
    }
    let section = object.section_by_index(symbol.section_index()?).ok()?;
    let (start, _) = section.file_range()?;
    let holds_data = matches!(section.kind(), SectionKind::ReadOnlyData | SectionKind::Data);
    holds_data.then_some(start.checked_add(symbol.address().checked_sub(section.address())?)?)
}
