//! Parses and evaluates grid expressions, such as `4096/TILE, 2`.

use std::fmt;
use std::str::FromStr;

type Result<T> = std::result::Result<T, String>;

/// This limit also bounds the depth of the parser's recursion.
const MAX_CHARACTERS: usize = 512;

/// One to three axes, each an arithmetic expression over whole numbers and named variables.
/// `/` rounds up, so that the grid covers all the work, and `//` rounds down.
#[derive(Clone, Debug)]
pub struct GridExpression {
    /// As it was written, which is known to parse.
    text: String,
    /// With commas between the axes.
    axes: String,
}

impl FromStr for GridExpression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(text.len() <= MAX_CHARACTERS, "a grid has {MAX_CHARACTERS} characters at most");
        let axes = without_brackets(text.trim());
        check_for_thousands(axes)?;
        let is_like_4x4 =
            !axes.starts_with("0x") && axes.split(['x', '×']).all(|it| parse_count(it).is_some());
        let axes = if is_like_4x4 { axes.replace(['x', '×'], ",") } else { axes.into() };
        ensure!(Self::split(&axes).count() <= 3, "a grid has three axes at most");
        Ok(Self { text: text.trim().into(), axes })
    }
}

/// Strips the outer brackets of `(4, 2, 1)`, `(4,)` or `[4, 2]`, but not of `(a + b), (c + d)`.
fn without_brackets(text: &str) -> &str {
    let inner = [('(', ')'), ('[', ']'), ('{', '}')]
        .into_iter()
        .find_map(|(opening, closing)| text.strip_prefix(opening)?.strip_suffix(closing));
    let stays_open = |inner: &&str| {
        let step = |depth: u32, c| {
            if c == ')' { depth.checked_sub(1) } else { Some(depth + u32::from(c == '(')) }
        };
        inner.chars().try_fold(0, step).is_some()
    };
    inner.filter(stays_open).map_or(text, |inner| inner.trim().trim_end_matches(','))
}

/// Refuses texts such as `1,024` and `65,536`, which are more likely one number each than two axes.
fn check_for_thousands(text: &str) -> Result<()> {
    let leading = text.split(|c: char| "+-*/".contains(c)).next().unwrap_or_default();
    let parts: Vec<_> = leading.split(',').map(str::trim).collect();
    let is_digits = |part: &&str| part.bytes().all(|byte| byte.is_ascii_digit());
    let is_padded = |part: &&str| part.len() == 3 && part.starts_with('0') && is_digits(part);
    let joined = parts.concat();
    let is_power_of_two = (1..=3).contains(&parts[0].len())
        && parts[1..].iter().all(|part| part.len() == 3)
        && joined.parse().is_ok_and(u64::is_power_of_two);
    ensure!(
        parts.len() == 1 || !is_power_of_two && !parts[1..].iter().any(is_padded),
        "{text} is ambiguous; write one number without commas, as in 65536, or axes as in 16x384"
    );
    Ok(())
}

impl GridExpression {
    /// Evaluates each axis. If a name is in `variables` twice, its later value is used.
    pub fn evaluate(&self, variables: &[(String, u64)]) -> Result<[u32; 3]> {
        let mut groups = [1; 3];
        for (count, text) in groups.iter_mut().zip(self.axes()) {
            let narrow = |value: u64| value.try_into().map_err(|_| format!("{value} is too large"));
            let value = evaluate(text, variables).and_then(narrow);
            *count = value.map_err(|problem| format!("the grid {:?}: {problem}", self.axes))?;
        }
        Ok(groups)
    }

    /// Whether it uses the variable with this name.
    pub fn mentions(&self, name: &str) -> bool {
        self.axes().any(|axis| Self::axis_mentions(axis, name))
    }

    /// The expression of each axis that it has.
    pub fn axes(&self) -> impl Iterator<Item = &str> {
        Self::split(&self.axes)
    }

    /// Whether one of its [axes](Self::axes) uses the variable with this name.
    pub fn axis_mentions(axis: &str, name: &str) -> bool {
        axis.split(is_outside_words).any(|word| word == name)
    }

