//! Fixes spirv-cross's GLSL, which copies arrays whose length is a specialization constant. SPIR-V
//! allows that, and GLSL does not.

use std::collections::HashMap;

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The name and lengths in `TYPE NAME[A][B]`, if any length is a name.
fn declaration(text: &str) -> Option<(&str, Vec<&str>)> {
    let (_, declared) = text.split_once(' ').filter(|(first, _)| *first != "return")?;
    let (name, lengths) = declared.strip_suffix(']')?.split_once('[')?;
    let lengths: Vec<&str> = lengths.split("][").collect();
    let is_plain = is_name(name) && lengths.iter().all(|length| is_name(length));
    let is_specialized = lengths.iter().any(|it| !it.starts_with(|c: char| c.is_ascii_digit()));
    (is_plain && is_specialized).then_some((name, lengths))
}

/// Replaces each assignment of such an array with loops that copy its elements.
pub fn expand(source: &str) -> String {
    let unroll =
        if source.contains("#define SPIRV_CROSS_UNROLL") { "SPIRV_CROSS_UNROLL " } else { "" };
    let mut arrays = HashMap::new();
    let mut fixed = String::new();
    for line in source.lines() {
        let indent = &line[..line.len() - line.trim_start().len()];
        let statement = line.trim().strip_suffix(';').unwrap_or_default();
        let (left, origin) = statement.split_once(" = ").unwrap_or((statement, ""));
        let declared = declaration(left);
        let target = declared.as_ref().map_or(left, |(name, _)| *name);
        arrays.extend(declared);
        let Some(lengths) = arrays.get(target).filter(|_| is_name(origin)) else {
            fixed += &format!("{line}\n");
            continue;
        };
        if target != left {
            fixed += &format!("{indent}{left};\n");
        }
        let mut indices = String::new();
        for (depth, length) in lengths.iter().enumerate() {
            let i = format!("copied{depth}");
            fixed += &format!("{indent}{unroll}for (int {i} = 0; {i} < {length}; {i}++)\n");
            indices += &format!("[{i}]");
        }
        fixed += &format!("{indent}    {target}{indices} = {origin}{indices};\n");
    }
    fixed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_copies_of_specialized_arrays_become_loops() {
        let kept = "float c[4] = d;\nc = d;\nfloat x = a[0][1];\nreturn a[i];\n";
        let loops = "for (int copied0 = 0; copied0 < N; copied0++)\n\
                     for (int copied1 = 0; copied1 < 2; copied1++)\n    \
                     a[copied0][copied1] = b[copied0][copied1];\n";
        assert_eq!(
            expand(&format!("float a[N][2] = b;\na = b;\n{kept}")),
            format!("float a[N][2];\n{loops}{loops}{kept}")
        );
    }
}
