//! Finds what an edit of a captured kernel does, with plain runs and none of `bench`'s checks.
//!
//! Each run replays a new capture, which has the edit as its code and generated memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpulap_capture::{Binding, Capture, Manifest, Writer};
use gpulap_harness::attempt;

use super::source::Source;
use super::{LIMIT, Tools};

/// Edits run on the program's own memory, and on noise that is scaled by these powers of two.
const EXPONENTS: [i32; 3] = [0, 6, -6];
/// Noise after each buffer, so that an access past its end shows.
const MARGIN_BYTES: usize = 4096;
/// The largest difference that counts as rounding, in units in the last place of `f32`.
const ROUNDING_UNITS: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Float {
    F16,
    F32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    None,
    Rounding,
    Real,
}

type Buffers = Vec<Vec<u8>>;

pub struct Oracle {
    /// The capture's manifest, with the bindings extended over their margins.
    manifest: Manifest,
    float: Float,
    /// Each set of memory, with what the unedited code leaves in the buffers.
    cases: Vec<(Buffers, Buffers)>,
}

impl Oracle {
    pub fn new(
        tools: &Tools,
        capture: &Path,
        text: &str,
        float: Float,
        not_floats: &[u32],
    ) -> Result<Self> {
        let capture = Capture::open(capture)?;
        let mut manifest = capture.manifest.clone();
        manifest.kernel.entry_point = "main".into();
        for binding in &mut manifest.bindings {
            if binding.offset + binding.bytes == manifest.memory[binding.memory].bytes {
                binding.bytes += MARGIN_BYTES as u64;
            }
        }
        let mut oracle = Self { manifest, float, cases: Vec::new() };

        let code = compile(text)?;
        let mut random = fastrand::Rng::with_seed(0);
        for exponent in [None].into_iter().chain(EXPONENTS.map(Some)) {
            let mut memory = Vec::new();
            for (position, range) in oracle.manifest.memory.iter().enumerate() {
                let mut contents = capture.before(position)?;
                if let Some(exponent) = exponent.filter(|_| oracle.has_floats(position, not_floats))
                {
                    contents = float.noise(contents.len(), exponent, &mut random);
                }
                // A range with an address cannot grow, since its neighbour may follow at once.
                if range.address.is_none() {
                    contents.extend(float.noise(MARGIN_BYTES, 0, &mut random));
                }
                memory.push(contents);
            }
            let outputs = run(tools, &oracle.manifest, &code, &memory)?;
            oracle.cases.push((memory, outputs));
        }
        Ok(oracle)
    }

    /// Returns the greatest difference from the unedited code. An edit that fails to run differs.
    pub fn compare(&self, tools: &Tools, text: &str) -> Result<Difference> {
        let code = compile(text)?;
        let mut greatest = Difference::None;
        for (memory, expected) in &self.cases {
            let Ok(found) = run(tools, &self.manifest, &code, memory) else {
                return Ok(Difference::Real);
            };
            for (expected, found) in expected.iter().zip(&found) {
                greatest = greatest.max(self.float.difference(expected, found));
            }
            if greatest == Difference::Real {
                break;
            }
        }
        Ok(greatest)
    }

    /// Returns the lines that the dispatch runs. Each block sets a flag in an extra buffer.
    pub fn reached_lines(&self, tools: &Tools, source: &Source) -> Result<BTreeSet<usize>> {
        let mut replaced = BTreeMap::new();
        let mut blocks: Vec<Vec<usize>> = Vec::new();
        let mut starts_block = true;
        for body_line in &source.body {
            let line = source.lines[body_line.index];
            let text = line.trim();
            let is_label = text.ends_with(':') || text == "else";
            if text.starts_with(['{', '}']) || is_label {
                starts_block = true;
                continue;
            }
            if starts_block || body_line.is_first {
                replaced.insert(body_line.index, format!("reached[{}] = 1u; {line}", blocks.len()));
                blocks.push(Vec::new());
                starts_block = false;
            }
            blocks.last_mut().context("a line is in no block")?.push(body_line.index);
        }

        let mut manifest = self.manifest.clone();
        let mut memory = self.cases[0].0.clone();
        let in_first_set = manifest.bindings.iter().filter(|it| it.set == 0);
        let number = in_first_set.clone().map(|it| it.binding + 1).max().unwrap_or(0);
        let index = in_first_set.count();
        let bytes = blocks.len() * size_of::<u32>();
        let flags = Binding {
            set: 0,
            binding: number,
            element: 0,
            memory: memory.len(),
            offset: 0,
            bytes: bytes as u64,
            ..Binding::default()
        };
        manifest.bindings.insert(index, flags);
        memory.push(vec![0; bytes]);

        let layout = source.lines.iter().position(|line| line.starts_with("layout(local_size"));
        let layout = layout.context("the kernel has no workgroup size")?;
        let buffer = format!("layout(binding = {number}) buffer Reached {{ uint reached[]; }};");
        replaced.insert(layout, format!("{} {buffer}", source.lines[layout]));
        let outputs = run(tools, &manifest, &compile(&source.with_lines(&replaced))?, &memory)?;
        let flags = outputs[index].chunks(size_of::<u32>());
        let reached = blocks.into_iter().zip(flags).filter(|(_, flag)| flag[0] == 1);
        Ok(reached.flat_map(|(lines, _)| lines).collect())
    }