    /// Refuses a name that is not among these.
    pub fn check_names(&self, known: &[&str]) -> Result<()> {
        let is_unknown = |word: &&str| {
            !["", "min", "max"].contains(word)
                && parse_count(word).is_none()
                && !known.contains(word)
        };
        let unknown = self.axes.split(is_outside_words).find(is_unknown);
        unknown.map_or(Ok(()), |word| Err(format!("nothing gives {word} in its grid a value")))
    }

    /// Splits a list of expressions at the commas that are outside brackets.
    pub fn split(list: &str) -> impl Iterator<Item = &str> {
        let mut depth = 0;
        list.split(move |character| {
            depth += i32::from(character == '(') - i32::from(character == ')');
            depth == 0 && character == ','
        })
    }
}

impl fmt::Display for GridExpression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// Evaluates one expression.
pub(crate) fn evaluate(text: &str, variables: &[(String, u64)]) -> Result<u64> {
    ensure!(text.len() <= MAX_CHARACTERS, "it has more than {MAX_CHARACTERS} characters");
    let mut parser = Parser { rest: text, variables };
    let value = parser.sum()?;
    ensure!(parser.rest.trim().is_empty(), "{:?} was not expected", parser.rest);
    Ok(value)
}

/// Evaluates comparisons of expressions, which `&&` and `||` may join.
pub fn holds(condition: &str, variables: &[(String, u64)]) -> Result<bool> {
    type Test = fn(&u64, &u64) -> bool;
    const TESTS: [(&str, Test); 6] = [
        ("<=", u64::le),
        (">=", u64::ge),
        ("==", u64::eq),
        ("!=", u64::ne),
        ("<", u64::lt),
        (">", u64::gt),
    ];
    ensure!(condition.len() <= MAX_CHARACTERS, "it has more than {MAX_CHARACTERS} characters");
    if let Some((left, right)) = split_outside_brackets(condition, "||") {
        return Ok(holds(left, variables)? || holds(right, variables)?);
    }
    if let Some((left, right)) = split_outside_brackets(condition, "&&") {
        return Ok(holds(left, variables)? && holds(right, variables)?);
    }
    for (sign, test) in TESTS {
        if let Some((left, right)) = split_outside_brackets(condition, sign) {
            return Ok(test(&evaluate(left, variables)?, &evaluate(right, variables)?));
        }
    }
    let inner = condition.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    holds(
        inner.ok_or_else(|| format!("{condition:?} has none of <, <=, >, >=, == and !="))?,
        variables,
    )
}

fn split_outside_brackets<'a>(text: &'a str, sign: &str) -> Option<(&'a str, &'a str)> {
    let is_outside = |before: &str| before.matches('(').count() == before.matches(')').count();
    let (at, _) = text.match_indices(sign).find(|&(at, _)| is_outside(&text[..at]))?;
    Some((&text[..at], &text[at + sign.len()..]))
}

fn is_outside_words(character: char) -> bool {
    !character.is_ascii_alphanumeric() && character != '_'
}

struct Parser<'a> {
    rest: &'a str,
    variables: &'a [(String, u64)],
}

