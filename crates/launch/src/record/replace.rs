//! Compiles the kernels that are to replace the program's, and reports which were used.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{self, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use gpulap_bench::Source;
use gpulap_capture::Replacements;
use gpulap_trace::record::short_id;
use tempfile::TempDir;

/// A file of code to run in place of one of the program's kernels. As text it is `ID=FILE`.
#[derive(Clone)]
pub struct Replacement {
    /// The kernel's id, as reports print it.
    pub id: String,
    /// A file of SPIR-V, GLSL or HLSL.
    pub file: PathBuf,
}

/// What the probe did with one [`Replacement`].
pub struct ReplacementReport {
    /// The replacement that was requested.
    pub replacement: Replacement,
    /// How many of the program's kernels it replaced.
    pub replaced: usize,
    /// The reasons why it did not replace other kernels that have the same id.
    pub refusals: BTreeSet<String>,
}

impl FromStr for Replacement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (id, file) = text.split_once('=').ok_or("write it as in 9f3a61c2=faster.comp")?;
        let is_id = (8..=16).contains(&id.len()) && id.bytes().all(|it| it.is_ascii_hexdigit());
        let whole = u64::from_str_radix(&format!("{id:0<16}"), 16).ok().filter(|_| is_id);
        let whole = whole.ok_or_else(|| {
            format!(
                "{id:?} is not a kernel's id, such as 9f3a61c2; gpulap report --split lists them"
            )
        })?;
        Ok(Self { id: short_id(whole), file: file.into() })
    }
}

impl Replacement {
    fn compile(&self) -> Result<Vec<u8>> {
        let program = Source::new(&self.file).compile()?;
        let file = self.file.display();
        let code = program.as_spirv().with_context(|| {
            let language = if program.is_cuda() { "for CUDA" } else { "WGSL" };
            format!("{file} is {language}, and --replace takes .spv, .comp, .glsl or .hlsl")
        })?;
        ensure!(!program.entry_points()?.is_empty(), "{file} has no compute entry point");
        Ok(code.into())
    }
}

/// The compiled replacements, in a temporary folder that the probe reads.
pub struct Staged<'a> {
    edits: &'a [Replacement],
    replacements: Replacements,
    _folder: TempDir,
}

impl<'a> Staged<'a> {
    /// Compiles `edits`. Returns `None` if there are none.
    pub fn new(edits: &'a [Replacement]) -> Result<Option<Self>> {
        if edits.is_empty() {
            return Ok(None);
        }
        let folder = TempDir::with_prefix("gpulap-replace-")
            .context("cannot make a temporary folder; set TMPDIR to one that you can write to")?;
        let replacements = Replacements { folder: path::absolute(&folder)? };
        for edit in edits {
            let path = replacements.code(&edit.id);
            ensure!(!path.exists(), "--replace names {} twice; keep one", edit.id);
            fs::write(&path, edit.compile()?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Some(Self { edits, replacements, _folder: folder }))
    }

    pub fn variable(&self) -> (&'static str, OsString) {
        self.replacements.to_variable()
    }

    pub fn reports(&self) -> Vec<ReplacementReport> {
        let report = |edit: &Replacement| {
            let outcomes = self.replacements.outcomes(&edit.id);
            ReplacementReport {
                replacement: edit.clone(),
                replaced: outcomes.iter().filter(|outcome| outcome.is_ok()).count(),
                refusals: outcomes.into_iter().filter_map(Result::err).collect(),
            }
        };
        self.edits.iter().map(report).collect()
    }
}
