//! The launch that `gpulap record` suggests capturing.

use anyhow::{Result, ensure};
use gpulap_cuda_tests::Mocks;
use gpulap_harness::{Program, cases};

cases![a_graphs_nodes_count_by_their_grid];

fn a_graphs_nodes_count_by_their_grid(mocks: &Mocks) -> Result<()> {
    let said = Program::new(mocks, "beside_a_graph").record(&[])?.finished.stderr;
    ensure!(said.contains("gpulap capture --kernel step --groups 1x1x1 --nth 2 --"), "{said}");
    Ok(())
}
