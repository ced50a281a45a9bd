//! Scans the text of HLSL or Slang before it is compiled.

use std::collections::HashMap;

use gpulap::Result;

/// The words and other characters of a text, without its comments.
pub(super) struct Tokens<'a>(Vec<&'a str>);

impl<'a> Tokens<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut tokens = Vec::new();
        let mut rest = text.trim_start();
        while let Some(first) = rest.chars().next() {
            let length = if rest.starts_with("//") {
                rest.find(['\n', '\r']).unwrap_or(rest.len())
            } else if let Some(comment) = rest.strip_prefix("/*") {
                comment.find("*/").map_or(rest.len(), |end| end + "/**/".len())
            } else {
                let word = rest.find(|c| !is_in_word(c)).unwrap_or(rest.len());
                tokens.push(&rest[..word.max(first.len_utf8())]);
                word.max(first.len_utf8())
            };
            rest = rest[length..].trim_start();
        }
        Self(tokens)
    }

    /// The function to compile if none is named: `main`, or else the only one with `[numthreads]`.
    pub fn default_entry_point(&self) -> Result<&'a str> {
        let mut names = Vec::new();
        let (mut depth, mut has_thread_count) = (0_usize, false);
        for pair in self.0.windows(2) {
            match *pair {
                ["[", _] => depth += 1,
                ["]", _] => depth = depth.saturating_sub(1),
                [word, "("] if depth > 0 => {
                    has_thread_count |= word.eq_ignore_ascii_case("numthreads")
                }
                ["main", "("] => return Ok("main"),
                [name, "("] if has_thread_count => {
                    names.push(name);
                    has_thread_count = false;
                }
                _ => {}
            }
        }
        names.sort_unstable();
        names.dedup();
        match names[..] {
            [] => Ok("main"),
            [only] => Ok(only),
            _ => Err(error!(
                InvalidArgument,
                "it has the entry points {}, and no main; choose one with --entry",
                names.join(", ")
            )),
        }
    }

    /// Whether it gives Vulkan's binding for some resource.
    pub fn has_vulkan_bindings(&self) -> bool {
        has_vulkan_binding(&self.0)
    }

    /// Whether registers of different classes, such as `t0` and `u0`, would get the same binding.
    /// Those that no code uses count too, so that an edit keeps its bindings if it drops an input.
    pub fn has_colliding_registers(&self) -> bool {
        let mut classes = HashMap::new();
        let declarations = self.0.split(|token| [";", "{", "}"].contains(token));
        declarations
            .filter(|it| !has_vulkan_binding(it))
            .filter_map(register)
            .any(|(class, place)| *classes.entry(place).or_insert(class) != class)
    }

    /// The text with `uint` for each `unsigned int`, which only dxc knows.
    pub fn without_unsigned(&self, text: &'a str) -> String {
        let offset = |token: &str| token.as_ptr().addr() - text.as_ptr().addr();
        let mut rewritten = String::new();
        let mut copied = 0;
        for pair in self.0.windows(2) {
            if pair[0] == "unsigned" && pair[1].trim_end_matches(['1', '2', '3', '4', 'x']) == "int"
            {
                let between = &text[offset(pair[0]) + pair[0].len()..offset(pair[1])];
                rewritten.extend([&text[copied..offset(pair[0])], between, "u"]);
                copied = offset(pair[1]);
            }
        }
        rewritten + &text[copied..]
    }
}

fn has_vulkan_binding(tokens: &[&str]) -> bool {
    tokens.windows(4).any(|words| words == ["vk", ":", ":", "binding"])
}

/// The class, and the space and number, of a declaration's `register(t1, space2)`. Samplers are
/// left out, since no kernel here can take one.
fn register(declaration: &[&str]) -> Option<(char, (u32, u32))> {
    let start = declaration.iter().position(|&token| token == "register")?;
    let (name, space) = match declaration[start + 1..] {
        ["(", name, ",", space, ..] => (name, space.strip_prefix("space")?.parse().ok()?),
        ["(", name, ..] => (name, 0),
        _ => return None,
    };
    let class = name.chars().next()?.to_ascii_lowercase();
    if "btu".contains(class) { Some((class, (space, name[1..].parse().ok()?))) } else { None }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_collide_only_across_classes_and_within_a_space() {
        let collides = |second: &str| {
            Tokens::of(&format!("cbuffer C : register( b0 ) {{ int n; }} {second};"))
                .has_colliding_registers()
        };
        assert!(collides("Buffer<int> a : register(T0)") && collides("B a:register(u0,space0)"));
        assert!(!collides("B a : register(u1)") && !collides("B a : register(u0, space1)"));
        assert!(!collides("B a : register(b0)") && !collides("/* B a : register(u0) */"));
        assert!(!collides("[[vk::binding(1)]] B a : register(u0)"));
    }

    #[test]
    fn the_default_entry_point_is_main_or_the_only_one() {
        let only = "// void main()\n[numthreads(N, 1, 1)] [shader(\"compute\")] void Sum(uint i) { f(i); }";
        assert_eq!(Tokens::of(only).default_entry_point().unwrap(), "Sum");
        let two = format!("{only} [NumThreads(1, 1, 1)] void Max() {{}}");
        assert!(Tokens::of(&two).default_entry_point().unwrap_err().reason().contains("Max, Sum"));
        assert_eq!(Tokens::of(&(two + "void main() {}")).default_entry_point().unwrap(), "main");
    }

    #[test]
    fn only_the_type_unsigned_int_is_rewritten_and_lines_stay() {
        let text = "unsigned int a; unsigned\nint4 b; is_unsigned interval; // unsigned int";
        let rewritten = " uint a; \nuint4 b; is_unsigned interval; // unsigned int";
        assert_eq!(Tokens::of(text).without_unsigned(text), rewritten);
    }
}
