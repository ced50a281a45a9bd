//! Derives an edit's arguments from those of the program's CUDA launch, as `args=` states.

use std::ops::Range;

use crate::Parameter;
use crate::grid::evaluate;

/// A launch of the program's kernel.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The kernel's parameters.
    pub parameters: &'a [Parameter],
    /// Their values.
    pub constants: &'a [u8],
    /// Its grid.
    pub groups: [u32; 3],
}

/// How to make an edit's block of parameters from the program's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Packing {
    /// The edit's block, with the numbers that are not copied.
    template: Vec<u8>,
    /// Each range of the program's block that is copied, and where to.
    copies: Vec<(Range<usize>, usize)>,
}

impl Packing {
    /// The edit's block. `constants` is that of the call for which this was made, though its
    /// pointers may have been moved.
    pub fn apply(&self, constants: &[u8]) -> Vec<u8> {
        let mut block = self.template.clone();
        for (from, to) in &self.copies {
            block[*to..][..from.len()].copy_from_slice(&constants[from.clone()]);
        }
        block
    }
}

impl Call<'_> {
    /// What an expression may name: the grid as `gx`, `gy` and `gz`, and each integer parameter.
    pub fn variables(&self) -> Vec<(String, u64)> {
        let mut variables = crate::variables::of_grid(self.groups);
        for (position, parameter) in self.parameters.iter().enumerate() {
            let Some(value) = parameter.integer(self.constants) else { continue };
            variables.push((format!("arg{position}"), value));
            variables.extend(parameter.name.clone().map(|name| (name, value)));
        }
        variables
    }

    /// Gives each of an edit's parameters the argument at its position. Without `arguments`, the
    /// edit must take the program's parameters, though it may leave out the last ones.
    pub fn pack(
        &self,
        arguments: Option<&[String]>,
        layout: &[Range<u32>],
        variables: &[(String, u64)],
    ) -> Result<Packing, String> {
        let sizes = Vec::from_iter(layout.iter().map(Range::len));
        let bytes = layout.last().map_or(0, |last| last.end.next_multiple_of(4));
        let mut packing = Packing { template: vec![0; bytes as usize], copies: Vec::new() };
        let Some(arguments) = arguments else {
            let own = Vec::from_iter(self.parameters.iter().map(|it| it.bytes as usize));
            if !own.starts_with(&sizes) {
                return Err(format!(
                    "its parameters have {sizes:?} bytes, and the program's kernel's have {own:?}; \
                     say what each of them gets, as in FILE?args=input1,input0,n"
                ));
            }
            let pairs = self.parameters.iter().zip(layout);
            packing.copies.extend(pairs.map(|(from, to)| (from.range(), to.start as usize)));
            return Ok(packing);
        };
        if arguments.len() != layout.len() {
            let given = arguments.len();
            return Err(format!("it has {} parameters, and args= lists {given}", layout.len()));
        }
        for (position, (text, place)) in arguments.iter().zip(layout).enumerate() {
            let start = place.start as usize;
            let size = place.len();
            let about = |problem| format!("its parameter {position} cannot be {text}: {problem}");
            match self.source(text, size).map_err(about)? {
                Some(from) => packing.copies.push((from, start)),
                None => {
                    let number = number(text, size, variables).map_err(about)?;
                    packing.template[start..][..size].copy_from_slice(&number);
                }
            }
        }
        Ok(packing)
    }

    /// The parameter with this name, or that `argN` stands for.
    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        let by_name = self.parameters.iter().find(|it| it.name.as_deref() == Some(name));
        by_name.or_else(|| self.parameters.get(name.strip_prefix("arg")?.parse::<usize>().ok()?))
    }

    /// The bytes that `NAME` or `NAME@OFFSET` stands for. `None` if the text is to be computed.
    fn source(&self, text: &str, size: usize) -> Result<Option<Range<usize>>, String> {
        let (name, offset) = text.split_once('@').map_or((text, None), |it| (it.0, Some(it.1)));
        let Some(parameter) = self.parameter(name) else { return Ok(None) };
        let Range { start, end } = parameter.range();
        let has = parameter.bytes;
        match offset.map(str::parse::<u16>) {
            None if end - start == size => Ok(Some(start..end)),
            None if parameter.declared.is_some() && parameter.integer(self.constants).is_some() => {
                Ok(None)
            }
            None if end - start < size => {
                Err(format!("that has {has} bytes, not {size}; write {name}*1 if it is an integer"))
            }
            None => Err(format!("that has {has} bytes, not {size}; {name}@0 is its beginning")),
            Some(Ok(offset)) if start + usize::from(offset) + size <= end => {
                Ok(Some(start + usize::from(offset)..start + usize::from(offset) + size))
            }
            Some(_) => Err(format!("{name} has {has} bytes, and {size} must fit at that offset")),
        }
    }
}

