//! The README's first tour and the tutorial, run as they are written.

use std::env;
use std::path::Path;
use std::process::Command;

use super::test_dir::TestDir;
use super::{names_in, run};

fn shell_blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```sh\n").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0))
}

/// A shell that runs `script` in `folder` with gpulap on the path, and stops at the first failure.
fn shell(script: &str, folder: &Path) -> Command {
    let programs = Path::new(env!("CARGO_BIN_EXE_gpulap")).parent().unwrap().display();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder);
    shell.env("PATH", format!("{programs}:{}", env::var("PATH").unwrap()));
    shell.env("XDG_CACHE_HOME", folder.join("caché"));
    shell
}

#[test]
fn the_readmes_tour_works_in_a_folder_with_spaces_and_accents() {
    let mut blocks = shell_blocks(include_str!("../../../../README.md"));
    let tour = blocks.find(|block| block.contains("gpulap demo")).unwrap();
    let dir = TestDir::new().with("mes données/notes.txt", "");
    let ran = run(&mut shell(tour, &dir.path("mes données")));
    ran.assert_says(0, &["145 dispatches", "as on the CPU", "replays exactly", "baseline"]);
    // On a software device, the one warning is that the times are not a GPU's.
    let mut warnings = ran.stdout.lines().filter(|line| line.starts_with("Warning"));
    assert!(warnings.all(|line| line.contains("runs on the CPU")), "{ran:?}");
    let made = ["caché", "count.comp", "count.lapcap", "demo.html", "demo.lap", "notes.txt"];
    assert_eq!(names_in(dir.path("mes données")), made);
}

#[test]
fn the_tutorial_catches_the_wrong_edit_and_puts_the_right_one_into_the_program() {
    let script: String = shell_blocks(include_str!("../../../../docs/tutorial.md")).collect();
    let dir = TestDir::new();
    let ran = run(&mut shell(&script, &dir.path(".")));
    let finding = [": barriers, up to", "waits at a barrier here 8 times"];
    let wrong = ["first.comp is wrong on the given inputs", "exit status 1"];
    let right = ["second.comp is right", "second.comp replaced 1 kernel", "4 kernels: "];
    ran.assert_says(0, &[&finding[..], &wrong, &right].concat());
    assert_eq!(ran.stdout.matches("as on the CPU").count(), 3, "{ran:?}");
}
