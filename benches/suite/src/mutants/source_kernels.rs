//! The kernels in `benches/suite/kernels`, whose README gives their layout.

use std::fs;
use std::path::Path;

use anyhow::Result;
use gpulap_tools::cuda::Cuda;

use super::Tools;
use super::source::Language;
use super::subject::{Rewrite, Subject};

/// The kernels are embedded in the program, since a bundle has no checkout.
macro_rules! kernels {
    ($language:ident, $folder:literal, $extension:literal: $($name:literal)*) => {
        &[$(SourceKernel {
            name: $name,
            language: Language::$language,
            text: include_str!(concat!("../../kernels/", $folder, "/", $name, $extension)),
        }),*]
    };
}

pub const VULKAN: &[SourceKernel] = kernels!(Glsl, "vulkan", ".comp":
    "saxpy" "matvec" "matmul" "reduce" "softmax" "layer_norm" "rms_norm_f16" "gelu" "convolve"
    "transpose" "scan" "histogram" "argmax" "embedding" "adam" "quantize" "rope" "gaussian"
    "addresses"
);

pub const CUDA: &[SourceKernel] = kernels!(Cuda, "cuda", ".cu":
    "axpby" "row_sum" "tiled_matmul" "row_softmax" "rms_norm" "swiglu" "stencil" "bin_count"
    "block_scan"
);

pub const CAPTURED_ON_CUDA: [&str; 4] = ["row_sum", "tiled_matmul", "rms_norm", "swiglu"];

const IN_WGSL: [(&str, &str); 2] = [
    ("gelu", include_str!("../../kernels/vulkan/gelu.wgsl")),
    ("histogram", include_str!("../../kernels/vulkan/histogram.wgsl")),
];

const EQUIVALENT: &str = include_str!("../../kernels/equivalent.txt");

/// By this launch, every output already holds its answer.
const CAPTURED_LAUNCH: u64 = 5;

pub struct SourceKernel {
    pub name: &'static str,
    language: Language,
    text: &'static str,
}

impl SourceKernel {
    /// Writes the original into `folder`, to be run on the inputs that its flags give.
    pub fn prepare(&self, folder: &Path) -> Result<Subject> {
        let (text, mut rewrites) = self.split();
        for (_, wgsl) in IN_WGSL.iter().filter(|(name, _)| *name == self.name) {
            rewrites.push(Rewrite::new("wgsl", "wgsl", (*wgsl).into()));
        }
        let file = format!("original.{}", self.language.extension());
        fs::write(folder.join(&file), &text)?;
        let baseline = [file].into_iter().chain(self.flags().map(String::from)).collect();
        Ok(Subject {
            language: self.language,
            text,
            baseline,
            rewrites,
            reached: None,
            oracle: None,
        })
    }

    /// Builds a program that launches the original in a loop, and captures a late launch.
    pub fn capture(&self, tools: &Tools, folder: &Path) -> Result<Subject> {
        let subject = self.prepare(folder)?;
        let include = format!("--pre-include={}", folder.join("original.cu").display());
        let cuda = Cuda::new(tools.products)?;
        let program =
            cuda.compile_with("steady", &[&include, &format!("-DKERNEL={}", self.name)])?;
        let mut program = std::process::Command::new(program);
        let capture =
            tools.capture(program.args(self.flags()), self.name, CAPTURED_LAUNCH, folder)?;
        Ok(Subject { baseline: vec![capture.into()], ..subject })
    }

    fn flags(&self) -> impl Iterator<Item = &'static str> {
        let comments = self.text.lines().filter_map(|line| line.strip_prefix("// "));
        comments.filter(|line| line.starts_with("--")).flat_map(str::split_whitespace)
    }

    /// The original and the rewrites, each with the lines that all of them share.
    fn split(&self) -> (String, Vec<Rewrite>) {
        let mut shared = String::new();
        let mut original = None;
        let mut rewrites: Vec<Rewrite> = Vec::new();
        for line in self.text.lines() {
            let opening = line.strip_prefix("#if defined(").or(line.strip_prefix("#elif defined("));
            if let Some((name, comment)) = opening.and_then(|rest| rest.split_once(')')) {
                let name = name.to_lowercase();
                let mut rewrite = Rewrite::new(&name, self.language.extension(), shared.clone());
                rewrite.launch = comment.trim().strip_prefix("// ").map(String::from);
                rewrites.push(rewrite);
            } else if line == "#else" {
                original = Some(shared.clone());
            } else if line != "#endif" {
                let rewrite = rewrites.last_mut().map(|rewrite| &mut rewrite.text);
                original.as_mut().or(rewrite).unwrap_or(&mut shared).extend([line, "\n"]);
            }
        }
        (original.unwrap_or(shared), rewrites)
    }
}

/// Whether `equivalent.txt` says that a kernel computes the same result with this line.
pub fn is_listed_as_equivalent(kernel: &str, line: &str) -> bool {
    equivalents().any(|entry| entry == (kernel, line.trim()))
}

fn equivalents() -> impl Iterator<Item = (&'static str, &'static str)> {
    EQUIVALENT.lines().filter(|line| !line.starts_with('#')).filter_map(|it| it.split_once(": "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutants::operators;
    use crate::mutants::source::Source;

    #[test]
    fn a_file_splits_into_whole_kernels() {
        let text = "// --groups 2\nall\n#if defined(A)  // groups=1\na\n#elif defined(B)\nb\n\
                    #else\nold\n#endif\n";
        let kernel = SourceKernel { name: "k", language: Language::Glsl, text };
        let (original, rewrites) = kernel.split();
        assert_eq!(original, "// --groups 2\nall\nold\n");
        assert_eq!(rewrites[0].launch.as_deref(), Some("groups=1"));
        assert_eq!((&*rewrites[1].name, &*rewrites[1].text), ("b", "// --groups 2\nall\nb\n"));
        assert_eq!(Vec::from_iter(kernel.flags()), ["--groups", "2"]);
    }

    #[test]
    fn every_kernel_has_two_rewrites() {
        for kernel in VULKAN.iter().chain(CUDA) {
            assert!(kernel.split().1.len() >= 2, "{}", kernel.name);
        }
    }

    #[test]
    fn every_listed_equivalent_is_one_mutant() {
        for (name, line) in equivalents() {
            let kernel = VULKAN.iter().chain(CUDA).find(|it| it.name == name).unwrap();
            let (text, _) = kernel.split();
            let mutations = operators::all(&Source::new(&text, kernel.language));
            let matching = mutations.iter().filter(|it| it.after.trim() == line);
            assert_eq!(matching.count(), 1, "{name}: {line}");
        }
    }
}