/// The bytes of a number. It is a float if it has a point, and may otherwise be an expression.
fn number(text: &str, size: usize, variables: &[(String, u64)]) -> Result<Vec<u8>, String> {
    if let Some(float) =
        text.trim_end_matches('f').parse::<f64>().ok().filter(|_| text.contains('.'))
    {
        return match size {
            4 => Ok((float as f32).to_le_bytes().into()),
            8 => Ok(float.to_le_bytes().into()),
            _ => Err(format!("it has {size} bytes, and a float has 4 or 8")),
        };
    }
    let value = match text.parse::<i64>() {
        Ok(value) => i128::from(value),
        Err(_) => evaluate(text, variables)?.into(),
    };
    let fits = (1..=8).contains(&size) && (-1 << (8 * size - 1)..1 << (8 * size)).contains(&value);
    if !fits {
        return Err(format!("it has {size} bytes, which do not suit the integer {value}"));
    }
    Ok(value.to_le_bytes()[..size].into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The program's kernel takes a structure of 16 bytes, and then `n`, which is 1000.
    fn packed(arguments: Option<&str>, layout: &[Range<u32>]) -> Result<Vec<u8>, String> {
        let named = Parameter {
            name: Some("n".into()),
            declared: Some("i32".into()),
            ..Parameter::at(16..20)
        };
        let constants = [&Vec::from_iter(0..16)[..], &1000_u32.to_le_bytes()].concat();
        let parameters = &[Parameter::at(0..16), named];
        let call = Call { parameters, constants: &constants, groups: [7, 1, 1] };
        let arguments = arguments.map(|text| Vec::from_iter(text.split(',').map(String::from)));
        Ok(call.pack(arguments.as_deref(), layout, &call.variables())?.apply(&constants))
    }

    #[test]
    fn an_argument_is_a_parameter_a_field_or_a_number() {
        let layout = [0..4, 8..16, 16..24, 24..28, 28..32, 32..36];
        let found = packed(Some("n,arg0@8,n,1.5,-2,n/gx"), &layout).unwrap();
        let words = Vec::from_iter(found.as_chunks().0.iter().map(|&it| i32::from_le_bytes(it)));
        let float = 1.5_f32.to_bits() as i32;
        assert_eq!(words, [1000, 0, 0x0b0a_0908, 0x0f0e_0d0c, 1000, 0, float, -2, 143]);
    }

    #[test]
    fn without_a_mapping_only_the_last_parameters_may_be_missing() {
        let whole = 0..16;
        assert_eq!(packed(None, &[whole]), Ok(Vec::from_iter(0..16)));
        assert!(packed(None, &[0..8, 8..16]).unwrap_err().contains("[8, 8] bytes"));
    }

    #[test]
    fn an_argument_that_does_not_fit_is_refused() {
        let cases = [
            ("arg0", "has 16 bytes, not 4"),
            ("arg0@13", "4 must fit"),
            ("4294967296", "do not suit"),
            ("m", "one of gx, gy, gz, arg1, n"),
            ("n,n", "args= lists 2"),
        ];
        for (text, words) in cases {
            let only = 0..4;
            let refusal = packed(Some(text), &[only]).unwrap_err();
            assert!(refusal.contains(words), "{refusal}");
        }
    }
}