impl Parser<'_> {
    fn take(&mut self, any_of: &str) -> Option<char> {
        self.rest = self.rest.trim_start();
        let next = self.rest.chars().next().filter(|&next| any_of.contains(next))?;
        self.rest = &self.rest[1..];
        Some(next)
    }

    fn sum(&mut self) -> Result<u64> {
        self.chain("+-", Self::product)
    }

    fn product(&mut self) -> Result<u64> {
        self.chain("*/%", Self::operand)
    }

    fn chain(&mut self, operators: &str, operand: fn(&mut Self) -> Result<u64>) -> Result<u64> {
        let mut left = operand(self)?;
        while let Some(operator) = self.take(operators) {
            let rounds_down = operator == '/' && self.take("/").is_some();
            let right = operand(self)?;
            let result = match operator {
                '+' => left.checked_add(right),
                '-' => left.checked_sub(right),
                '*' => left.checked_mul(right),
                '%' => left.checked_rem(right),
                _ if rounds_down => left.checked_div(right),
                _ => (right > 0).then(|| left.div_ceil(right)),
            };
            left = result.ok_or_else(|| format!("{left} {operator} {right} is not a count"))?;
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<u64> {
        if self.take("(").is_some() {
            let value = self.sum()?;
            ensure!(self.take(")").is_some(), "a bracket is not closed");
            return Ok(value);
        }
        let end = self.rest.find(is_outside_words);
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        if matches!(word, "min" | "max") && self.take("(").is_some() {
            let first = self.sum()?;
            ensure!(self.take(",").is_some(), "{word} takes two numbers");
            let second = self.sum()?;
            ensure!(self.take(")").is_some(), "a bracket is not closed");
            return Ok(if word == "min" { first.min(second) } else { first.max(second) });
        }
        let named =
            || self.variables.iter().rfind(|(name, _)| name == word).map(|&(_, value)| value);
        parse_count(word).or_else(named).ok_or_else(|| {
            let known: Vec<&str> = self.variables.iter().map(|(name, _)| name.as_str()).collect();
            let known = known.join(", ");
            format!("{word:?} is neither a whole number nor one of {known}")
        })
    }
}

/// A count of elements or workgroups, as people write one. `K`, `M` and `G` are powers of 1,024.
pub fn parse_count(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    if !text.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let text = text.replace('_', "");
    if let Some(digits) = text.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok();
    }
    let (digits, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let factor = match suffix {
        "" | "u" => 1,
        "k" | "ki" => 1 << 10,
        "m" | "mi" => 1 << 20,
        "g" | "gi" => 1 << 30,
        _ => 10_u64.checked_pow(suffix.strip_prefix('e')?.parse().ok()?)?,
    };
    digits.parse::<u64>().ok()?.checked_mul(factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate(text: &str) -> Result<[u32; 3]> {
        let variables = [("TILE".into(), 1), ("TILE".into(), 48), ("wx".into(), 64)];
        text.parse::<GridExpression>().and_then(|it| it.evaluate(&variables))
    }

    #[test]
    fn division_rounds_up_and_binds_tighter_than_a_sum() {
        assert_eq!(evaluate("7"), Ok([7, 1, 1]));
        assert_eq!(evaluate("100/TILE, 1 + 2*3, 4096/(wx*2)-2"), Ok([3, 7, 30]));
        assert_eq!(evaluate("100//TILE, min(wx, 7), max(1, min(2, 3))"), Ok([2, 7, 2]));
    }

    #[test]
    fn and_binds_tighter_than_or() {
        let variables = [("A".into(), 6), ("B".into(), 4)];
        let cases = [
            ("A*B <= 24", true),
            ("A % B == 0", false),
            ("A<B && B<A || A>=6", true),
            ("(A==1 || (A+1)*2==14) && B>4", false),
            ("B!=4 && A%(B-4)==0", false),
        ];
        for (condition, expected) in cases {
            assert_eq!(holds(condition, &variables), Ok(expected), "{condition}");
        }
        assert!(holds("A = 6", &variables).unwrap_err().contains("has none of"));
    }

    #[test]
    fn a_grid_may_be_written_as_in_other_tools() {
        for text in ["(4096, 2, 1)", "[4K,2]", "4_096x2", "4096 × 2 × 1", "(0x1000,2,)", "(4K),(2)"]
        {
            assert_eq!(evaluate(text), Ok([4096, 2, 1]), "{text}");
        }
        assert_eq!(evaluate("16x384"), Ok([16, 384, 1]));
        let printed = "16x384".parse::<GridExpression>().unwrap().to_string();
        assert_eq!(evaluate(&printed), Ok([16, 384, 1]));
        assert_eq!(evaluate("16,256"), Ok([16, 256, 1]));
        for text in ["1,024", "65,536", "1,000,000", "4,194,304", "1,024/wx", "65,536/wx"] {
            assert!(evaluate(text).unwrap_err().contains("ambiguous"), "{text}");
        }
    }

    #[test]
    fn a_bad_grid_is_quoted_with_its_fault() {
        let cases = [
            ("4/tile", "\"tile\" is neither a whole number nor one of TILE"),
            ("4/0", "4 / 0 is not a count"),
            ("1,2,3,4", "three axes"),
            ("(4", "not closed"),
            ("4é", "\"é\" was not expected"),
            ("65536*65536", "4294967296 is too large"),
            ("4,", "\"\" is neither"),
        ];
        for (text, words) in cases {
            assert!(evaluate(text).unwrap_err().contains(words), "{:?}", evaluate(text));
        }
    }
}
