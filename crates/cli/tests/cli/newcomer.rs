//! The README's first tour, as it is written there.

use std::env;
use std::path::Path;
use std::process::Command;

use super::test_dir::TestDir;
use super::{names_in, run};

#[test]
fn the_readmes_tour_works_in_a_folder_with_spaces_and_accents() {
    let readme = include_str!("../../../../README.md");
    let mut blocks = readme.split("```sh\n").filter_map(|rest| Some(rest.split_once("```")?.0));
    let tour = blocks.find(|block| block.contains("gpulap demo")).unwrap();

    let dir = TestDir::new().with("mes données/notes.txt", "");
    let programs = Path::new(env!("CARGO_BIN_EXE_gpulap")).parent().unwrap().display();
    let mut shell = Command::new("sh");
    shell.args(["-ec", tour]).current_dir(dir.path("mes données"));
    shell.env("PATH", format!("{programs}:{}", env::var("PATH").unwrap()));
    let ran = run(shell.env("XDG_CACHE_HOME", dir.path("mes données/caché")));
    ran.assert_says(0, &["145 dispatches", "as on the CPU", "replays exactly", "baseline"]);
    // On a software device, the one warning is that the times are not a GPU's.
    let mut warnings = ran.stdout.lines().filter(|line| line.starts_with("Warning"));
    assert!(warnings.all(|line| line.contains("runs on the CPU")), "{ran:?}");
    let made = ["caché", "count.comp", "count.lapcap", "demo.html", "demo.lap", "notes.txt"];
    assert_eq!(names_in(dir.path("mes données")), made);
}
