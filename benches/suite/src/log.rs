//! Results, printed and saved as they come, so that an interrupted run keeps what it had.

use std::path::{Path, PathBuf};
use std::{fs, mem};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::figure::Figure;
use super::page::{self, Page};

pub struct Log {
    folder: PathBuf,
    text: String,
    runs: Vec<Value>,
    /// The figures of the part that is running.
    figures: Vec<Figure>,
    page: Page,
    failures: usize,
    misses: usize,
}

impl Log {
    pub fn new(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let (text, runs, figures) = Default::default();
        let page = Page::as_built();
        Ok(Self { folder: folder.into(), text, runs, figures, page, failures: 0, misses: 0 })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn line(&mut self, line: String) {
        println!("{line}");
        self.text.extend([&line, "\n"]);
        self.save("bench.txt", &self.text);
    }

    pub fn heading(&mut self, title: &str) {
        self.line(format!("\n{title}"));
    }

    /// Saves everything that one run of a program produced.
    pub fn run(&mut self, run: Value) {
        self.runs.push(run);
        self.save("bench.json", &Value::from(self.runs.as_slice()).to_string());
    }

    pub fn figure(&mut self, figure: Figure) {
        self.figures.push(figure);
    }

    /// Prints a part's figures. They are judged and put into the page only if `hardware` is given.
    pub fn end_part(&mut self, part: &str, hardware: Option<&str>) -> Result<()> {
        let figures = mem::take(&mut self.figures);
        if figures.is_empty() {
            return Ok(());
        }
        self.line(format!("\n{}", page::table(&figures)));
        let Some(hardware) = hardware else {
            self.line("These are from a software device: not GPU results, and not judged.".into());
            return Ok(());
        };
        self.misses += figures.iter().map(Figure::misses).sum::<usize>();
        self.page.fill(part, &figures, hardware)?;
        self.save("performance.md", self.page.text());
        Ok(())
    }

    pub fn failure(&mut self, what: &str, error: &anyhow::Error) {
        self.failures += 1;
        self.line(format!("  FAILED   {what}: {error:#}"));
    }

    /// Unless a step has failed, the page replaces the file `published`.
    pub fn finish(self, published: Option<PathBuf>) -> Result<()> {
        let Self { failures, misses, folder, page, .. } = self;
        println!("\nThe results are in {}", folder.display());
        if let Some(path) = published.filter(|_| failures == 0) {
            fs::write(&path, page.text()).with_context(|| format!("cannot write {path:?}"))?;
        }
        ensure!(failures + misses == 0, "{failures} steps failed and {misses} targets were missed");
        Ok(())
    }

    fn save(&self, name: &str, contents: &str) {
        if let Err(error) = fs::write(self.folder.join(name), contents) {
            eprintln!("warning: cannot save {name}: {error}");
        }
    }
}