    fn has_floats(&self, position: usize, not_floats: &[u32]) -> bool {
        let mut bindings = self.manifest.bindings.iter().filter(|it| it.memory == position);
        !has_pointers(&self.manifest, position)
            && (bindings.clone().next().is_none()
                || bindings.any(|it| !not_floats.contains(&it.binding)))
    }
}

impl Float {
    /// Returns numbers of either sign, in the four binades below two to the power `exponent`.
    fn noise(self, bytes: usize, exponent: i32, random: &mut fastrand::Rng) -> Vec<u8> {
        let (width, mantissa_bits, bias) = match self {
            Self::F16 => (2, 10, 15),
            Self::F32 => (4, 23, 127),
        };
        let mut noise = Vec::new();
        while noise.len() < bytes {
            let sign = random.u32(0..2) << (8 * width - 1);
            let biased = (bias + exponent - random.i32(1..=4)) as u32;
            let bits = sign | biased << mantissa_bits | random.u32(0..1 << mantissa_bits);
            noise.extend(&bits.to_le_bytes()[..width]);
        }
        noise.truncate(bytes);
        noise
    }

    fn difference(self, expected: &[u8], found: &[u8]) -> Difference {
        if expected == found {
            return Difference::None;
        }
        let mut pairs = expected.as_chunks().0.iter().zip(found.as_chunks().0);
        let is_near = |(a, b): (&[u8; 4], &[u8; 4])| {
            u32::from_le_bytes(*a).abs_diff(u32::from_le_bytes(*b)) <= ROUNDING_UNITS
        };
        if self == Self::F32 && pairs.all(is_near) {
            Difference::Rounding
        } else {
            Difference::Real
        }
    }
}

fn has_pointers(manifest: &Manifest, position: usize) -> bool {
    manifest.pointers.iter().any(|pointers| pointers.memory == Some(position))
}

fn compile(text: &str) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join("edit.comp"), text)?;
    let mut glslang = Command::new("glslangValidator");
    glslang.args(["--target-env", "vulkan1.2", "edit.comp", "-o", "edit.spv"]);
    let compiled = attempt(glslang.current_dir(&scratch), LIMIT)?;
    ensure!(compiled.status.success(), "an edit does not compile: {}", compiled.stdout);
    Ok(fs::read(scratch.path().join("edit.spv"))?)
}

/// What one dispatch leaves in each binding, and then in each addressed range without pointers.
fn run(tools: &Tools, manifest: &Manifest, code: &[u8], memory: &Buffers) -> Result<Buffers> {
    let scratch = tempfile::tempdir()?;
    let empty = Manifest { memory: Vec::new(), ..manifest.clone() };
    let mut writer = Writer::create(&scratch.path().join("edit.lapcap"), empty, code, false)?;
    for (position, contents) in memory.iter().enumerate() {
        let address = manifest.memory.get(position).and_then(|range| range.address);
        writer.add_memory(address.map(|address| address.0), contents, contents)?;
    }
    writer.finish()?;

    let addressed = manifest.memory.iter().enumerate().filter(|(_, it)| it.address.is_some());
    let mut indices = Vec::from_iter(0..manifest.bindings.len());
    for (offset, (position, _)) in addressed.enumerate() {
        if !has_pointers(manifest, position) {
            indices.push(manifest.bindings.len() + offset);
        }
    }
    let mut gpulap = tools.gpulap(scratch.path());
    gpulap.args(["run", "edit.lapcap", "--timeout=10s"]);
    gpulap.args(indices.iter().map(|index| format!("--output={index}=@{index}.bin")));
    // This capture expects no change in memory, so even a good run exits with status 1.
    let said = attempt(&mut gpulap, LIMIT)?.stderr;
    let read = |index| fs::read(scratch.path().join(format!("{index}.bin")));
    let outputs: Result<Buffers, _> = indices.iter().map(read).collect();
    outputs.with_context(|| format!("a plain run saved no output: {said}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_places_of_f32_are_rounding() {
        let one = 1.0_f32.to_le_bytes();
        let difference = |float: Float, other: f32| float.difference(&one, &other.to_le_bytes());
        assert_eq!(difference(Float::F32, 1.0), Difference::None);
        assert_eq!(difference(Float::F32, 1.0_f32.next_down()), Difference::Rounding);
        assert_eq!(difference(Float::F32, 1.000001), Difference::Real);
        assert_eq!(difference(Float::F16, 1.0_f32.next_up()), Difference::Real);
    }

    #[test]
    fn noise_has_both_signs_and_the_wanted_scale() {
        let noise = Float::F32.noise(400, 6, &mut fastrand::Rng::with_seed(0));
        let values: Vec<_> = noise.as_chunks().0.iter().map(|it| f32::from_le_bytes(*it)).collect();
        assert!(values.iter().all(|value| (4.0..64.0).contains(&value.abs())));
        assert!(values.iter().any(|&it| it < 0.0) && values.iter().any(|&it| it > 0.0));
    }
}
