//! Reads type information from a CUDA kernel's name and code.

use gpulap::Scalar;
use gpulap_capture::Parameter;

use super::floats::FLOATS;

/// The types of floats that a kernel is likely to use.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TypeHints(pub Vec<Scalar>);

/// A parameter that a signature declares as a number, or as a pointer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Declared {
    /// `None` for a structure, `void` or `char`, which may stand for anything.
    pub element: Option<Scalar>,
    pub is_pointer: bool,
    pub is_const: bool,
}

impl Declared {
    /// A parameter's type as a manifest has it, unless nothing is known.
    pub fn text(self) -> Option<String> {
        let element = self.element.map(|element| element.to_string());
        let prefix = if self.is_const { "*const " } else { "*" };
        let pointer = || format!("{prefix}{}", element.as_deref().unwrap_or("")).trim_end().into();
        self.is_pointer.then(pointer).or(element.clone())
    }

    /// What a manifest declares within one parameter, by offset in the constants.
    pub(super) fn in_manifest(parameter: &Parameter) -> impl Iterator<Item = (usize, Self)> {
        let own = parameter.declared.iter().map(|text| {
            let element = text.trim_start_matches('*').trim_start_matches("const ").parse().ok();
            (
                0,
                Self {
                    element,
                    is_pointer: text.starts_with('*'),
                    is_const: text.starts_with("*const"),
                },
            )
        });
        // Programs move floats of 8 bits, and sometimes others, as unsigned integers.
        let in_maps = parameter.tensor_maps.iter().map(|map| {
            let element = map.element.parse().ok().filter(|_| !map.element.starts_with('u'));
            (map.offset, Self { element, is_pointer: true, is_const: false })
        });
        own.chain(in_maps).map(|(offset, it)| (parameter.offset as usize + offset as usize, it))
    }
}

impl TypeHints {
    /// Reads a demangled name, and the PTX that a cubin with line information carries.
    pub fn of_cuda(name: &str, code: &[u8]) -> Self {
        let name = name.to_ascii_lowercase();
        let in_name = |scalar: &Scalar| {
            // Each of these words contains a word of another type.
            let rest = ["bfloat16", "bf16", "float16"]
                .iter()
                .fold(name.clone(), |rest, word| rest.replace(word, ""));
            let has = |text: &str, words: &[&str]| words.iter().any(|word| text.contains(word));
            match scalar {
                Scalar::Bf16 => has(&name, &["bfloat16", "bf16", "nvjet_tst", "_tst_"]),
                Scalar::F16 => has(&rest, &["half", "f16", "fp16", "hgemm", "_hsh_"]),
                Scalar::F32 => has(&rest, &["float", "f32", "fp32", "sgemm", "_sss_"]),
                _ => has(&rest, &["double", "f64", "fp64", "dgemm"]),
            }
        };
        let in_code = |scalar: &Scalar| {
            let suffix = format!(".{scalar} ");
            let dots = code.split(|&byte| byte == b'.').skip(1);
            dots.into_iter().any(|rest| rest.starts_with(&suffix.as_bytes()[1..]))
        };
        let named: Vec<_> = FLOATS.into_iter().filter(in_name).collect();
        if named.is_empty() {
            Self(FLOATS.into_iter().filter(in_code).collect())
        } else {
            Self(named)
        }
    }
}

/// Each parameter of a demangled name such as `scale(float const*, __half*, int)`. There are none
/// for a kernel with C linkage.
pub(crate) fn parameters(name: &str) -> Vec<Declared> {
    let Some(head) = crate::capture::cuda::without_parameters(name) else { return Vec::new() };
    let mut depth = 0;
    let is_separator = |character: char| {
        depth += i32::from("(<[{".contains(character)) - i32::from(")>]}".contains(character));
        depth == 0 && character == ','
    };
    name[head.len() + 1..name.len() - 1].split(is_separator).map(declared).collect()
}

fn declared(text: &str) -> Declared {
    let spaced = text.replace('*', " ");
    let qualifiers = ["const", "volatile", "restrict", "__restrict", "__restrict__"];
    let words: Vec<_> = spaced.split_whitespace().filter(|it| !qualifiers.contains(it)).collect();
    let element = match &*words.join(" ") {
        "float" | "float2" | "float3" | "float4" => Some(Scalar::F32),
        "double" | "double2" | "double3" | "double4" => Some(Scalar::F64),
        "__half" | "__half2" | "c10::Half" | "cutlass::half_t" => Some(Scalar::F16),
        "__nv_bfloat16" | "__nv_bfloat162" | "c10::BFloat16" | "cutlass::bfloat16_t" => {
            Some(Scalar::Bf16)
        }
        "int" => Some(Scalar::I32),
        "unsigned int" => Some(Scalar::U32),
        "long" | "long long" => Some(Scalar::I64),
        "unsigned long" | "unsigned long long" => Some(Scalar::U64),
        _ => None,
    };
    let is_plain = !text.contains(['<', '(']);
    let stars = text.matches('*').count();
    Declared {
        element: element.filter(|_| stars <= 1),
        is_pointer: is_plain && stars > 0,
        is_const: is_plain
            && text
                .split('*')
                .next()
                .is_some_and(|it| it.split_whitespace().any(|word| word == "const")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_gives_each_parameter() {
        let name = "void ns::k<float, 3>(float const*, __half* restrict, std::array<char*, 2ul>, float, float**)";
        let found = parameters(name).into_iter().map(|it| (it.element, it.is_pointer, it.is_const));
        let expected = [
            (Some(Scalar::F32), true, true),
            (Some(Scalar::F16), true, false),
            (None, false, false),
            (Some(Scalar::F32), false, false),
            (None, true, false),
        ];
        assert_eq!(Vec::from_iter(found), expected);
        assert_eq!(parameters("rowsum"), []);
    }

    #[test]
    fn types_in_the_name_take_precedence_over_those_in_the_code() {
        let hints = |name, code: &str| TypeHints::of_cuda(name, code.as_bytes()).0;
        assert_eq!(hints("gelu<c10::BFloat16>", "add.f32 %f1"), [Scalar::Bf16]);
        assert_eq!(hints("sm90_gemm_f16f16_f32", ""), [Scalar::F16, Scalar::F32]);
        assert_eq!(hints("softmax", "cvt.f32.bf16 %f1; ex2.f32 %f2"), [Scalar::Bf16, Scalar::F32]);
    }
}
