//! What a device offers to the runtime, as JSON fields and as lines of text.
//!
//! The fields are promised to users, so they are spelled out here and not derived in the library.

use gpulap::{BindingLimits, Capabilities};
use gpulap_report::output::units::size;
use serde::Serialize;

#[derive(PartialEq, Serialize)]
pub struct Abilities {
    features: Vec<String>,
    limits: Limits,
    subgroups: Subgroups,
    matrix_shapes: Vec<MatrixShape>,
    kernel_formats: Vec<String>,
    lanes: Vec<Lane>,
}

#[derive(PartialEq, Serialize)]
struct Limits {
    grid: [u32; 3],
    workgroup_size: [u32; 3],
    workgroup_invocations: u32,
    shared_bytes: u32,
    constant_bytes: u32,
    memory_bytes: u64,
    allocation_bytes: u64,
    buffer_bytes: u64,
    storage: Bindings,
    uniform: Bindings,
    texel: Bindings,
}

#[derive(PartialEq, Serialize)]
struct Bindings {
    count: u32,
    size: u64,
    alignment: u64,
}

#[derive(PartialEq, Serialize)]
struct Subgroups {
    size: u32,
    min_size: u32,
    max_size: u32,
    per_workgroup: u32,
}

#[derive(PartialEq, Serialize)]
struct MatrixShape {
    m: u32,
    n: u32,
    k: u32,
    a: String,
    b: String,
    c: String,
    result: String,
}

#[derive(PartialEq, Serialize)]
struct Lane {
    kind: String,
    hardware_queue: usize,
}

impl Abilities {
    pub fn of(device: &Capabilities) -> Self {
        let Capabilities { limits, subgroups, .. } = device;
        let bindings =
            |BindingLimits { count, size, alignment, .. }| Bindings { count, size, alignment };
        let shape = |it: &gpulap::MatrixShape| {
            let [a, b, c, result] = [it.a, it.b, it.c, it.result].map(|scalar| scalar.to_string());
            MatrixShape { m: it.m, n: it.n, k: it.k, a, b, c, result }
        };
        let lane = |it: &gpulap::Lane| Lane {
            kind: it.kind.to_string(),
            hardware_queue: it.hardware_queue,
        };
        Self {
            features: device.features.names().collect(),
            limits: Limits {
                grid: limits.grid,
                workgroup_size: limits.workgroup_size,
                workgroup_invocations: limits.workgroup_invocations,
                shared_bytes: limits.shared_bytes,
                constant_bytes: limits.constant_bytes,
                memory_bytes: limits.memory_bytes,
                allocation_bytes: limits.allocation_bytes,
                buffer_bytes: limits.buffer_bytes,
                storage: bindings(limits.storage),
                uniform: bindings(limits.uniform),
                texel: bindings(limits.texel),
            },
            subgroups: Subgroups {
                size: subgroups.size,
                min_size: *subgroups.sizes.start(),
                max_size: *subgroups.sizes.end(),
                per_workgroup: subgroups.per_workgroup,
            },
            matrix_shapes: device.matrix_shapes.iter().map(shape).collect(),
            kernel_formats: device.kernel_formats.iter().map(ToString::to_string).collect(),
            lanes: device.lanes.iter().map(lane).collect(),
        }
    }

    /// Returns a line for each topic that is not empty.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let topics = [
            ("Features", self.features.join(", ")),
            (
                "Kernels",
                format!("{}; {}", self.kernel_formats.join(", "), self.limits.of_kernels()),
            ),
            ("Subgroups", self.subgroups.in_words()),
            ("Matrices (m×n×k)", matrices_in_words(&self.matrix_shapes)),
            ("Memory", self.limits.of_memory()),
            ("Bindings", self.limits.of_bindings()),
            ("Lanes", lanes_in_words(&self.lanes)),
        ];
        let said = topics.into_iter().filter(|(_, words)| !words.is_empty());
        said.map(|(topic, words)| format!("{topic}: {words}"))
    }
}

impl Limits {
    fn of_kernels(&self) -> String {
        format!(
            "grid {}; workgroup {}, {} in all; {} shared; {} of constants",
            axes(self.grid),
            axes(self.workgroup_size),
            self.workgroup_invocations,
            size(self.shared_bytes.into()),
            size(self.constant_bytes.into())
        )
    }

    fn of_memory(&self) -> String {
        let [all, allocation, buffer] =
            [self.memory_bytes, self.allocation_bytes, self.buffer_bytes].map(size);
        format!("{all}; largest allocation {allocation}; largest buffer {buffer}")
    }

    fn of_bindings(&self) -> String {
        let Self { storage, uniform, texel, .. } = self;
        let kinds = [
            ("storage", storage, size(storage.size)),
            ("uniform", uniform, size(uniform.size)),
            ("texel", texel, format!("{} texels", texel.size)),
        ];
        let in_words = |(kind, it, size): (_, &Bindings, _)| {
            format!("{} {kind} of {size}, aligned to {}", it.count, it.alignment)
        };
        kinds.map(in_words).join("; ")
    }
}

impl Subgroups {
    fn in_words(&self) -> String {
        let Self { size, min_size, max_size, .. } = self;
        if min_size == max_size {
            return format!("{size} invocations");
        }
        format!("{size} invocations, or {min_size} to {max_size} on request")
    }
}

fn matrices_in_words(shapes: &[MatrixShape]) -> String {
    let described = shapes.iter().map(|MatrixShape { m, n, k, a, b, c, result }| {
        let widened = if c == result { String::new() } else { format!("→{result}") };
        (format!("{a}×{b}+{c}{widened}"), axes([*m, *n, *k]))
    });
    let groups = grouped(described).map(|(types, sizes)| format!("{types} {}", sizes.join(", ")));
    groups.collect::<Vec<_>>().join("; ")
}

fn lanes_in_words(lanes: &[Lane]) -> String {
    let kinds = grouped(lanes.iter().map(|lane| (&lane.kind, lane.hardware_queue)));
    let kinds: Vec<_> = kinds.map(|(kind, lanes)| format!("{} {kind}", lanes.len())).collect();
    match lanes.iter().map(|lane| lane.hardware_queue).max() {
        None => String::new(),
        Some(0) => format!("{} on 1 hardware queue", kinds.join(", ")),
        Some(last) => format!("{} on {} hardware queues", kinds.join(", "), last + 1),
    }
}

fn axes([x, y, z]: [u32; 3]) -> String {
    format!("{x}×{y}×{z}")
}

/// The values of each key, with the keys in the order in which they first appear.
fn grouped<K: PartialEq, V>(
    pairs: impl Iterator<Item = (K, V)>,
) -> impl Iterator<Item = (K, Vec<V>)> {
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in pairs {
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_of_the_same_types_are_listed_together() {
        let shape = |n, types: [&str; 4]| {
            let [a, b, c, result] = types.map(String::from);
            MatrixShape { m: 16, n, k: 16, a, b, c, result }
        };
        let (float, integer) = (["f16", "f16", "f32", "f32"], ["i8", "i8", "i8", "i32"]);
        assert_eq!(
            matrices_in_words(&[shape(16, float), shape(8, integer), shape(8, float)]),
            "f16×f16+f32 16×16×16, 16×8×16; i8×i8+i8→i32 16×8×16"
        );
    }
}
