//! `gpulap record --replace`.

use std::fs;

use super::prelude::*;

cases! {
    BOTH_CLOCKS => [pipeline_keeps_its_name_and_specialization, inline_code, shader_object, uncovered_pipeline, uncovered_shader_object],
    &["shader"] => [edit_gets_the_features_that_it_needs, edit_that_does_not_fit, id_that_matches_nothing],
}

const HEAD: &str = "#version 450
layout(constant_id = 0) const uint STEP = 1;
layout(binding = 0) buffer Total { uint total; };
";

const ORIGINAL_TOTAL: &str = "3";

const TENFOLD: &str = "void main() { total += 10 * STEP; }";

#[derive(Clone, Copy)]
enum Form {
    Module,
    Inline,
    Object,
}

/// Runs a kernel that adds 3, and prints the total. Its entry point is not `main`.
fn program(test: &Test, form: Form) -> Result<Scenario> {
    test.scenario(|| {
        let gpu = match form {
            Form::Module => open()?,
            Form::Inline => open_needing(&[Need::InlineCode])?,
            Form::Object => open_needing(&[Need::ShaderObject])?,
        };
        let tally = Tally::new(&gpu)?;
        let source = format!("{HEAD} void main() {{ total += STEP; }}");
        let code = Spirv::glsl("a.comp", &source, &["--source-entrypoint", "main", "-e", "step"])?;
        let builder = tally.layout.kernel(&code).entry_point(c"step").specialize(0, 3);
        let kernel = match form {
            Form::Module => builder.build()?,
            Form::Inline => builder.build_inline()?,
            Form::Object => builder.build_object()?,
        };
        tally.run(&kernel, 1)?;
        print!("{}", tally.total.read()[0]);
        Ok(())
    })
}

fn id_of_step(scenario: &Scenario) -> Result<String> {
    Ok(scenario.record()?.summary.kernel("step")?.id.clone())
}

/// Records the program with an edit, and checks its total and what gpulap says.
fn expect(scenario: Scenario, id: &str, body: &str, total: &str, words: &str) -> Result<Outcome> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("edit.comp");
    fs::write(&file, [HEAD, body].concat())?;
    let scenario = scenario.flags(&[format!("--replace={id}={}", file.display()).leak()]);
    let is_replaced = total != ORIGINAL_TOTAL;
    let outcome = scenario.start()?.finish(if is_replaced { 0 } else { 125 })?;
    assert_eq!(outcome.fact("step", "replaced_id")?.as_str(), is_replaced.then_some(id));
    assert_eq!(outcome.stderr.contains("step (edited)"), is_replaced, "{}", outcome.stderr);
    ensure!(outcome.stdout == total, "the total is {}:\n{}", outcome.stdout, outcome.stderr);
    ensure!(outcome.stderr.contains(words), "no {words:?} in:\n{}", outcome.stderr);
    outcome.expect_counts(&[("step", 1)])?;
    Ok(outcome)
}

fn replaces(test: &Test, form: Form) -> Result<()> {
    let scenario = program(test, form)?;
    let id = id_of_step(&scenario)?;
    let outcome = expect(scenario, &id, TENFOLD, "30", "edit.comp replaced 1 kernel with the id")?;
    ensure!(outcome.summary.kernel("step")?.id != id, "the edit has the original's id");
    Ok(())
}

fn pipeline_keeps_its_name_and_specialization(test: &Test) -> Result<()> {
    replaces(test, Form::Module)
}

fn inline_code(test: &Test) -> Result<()> {
    replaces(test, Form::Inline)
}

fn shader_object(test: &Test) -> Result<()> {
    replaces(test, Form::Object)
}

fn uncovered_pipeline(test: &Test) -> Result<()> {
    runs_the_original(program(test, Form::Module)?)
}

fn uncovered_shader_object(test: &Test) -> Result<()> {
    runs_the_original(program(test, Form::Object)?)
}

/// The program's grid is 1, on which the edit's expression divides by 0.
fn runs_the_original(scenario: Scenario) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("edit.comp");
    fs::write(&file, [HEAD, TENFOLD].concat())?;
    let flag = format!("--replace=step={}?groups=1/(gx-1)", file.display()).leak();
    let outcome = scenario.flags(&[flag]).start()?.finish(125)?;
    ensure!(outcome.stdout == ORIGINAL_TOTAL, "the total is {}", outcome.stdout);
    ensure!(outcome.stderr.contains("ran the program's own kernel"), "{}", outcome.stderr);
    Ok(())
}

fn edit_gets_the_features_that_it_needs(test: &Test) -> Result<()> {
    let scenario = program(test, Form::Module)?;
    let id = id_of_step(&scenario)?;
    let body = "#extension GL_EXT_shader_explicit_arithmetic_types : require
        void main() { total += uint(double(total + STEP) * 2.5) + uint8_t(total + 257); }";
    expect(scenario, &id, body, "8", "replaced 1 kernel").map(drop)
}

fn edit_that_does_not_fit(test: &Test) -> Result<()> {
    let id = id_of_step(&program(test, Form::Module)?)?;
    let edits = [
        ("layout(binding = 1) buffer B { uint b; };", "it uses binding 1 of set 0, and the"),
        ("layout(push_constant) uniform C { uint a, b; };", "8 bytes of push constants, and the"),
        (
            "#extension GL_NV_shader_sm_builtins : require\n#define b gl_SMCountNV\n",
            "needs the capabilities [ShaderSMBuiltinsNV]",
        ),
        (
            "layout(binding = 1, r32ui) uniform uimage2D i;\n#define b imageSize(i).x\n",
            "it uses binding 1 of set 0",
        ),
    ];
    edits.into_iter().try_for_each(|(declaration, words)| {
        let body = format!("{declaration} void main() {{ total += b; }}");
        expect(program(test, Form::Module)?, &id, &body, ORIGINAL_TOTAL, words).map(drop)
    })
}

fn id_that_matches_nothing(test: &Test) -> Result<()> {
    let words = "replaced nothing: the program made no kernel with the id 0123abcd";
    expect(program(test, Form::Module)?, "0123ABCD", TENFOLD, ORIGINAL_TOTAL, words).map(drop)
}
