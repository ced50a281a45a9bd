//! Fixes what spirv-cross loses from a kernel, or writes in a way that GLSL does not allow.

use std::collections::HashSet;

/// States the default of each axis of the workgroup that is a specialization constant. Without
/// that, an axis that the program does not set is 1.
pub fn state_workgroup_size(source: &str, defaults: [u32; 3]) -> String {
    let mut fixed = source.to_owned();
    for (axis, size) in ["x", "y", "z"].into_iter().zip(defaults) {
        let literal = format!("local_size_{axis} = ");
        let constant = format!("local_size_{axis}_id = ");
        if size != 1 && !source.contains(&literal) {
            fixed = fixed.replacen(&constant, &format!("{literal}{size}, {constant}"), 1);
        }
    }
    fixed
}

/// Converts each 64-bit index to 32 bits. spirv-cross is told to give every value a variable, so an
/// index is a name or a literal.
pub fn narrow_indices(source: &str) -> String {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    // The trailing space matches a declaration but not a conversion.
    let declarations = source.split("int64_t ").skip(1);
    let wide_names: HashSet<&str> =
        declarations.filter_map(|rest| rest.split(|c| !is_in_name(c)).next()).collect();
    let is_wide = |index: &str| {
        let digits = index.strip_suffix("ul").or(index.strip_suffix('l'));
        let is_wide_literal = digits.is_some_and(|digits| digits.parse::<u64>().is_ok());
        is_wide_literal || (!index.is_empty() && wide_names.contains(index))
    };
    let mut fixed = String::new();
    for part in source.split_inclusive('[') {
        match part.split_once(']') {
            Some((index, rest)) if is_wide(index) => fixed += &format!("uint({index})]{rest}"),
            _ => fixed += part,
        }
    }
    fixed
}

/// Turns each variable that holds an image or a sampler, which GLSL does not allow, into a macro.
/// Such a variable has lost its `nonuniformEXT`, so each index gets that if any `may_diverge`.
pub fn alias_images(source: &str, may_diverge: bool) -> String {
    let alias = |line: &str| {
        let (declared, value) = line.trim().strip_suffix(';')?.split_once(" = ")?;
        let (type_name, name) = declared.split_once(' ')?;
        let is_opaque = ["image", "sampler", "texture"].iter().any(|it| type_name.contains(it));
        let indent = &line[..line.len() - line.trim_start().len()];
        let value = match value.strip_suffix(']').and_then(|it| it.split_once('[')) {
            Some((array, index)) if may_diverge => format!("{array}[nonuniformEXT({index})]"),
            _ => value.into(),
        };
        (is_opaque && name.starts_with('_')).then(|| format!("{indent}#define {name} {value}\n"))
    };
    source.split_inclusive('\n').map(|line| alias(line).unwrap_or_else(|| line.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_images_and_samplers_become_macros() {
        let rest = "    vec4 _2 = imageLoad(_1, at);\n    image_width = _3;\n";
        let source = format!("    uimage2D _1 = planes[_0];\n{rest}");
        assert_eq!(alias_images(&source, false), format!("    #define _1 planes[_0]\n{rest}"));
        assert!(
            alias_images(&source, true).starts_with("    #define _1 planes[nonuniformEXT(_0)]")
        );
    }

    #[test]
    fn only_an_axis_that_is_a_constant_gets_its_default() {
        let source = "layout(local_size_x_id = 7, local_size_y = 2, local_size_z_id = 9) in;";
        assert_eq!(
            state_workgroup_size(source, [8, 2, 1]),
            "layout(local_size_x = 8, local_size_x_id = 7, local_size_y = 2, local_size_z_id = 9) in;"
        );
    }

    #[test]
    fn only_wide_indices_are_converted() {
        let declared = "uint64_t _1 = uint64_t(_12); for (int64_t i = 0l;;) float a[];";
        assert_eq!(
            narrow_indices(&format!("{declared} a[_1][i] = a[_12] + a[b[3ul]] + a[3u] + a[l];")),
            format!("{declared} a[uint(_1)][uint(i)] = a[_12] + a[b[uint(3ul)]] + a[3u] + a[l];")
        );
    }
}
