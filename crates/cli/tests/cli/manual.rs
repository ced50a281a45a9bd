//! `gpulap man` and `gpulap completions`.

use std::process::Command;

use super::test_dir::TestDir;
use super::{names_in, run};

#[test]
fn each_command_gets_a_page_with_its_flags_and_examples() {
    let dir = TestDir::new();
    dir.gpulap("man -o man/man1").assert_says(0, &["pages into man/man1"]);
    let pages = names_in(dir.path("man/man1"));
    assert!(["gpulap.1", "gpulap-doctor.1"].iter().all(|it| pages.contains(&it.to_string())));
    let page = String::from_utf8(dir.read("man/man1/gpulap-record.1")).unwrap();
    let example = ".SH EXAMPLES\n.nf\ngpulap record \\-\\- llama\\-bench";
    assert!(page.contains(r"\-\-timing") && page.contains(example), "{page}");

    dir.gpulap("man -o man/man1").assert_refusal(2, "--force");
    assert_eq!(dir.gpulap("man -o man/man1 --force").status, 0);
}

#[test]
fn bash_completes_a_flags_values() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(gpulap report --view qu) COMP_CWORD=3
        _gpulap gpulap qu --view && echo "${COMPREPLY[@]}""#;
    run(Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_gpulap")]))
        .assert_prints("queues");
}
