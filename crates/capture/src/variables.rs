//! The names that a grid's expression may use. A benchmark and a replacement must agree on them.

/// Names and their values, as [`GridExpression::evaluate`](crate::GridExpression::evaluate) takes them.
pub type Variables = Vec<(String, u64)>;

/// The names of the program's grid.
pub const GRID_AXES: [&str; 3] = ["gx", "gy", "gz"];

/// The program's grid.
pub fn of_grid(groups: [u32; 3]) -> Variables {
    of_axes(GRID_AXES, groups)
}

/// The size of the edit's workgroup.
pub fn of_workgroup(size: [u32; 3]) -> Variables {
    of_axes(["wx", "wy", "wz"], size)
}

/// The 32-bit push constants with these names and offsets, as far as `constants` holds them.
pub fn of_pushed(places: &[(String, usize)], constants: &[u8]) -> Variables {
    let word = |at: usize| Some(u32::from_le_bytes(*constants.get(at..)?.first_chunk()?));
    places.iter().filter_map(|(name, at)| Some((name.clone(), word(*at)?.into()))).collect()
}

/// A specialization constant, under its id and under each name that `declared` has for that id.
pub fn of_specialization<'a>(
    declared: impl Iterator<Item = (u32, &'a str)>,
    id: u32,
    value: u64,
) -> Variables {
    let names = declared.filter(|&(own, name)| own == id && !name.is_empty()).map(|it| it.1.into());
    names.chain([format!("spec{id}")]).map(|name| (name, value)).collect()
}

fn of_axes(names: [&str; 3], counts: [u32; 3]) -> Variables {
    names.into_iter().zip(counts).map(|(name, count)| (name.into(), count.into())).collect()
}
