//! Shows a page in the user's browser.

use std::env;
use std::path::{self, Path};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use wait_timeout::ChildExt;

use crate::{console, os};

/// A browser that is still running after this long is taken to have started successfully.
const START_TIMEOUT: Duration = Duration::from_secs(2);

const IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b':');

/// Opens `page`. A failure is only a warning, since the page has been written anyway.
pub fn show(page: &Path) {
    if let Err(error) = open(page) {
        console::say(&format!(
            "warning: cannot open a browser ({error:#}); set BROWSER, or open {} yourself",
            page.display()
        ));
    }
}

fn open(page: &Path) -> Result<()> {
    let page = path::absolute(page)?;
    let url = format!("file://{}", percent_encode(&os::url_path(&page), IN_PATH));
    let chosen = env::var("BROWSER").unwrap_or_default();
    let chosen: Vec<_> = chosen
        .split(char::from(gpulap_launch::LIST_SEPARATOR))
        .filter_map(|entry| command(entry, &url))
        .collect();
    let mut outcome = Ok(());
    for mut browser in if chosen.is_empty() { open::commands(url) } else { chosen } {
        outcome = start(&mut browser).with_context(|| browser.get_program().display().to_string());
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// Parses one entry of `BROWSER`: a program, or a command line in which `%s` stands for the URL.
fn command(entry: &str, url: &str) -> Option<Command> {
    let words = if Path::new(entry).is_file() { vec![entry.into()] } else { shlex::split(entry)? };
    let mut command = Command::new(words.first()?);
    command.args(words[1..].iter().map(|word| word.replace("%s", url)));
    if !entry.contains("%s") {
        command.arg(url);
    }
    Some(command)
}

fn start(browser: &mut Command) -> Result<()> {
    let mut child =
        browser.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    if let Some(status) = child.wait_timeout(START_TIMEOUT)? {
        ensure!(status.success(), "{status}");
    }
    Ok(())
}
