use super::Operator::*;
use super::*;

const GLSL: &str = "#version 450
layout(binding = 0) buffer Values {
    float y[];
};
shared float partial[64];
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float sum = 0.0;
    for (uint k = 0; k < n; k++) sum += a * x[k] - b / c;
    for (uint step = 32; step > 0; step /= 2) {
        partial[i] = sum;
        barrier();
    }
    y[i] = sum;
}";

const DECOMPILED: &str = "void main()
{
    uint _1 = 0u;
    for (;;)
    {
        bool _2 = _1 < 32u;
        if (_2)
        {
            vec4 _3 = fma(_7, _8, _9);
            _5._m0[_1] = _3;
            uint _4 = _1 + 4u;
            _1 = _4;
            continue;
        }
        else
        {
            break;
        }
    }
    if (_6)
    {
        return;
    }
}";

const CUDA: &str = "extern \"C\" __global__ void count(const float *x,
                                 unsigned *bins) {
    __shared__ float tile[2 * 32];
    float value = x[threadIdx.x];
    __syncthreads();
    if (value > 0.0f) atomicAdd(&bins[0], 1u);
}";

/// The lines that one operator makes.
fn edits(text: &str, language: Language, operator: Operator) -> Vec<String> {
    let mutations = all(&Source::new(text, language)).into_iter();
    mutations.filter(|it| it.operator == operator).map(|it| it.after.trim().into()).collect()
}

#[test]
fn operands_follow_precedence() {
    let in_loop = |statement: &&str| format!("for (uint k = 0; k < n; k++) sum {statement};");
    let dropped = ["+= a * x[k]", "+= a * x[k] - b", "+= a - b / c", "= a * x[k] - b / c"];
    let mut expected: Vec<_> = dropped.iter().map(in_loop).collect();
    expected.sort();
    assert_eq!(edits(GLSL, Language::Glsl, DroppedTerm), expected);
    let swapped = ["+= a * x[k] - c / b", "+= b / c - a * x[k]"];
    let found = edits(GLSL, Language::Glsl, SwappedOperand);
    assert_eq!(found[0], "uint i = gl_GlobalInvocationID.y;");
    assert_eq!(found[1..], swapped.each_ref().map(in_loop));
}

#[test]
fn only_buffers_are_outputs() {
    let constants = ["y[i] = float(0);", "y[i] = float(1);"];
    assert_eq!(edits(GLSL, Language::Glsl, ConstantOutput), constants);
    let stale = ["if (y[i] == y[i] - y[i]) y[i] = sum;", "y[i] += sum;"];
    assert_eq!(edits(GLSL, Language::Glsl, StaleOutput), stale);
    let vectors = ["_5._m0[_1] = vec4(0);", "_5._m0[_1] = vec4(1);"];
    assert_eq!(edits(DECOMPILED, Language::Glsl, ConstantOutput), vectors);
}

#[test]
fn a_missing_guard_lets_every_invocation_through() {
    assert_eq!(edits(GLSL, Language::Glsl, MissingGuard), ["if (false) return;"]);
    assert_eq!(edits(DECOMPILED, Language::Glsl, MissingGuard), ["if (false)"]);
    assert_eq!(edits(CUDA, Language::Cuda, MissingGuard), ["if (true) atomicAdd(&bins[0], 1u);"]);
}

#[test]
fn no_loop_becomes_endless() {
    let mutations = all(&Source::new(GLSL, Language::Glsl));
    assert!(!mutations.iter().any(|it| it.before.contains("step > 0")));

    let mutations = all(&Source::new(DECOMPILED, Language::Glsl));
    assert!(!mutations.iter().any(|it| it.before.contains("_4") || it.before.contains("(_2)")));
    let bounds = mutations.iter().filter(|it| it.before.contains("bool _2"));
    let expected = ["bool _2 = _1 + 1 < 32u;", "bool _2 = _1 <= 32u;", "bool _2 = _1 < (32u) / 2;"];
    assert_eq!(Vec::from_iter(bounds.map(|it| it.after.trim())), expected);
}

#[test]
fn cuda_has_its_own_barriers_atomics_and_casts() {
    assert_eq!(edits(CUDA, Language::Cuda, MissingBarrier), [";"]);
    assert_eq!(edits(CUDA, Language::Cuda, MissingAtomic), ["if (value > 0.0f) bins[0] += 1u;"]);
    let rounded = "__uint_as_float((__float_as_uint(x[threadIdx.x]) + 0x1000u) & 0xffffe000u)";
    assert_eq!(edits(CUDA, Language::Cuda, LowerPrecision), [format!("float value = {rounded};")]);
}

#[test]
fn a_mutant_differs_in_one_line() {
    let source = Source::new(GLSL, Language::Glsl);
    for mutation in all(&source) {
        let mutant = mutation.apply(&source);
        assert_eq!(mutant.lines().zip(GLSL.lines()).filter(|(new, old)| new != old).count(), 1);
    }
}

#[test]
fn a_sample_repeats_and_keeps_rare_operators() {
    let mutations = all(&Source::new(GLSL, Language::Glsl));
    let lines =
        |seed| Vec::from_iter(sample(mutations.clone(), 12, seed).into_iter().map(|it| it.after));
    assert_eq!(lines(1).len(), 12);
    assert_eq!(lines(1), lines(1));
    assert_ne!(lines(1), lines(2));
    assert!(sample(mutations, 12, 3).iter().any(|it| it.operator == MissingBarrier));
}
