//! Fuzzes the one of [`targets::ALL`] that `GPULAP_TARGET` names.
//!
//! If `GPULAP_CORPUS` names a folder, the target's seeds are written there first.

#![no_main]

mod heap;
mod targets;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use targets::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let wanted = env::var("GPULAP_TARGET");
    let names = targets::ALL.map(|it| it.name);
    let found = targets::ALL.iter().find(|it| wanted.as_deref() == Ok(it.name));
    found.unwrap_or_else(|| panic!("set GPULAP_TARGET to one of {names:?}"))
});

fn write_seeds(corpus: &Path) {
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).expect("the corpus can be written");
    }
}

libfuzzer_sys::fuzz_target!(
    init: env::var_os("GPULAP_CORPUS").inspect(|corpus| write_seeds(corpus.as_ref())),
    |input: &[u8]| {
        (TARGET.check)(input);
    }
);
