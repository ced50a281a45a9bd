//! As much of PTX's syntax as rewriting it takes.

/// A statement, which ends with a semicolon. Its four fields, joined in order, are its whole text.
#[derive(Clone, Copy, Debug)]
pub(super) struct Statement<'a> {
    /// Braces, labels, and directives that end with their line.
    pub lead: &'a str,
    /// Such as `@!%p1 `, or empty.
    pub guard: &'a str,
    /// Such as `ld.shared.f32`. A declaration's begins with a dot.
    pub opcode: &'a str,
    /// With the semicolon.
    pub rest: &'a str,
}

const LINE_DIRECTIVES: [&str; 5] = [".loc", ".file", ".version", ".target", ".address_size"];

pub(super) fn without_comments(code: &str) -> String {
    code.lines().flat_map(|line| [line.split("//").next().unwrap_or_default(), "\n"]).collect()
}

/// The statements of code that has no comments.
pub(super) fn statements(code: &str) -> Vec<Statement<'_>> {
    code.split_inclusive(';').map(Statement::parse).collect()
}

fn first_word(text: &str) -> &str {
    text.split(|it: char| it.is_whitespace() || it == ';').next().unwrap_or_default()
}

impl<'a> Statement<'a> {
    fn parse(text: &'a str) -> Self {
        let mut body = text;
        loop {
            body = body.trim_start_matches(|it: char| it.is_whitespace() || "{}".contains(it));
            body = match first_word(body) {
                word if LINE_DIRECTIVES.contains(&word) => body.trim_start_matches(|it| it != '\n'),
                word if word.ends_with(':') => &body[word.len()..],
                _ => break,
            };
        }
        let guard_bytes = if body.starts_with('@') { first_word(body).len() } else { 0 };
        let unguarded = body[guard_bytes..].trim_start();
        let (opcode, rest) = unguarded.split_at(first_word(unguarded).len());
        let lead = &text[..text.len() - body.len()];
        Self { lead, guard: &body[..body.len() - unguarded.len()], opcode, rest }
    }

    pub fn is_instruction(self) -> bool {
        self.opcode.starts_with(|it: char| it.is_ascii_lowercase())
    }

    /// Such as `ld`.
    pub fn operation(self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    /// Whether its opcode has a part such as `shared`.
    pub fn has(self, modifier: &str) -> bool {
        self.opcode.split('.').any(|part| part == modifier)
    }

    /// Whether it is a declaration with a word such as `.entry`.
    pub fn declares(self, directive: &str) -> bool {
        !self.is_instruction()
            && (self.opcode == directive || self.rest.split_whitespace().any(|it| it == directive))
    }

    /// The names in the operand that it sets, and then each of its other operands.
    pub fn operands(self) -> (Vec<&'a str>, Vec<&'a str>) {
        let text = self.rest.trim().trim_end_matches(';');
        let end = match text.chars().next() {
            Some('[') => 0,
            Some('{' | '(') => text.find(['}', ')']).unwrap_or(0),
            _ => text.find(',').unwrap_or(text.len()),
        };
        let split = |text: &'a str| {
            let names = text.split([',', '|', '{', '}', '(', ')']).map(str::trim);
            Vec::from_iter(names.filter(|name| !name.is_empty()))
        };
        (split(&text[..end]), split(&text[end..]))
    }

    /// The register or the variable in its brackets, and the offset from that.
    pub fn address(self) -> Option<(&'a str, i32)> {
        let inside = self.rest.split_once('[')?.1.split_once(']')?.0;
        let (base, offset) = inside.split_once('+').unwrap_or((inside, "0"));
        Some((base.trim(), offset.trim().parse().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_is_found_behind_labels_and_line_numbers() {
        let code =
            "}\n$L__BB0_2:\n\t.loc\t1 5 3\n\t@!%p1 ld.shared.v2.f32 {%f1, %f2}, [%r7+-4];\n}";
        let all = statements(code);
        let whole =
            String::from_iter(all.iter().flat_map(|it| [it.lead, it.guard, it.opcode, it.rest]));
        assert_eq!(whole, code);
        assert_eq!((all[0].guard, all[0].operation()), ("@!%p1 ", "ld"));
        assert_eq!(all[0].operands(), (vec!["%f1", "%f2"], vec!["[%r7+-4]"]));
        assert_eq!(all[0].address(), Some(("%r7", -4)));
    }
}
