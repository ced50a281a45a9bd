//! Joins the memories that were adjacent in the program's address space.
//!
//! A pointer just past the end of one memory also points to the start of the next. It is right in
//! both roles only if the two stay together.

use gpulap_capture::{Manifest, Memory};

use crate::api::Api;

/// A memory keeps at least this alignment, which is enough for any binding or type.
const ALIGNMENT: u64 = 256;

/// Returns each old memory's new position and offset. The manifest's file names become invalid.
pub(super) fn join(manifest: &mut Manifest) -> Vec<(usize, u64)> {
    let apart = std::mem::take(&mut manifest.memory);
    let most = Api::of_capture(manifest).max_buffer_bytes();
    // A global variable lives in its module, so it is never joined.
    let start = |it: &Memory| it.address.filter(|_| it.global.is_none()).map(|it| it.0);
    let mut order = Vec::from_iter(0..apart.len());
    order.sort_by_key(|&position| start(&apart[position]));

    // Each memory maps to the first of its run, so that separate memories keep their order.
    let mut locations: Vec<_> = (0..apart.len()).map(|position| (position, 0)).collect();
    for pair in order.windows(2) {
        let (leader, offset) = locations[pair[0]];
        let next = &apart[pair[1]];
        let offset = offset + apart[pair[0]].bytes;
        let touches = start(&apart[leader]).is_some_and(|it| Some(it + offset) == start(next));
        if touches && offset.is_multiple_of(ALIGNMENT) && offset + next.bytes <= most {
            locations[pair[1]] = (leader, offset);
        }
    }
    let leaders: Vec<_> = (0..apart.len()).filter(|&it| locations[it].0 == it).collect();
    let emptied = |&it: &usize| Memory { bytes: 0, after: None, ..apart[it].clone() };
    manifest.memory = leaders.iter().map(emptied).collect();
    for ((position, _), part) in locations.iter_mut().zip(&apart) {
        *position = leaders.partition_point(|leader| leader < position);
        manifest.memory[*position].bytes += part.bytes;
    }

    for binding in &mut manifest.bindings {
        let (memory, offset) = locations[binding.memory];
        (binding.memory, binding.offset) = (memory, offset + binding.offset);
    }
    for input in &mut manifest.inputs {
        let (memory, offset) = locations[input.memory];
        (input.memory, input.offset) = (memory, offset + input.offset);
    }
    for list in &mut manifest.pointers {
        let Some((memory, offset)) = list.memory.map(|it| locations[it]) else { continue };
        list.memory = Some(memory);
        list.declared.iter_mut().chain(&mut list.guessed).for_each(|it| *it += offset);
    }
    locations
}

#[cfg(test)]
mod tests {
    use gpulap_capture::{CudaLaunch, Hex, Pointers};

    use super::*;

    fn manifest(ranges: &[(u64, u64)]) -> Manifest {
        let memory = ranges.iter().map(|&(start, bytes)| Memory {
            bytes,
            address: Some(Hex(start)),
            global: None,
            image: None,
            before: String::new(),
            after: None,
            touched: None,
        });
        Manifest { memory: memory.collect(), ..Manifest::default() }
    }

    #[test]
    fn a_run_becomes_one_and_its_pointers_follow() {
        let mut manifest = manifest(&[(1024, 8), (4096, 8), (256, 256), (512, 512)]);
        manifest.pointers = vec![Pointers { memory: Some(3), declared: vec![0], guessed: vec![8] }];
        assert_eq!(join(&mut manifest), [(1, 768), (0, 0), (1, 0), (1, 256)]);
        assert_eq!([1024, 1032].map(|it| manifest.locate(it)), [Some((1, 768)), Some((1, 776))]);
        let moved = Pointers { memory: Some(1), declared: vec![256], guessed: vec![264] };
        assert_eq!(manifest.pointers, [moved]);
    }

    #[test]
    fn a_variable_stays_apart_and_so_does_what_would_lose_its_alignment() {
        let mut manifest = manifest(&[(256, 256), (512, 256), (1016, 8), (1024, 8)]);
        manifest.memory[1].global = Some("table".into());
        assert_eq!(join(&mut manifest), [(0, 0), (1, 0), (2, 0), (3, 0)]);
    }

    #[test]
    fn only_on_cuda_may_a_run_be_of_any_size() {
        let mut vulkan = manifest(&[(1 << 30, 1 << 30), (2 << 30, 8)]);
        let mut cuda = Manifest { cuda: Some(CudaLaunch::default()), ..vulkan.clone() };
        assert_eq!([join(&mut vulkan)[1], join(&mut cuda)[1]], [(1, 0), (0, 1 << 30)]);
    }
}
