//! `gpulap capture --tool renderdoc`, read back by RenderDoc's own converter.

use std::fs;
use std::process::Command;

use super::prelude::*;
use crate::captured::OUTPUT;

cases! {
    &["timestamp"] => [only_the_wanted_submissions],
}

fn only_the_wanted_submissions(test: &Test) -> Result<()> {
    let scenario = test.tallying(|_, tally| {
        let kernel = tally.kernel("add")?;
        (1..=4).try_for_each(|groups| tally.run(&kernel, groups))?;
        tally.expect(10)
    })?;
    let version = Command::new("renderdoccmd").arg("version").output();
    version.map_err(|_| missing("renderdoccmd is not installed"))?;
    let scenario = scenario.unvalidated();
    let capture = |flags: &str, status| {
        let flags = Vec::from_iter(["--tool", "renderdoc"].into_iter().chain(flags.split(' ')));
        scenario.capture(&flags, status)
    };
    let grids = |flags| -> Result<Vec<u32>> {
        let captured = capture(flags, 0)?;
        ensure!(captured.entries()? == [OUTPUT], "it left {:?}", captured.entries()?);
        let mut convert = Command::new("renderdoccmd");
        convert.args(["convert", "-i", "rdc", "-c", "xml", "-f", OUTPUT, "-o", "out.xml"]);
        convert.current_dir(&captured.folder).output()?;
        let xml = fs::read_to_string(captured.folder.path().join("out.xml"))?;
        xml.split(r#"name="vkCmdDispatch""#).skip(1).map(groups_x).collect()
    };
    let one = grids("--kernel add --nth 2")?;
    let last_two = grids("--kernel add --nth 3 --count 5")?;
    ensure!(one == [2] && last_two == [3, 4], "the captures hold {one:?} and {last_two:?}");
    capture("--kernel other", 125)?.expect_refusal("no kernel that matches")
}

/// From the parameters of a dispatch, such as `<uint name="x" …>2</uint>`.
fn groups_x(chunk: &str) -> Result<u32> {
    let value = chunk.split_once(r#"name="x""#).and_then(|(_, rest)| rest.split(['>', '<']).nth(1));
    Ok(value.context("a dispatch has no grid")?.parse()?)
}
