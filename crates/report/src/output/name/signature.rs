//! Removes the parts of a demangled C++ name that say little about the kernel.

/// A cast of a template argument to one of these only repeats the parameter's type.
const BUILT_IN_TYPES: [&str; 6] = ["unsigned ", "long", "int)", "short)", "char)", "bool)"];

/// `name` without return types, namespaces and parameter lists. Of a lambda there remain the types
/// that it takes, which is where PyTorch says what it computes on: `neg_kernel{float}`.
pub(super) fn simplify(name: &str) -> String {
    let mut simple = String::new();
    let mut rest = name;
    while let Some(next) = rest.chars().next() {
        let follows_name = simple.ends_with(|last| is_in_identifier(last) || last == '>');
        let is_in_braces = || simple.rfind('{') > simple.rfind('}');
        rest = if let Some(after) = rest.strip_prefix("(anonymous namespace)::") {
            after
        } else if let Some(after) = rest.strip_prefix("void ").filter(|_| !follows_name) {
            after
        } else if let Some(after) = rest.strip_prefix("::operator()") {
            let after = after_parentheses(after).unwrap_or(after);
            after.strip_prefix(" const").unwrap_or(after)
        } else if let Some(after) = rest.strip_prefix("::{lambda(") {
            simple.push('{');
            after
        } else if let Some(after) = after_lambda(rest).filter(|_| is_in_braces()) {
            if simple.ends_with('{') {
                simple.pop();
            } else {
                simple.push('}');
            }
            after
        } else if let Some(after) = rest.strip_prefix("::") {
            simple.truncate(simple.trim_end_matches(is_in_identifier).len());
            if simple.ends_with(['>', '}']) {
                simple.push_str("::");
            }
            after
        } else if next == '(' && (follows_name || is_plain_cast(rest)) {
            match after_parentheses(rest) {
                Some(after) => after,
                None => return simple + rest,
            }
        } else {
            if next == '>' && simple.ends_with("> ") {
                simple.pop();
            }
            simple.push(next);
            &rest[next.len_utf8()..]
        };
    }
    simple
}

fn is_in_identifier(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn is_plain_cast(text: &str) -> bool {
    BUILT_IN_TYPES.iter().any(|name| text[1..].starts_with(name))
}

/// What follows the parentheses that `text` begins with.
fn after_parentheses(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('(')?;
    let mut depth = 1;
    let closing = inside.find(|character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth == 0
    })?;
    Some(&inside[closing + 1..])
}

/// What follows the end of a lambda, such as `)#2}`, that `text` begins with.
fn after_lambda(text: &str) -> Option<&str> {
    text.strip_prefix(")#")?.trim_start_matches(|it: char| it.is_ascii_digit()).strip_prefix('}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_computed_and_on_which_type_remains() {
        for (name, simple) in [
            (
                "void at::(anonymous namespace)::map<4, at::Add<c10::Half>, std::array<char*, \
                 (unsigned long)3> >(int, at::Add<c10::Half>)",
                "map<4, Add<Half>, array<char*, 3>>",
            ),
            (
                "void at::map<at::neg(at::Iterator&)::{lambda()#2}::operator()() \
                 const::{lambda(c10::Half)#1}>(int)",
                "map<neg{Half}>",
            ),
            ("void mul_mat_q<(ggml_type)2, (bool)1>(void const*)", "mul_mat_q<(ggml_type)2, 1>"),
            ("cub::policy<long>::Policy900", "policy<long>::Policy900"),
            ("blur (second pass)", "blur (second pass)"),
            ("cut(short", "cut(short"),
        ] {
            assert_eq!(simplify(name), simple);
        }
    }
}
