//! Rewrites PTX to expose the mistakes that a GPU's usual scheduling hides.
//!
//! The warps of a block run nearly in step, and of the lanes that store to one address the first
//! wins. A correct kernel relies on neither. In the rewritten one, warps drift apart between
//! barriers and the last lane wins. It also records an access past an array in shared memory.

mod arrays;
mod syntax;

pub(crate) use arrays::SharedArray;

use self::arrays::Origin;
use self::syntax::Statement;

/// The global variable that records a stray access in two words: the array's position plus 1, and
/// the offset.
pub(crate) const STRAY: &str = "gpulap_stray";

/// Sleeps for up to 4 µs, which is several times what a load takes. A warp's lanes sleep alike.
const DELAY: &str = "
{ .reg .b32 gpulap_time, gpulap_warp;
  mov.u32 gpulap_time, %clock;
  mov.u32 gpulap_warp, %warpid;
  mad.lo.u32 gpulap_time, gpulap_warp, 40503, gpulap_time;
  mul.lo.u32 gpulap_time, gpulap_time, 2654435761;
  shr.u32 gpulap_time, gpulap_time, 20;
  nanosleep.u32 gpulap_time; }
";

/// PTX that has been rewritten.
#[derive(Debug)]
pub struct Perturbed {
    pub(crate) code: String,
    pub(crate) arrays: Vec<SharedArray>,
}

/// `None` for code whose syntax is not as compilers write it.
pub fn perturb(code: &str) -> Option<Perturbed> {
    let code = syntax::without_comments(code);
    let head_bytes = code.find(".address_size 64").filter(|_| !code.contains("/*"))?;
    let (head, body) = code.split_at(head_bytes + code[head_bytes..].find('\n')?);
    let statements = syntax::statements(body);
    let arrays: Vec<_> = statements.iter().copied().filter_map(SharedArray::declared_by).collect();

    let head = String::from_iter(head.lines().flat_map(|line| [raised(line), "\n"]));
    let mut code = format!("{head}.visible .global .align 8 .b32 {STRAY}[2];");
    let is_same_function =
        |_: &_, next: &Statement<'_>| !next.declares(".entry") && !next.declares(".func");
    for function in statements.chunk_by(is_same_function) {
        let origins = arrays::origins(function, &arrays);
        let mut is_at_entry = function[0].declares(".entry");
        for &statement in function {
            code += statement.lead;
            if statement.is_instruction() && std::mem::take(&mut is_at_entry) {
                code += DELAY;
            }
            let address = statement.address().filter(|_| is_access(statement));
            if let Some((base, offset)) = address.filter(|_| statement.has("shared"))
                && let Some(&Origin::Array(position)) = origins.get(base)
                && base != arrays[position].symbol
            {
                code += &bounds_check(statement, (base, offset), position, &arrays[position]);
            }
            match address.filter(|_| is_plain_store(statement)) {
                Some((base, _)) => code += &store_by_last_lane(statement, base),
                None => code.extend([statement.guard, statement.opcode, statement.rest]),
            }
            if is_block_barrier(statement) {
                code += DELAY;
            }
        }
    }
    Some(Perturbed { code, arrays })
}

/// Raises a header line to the first PTX version and target that have the added instructions.
fn raised(line: &str) -> &str {
    let is_below =
        |number: &str, least: f32| number.parse().is_ok_and(|number: f32| number < least);
    match Vec::from_iter(line.split_whitespace())[..] {
        [".version", version] if is_below(version, 6.3) => ".version 6.3",
        [".target", target] if is_below(target.trim_start_matches("sm_"), 70.0) => ".target sm_70",
        _ => line,
    }
}

fn is_access(statement: Statement<'_>) -> bool {
    matches!(statement.operation(), "ld" | "st" | "atom" | "red")
}

fn is_plain_store(statement: Statement<'_>) -> bool {
    let is_to_memory = statement.has("shared") || statement.has("global");
    statement.operation() == "st" && is_to_memory && statement.guard.is_empty()
}

fn is_block_barrier(statement: Statement<'_>) -> bool {
    matches!(statement.operation(), "bar" | "barrier")
        && !statement.has("warp")
        && !statement.has("arrive")
}

fn bounds_check(
    access: Statement<'_>,
    (base, offset): (&str, i32),
    position: usize,
    array: &SharedArray,
) -> String {
    let bytes = array.bytes.map_or("%dynamic_smem_size".into(), |bytes| bytes.to_string());
    let symbol = &array.symbol;
    let number = position + 1;
    let test = match access.guard.trim().strip_prefix('@') {
        Some(guard) => format!("setp.ge.and.u32 gpulap_strays, gpulap_at, gpulap_word, {guard}"),
        None => "setp.ge.u32 gpulap_strays, gpulap_at, gpulap_word".into(),
    };
    format!(
        "{{ .reg .b32 gpulap_at, gpulap_word; .reg .pred gpulap_strays;
  cvt.u32.u32 gpulap_at, {base};
  add.s32 gpulap_at, gpulap_at, {offset};
  mov.u32 gpulap_word, {symbol};
  sub.s32 gpulap_at, gpulap_at, gpulap_word;
  mov.u32 gpulap_word, {bytes};
  {test};
  mov.u32 gpulap_word, {number};
  @gpulap_strays st.global.v2.b32 [{STRAY}], {{gpulap_word, gpulap_at}}; }}
"
    )
}

fn store_by_last_lane(store: Statement<'_>, base: &str) -> String {
    let Statement { opcode, rest, .. } = store;
    let bits = if store.has("shared") { 32 } else { 64 };
    // A shared address may be held in 64 bits, and only `mov` takes a variable's.
    let copy = if base.starts_with('%') { format!("cvt.u{bits}") } else { "mov".into() };
    format!(
        "{{ .reg .b{bits} gpulap_at; .reg .b32 gpulap_peers, gpulap_later; .reg .pred gpulap_is_last;
  {copy}.u{bits} gpulap_at, {base};
  activemask.b32 gpulap_peers;
  match.any.sync.b{bits} gpulap_peers, gpulap_at, gpulap_peers;
  mov.u32 gpulap_later, %lanemask_gt;
  and.b32 gpulap_peers, gpulap_peers, gpulap_later;
  setp.eq.u32 gpulap_is_last, gpulap_peers, 0;
  @gpulap_is_last {opcode}{rest} }}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn perturbed(body: &str) -> Perturbed {
        let head = ".version 8.0\n.target sm_90\n.address_size 64\n\
                    .extern .shared .align 16 .b8 rest[];\n.visible .entry k()\n{\n\
                    .reg .b32 %r<9>;\n.shared .align 4 .f32 tile[64]; // Demoted.\n";
        perturb(&format!("{head}{body}\nret;\n}}\n")).unwrap()
    }

    #[test]
    fn warps_drift_apart_at_the_start_and_after_each_barrier_of_the_block() {
        let Perturbed { code, arrays } =
            perturbed("bar.sync 0;\nbar.warp.sync -1;\nbarrier.sync 1;");
        assert_eq!(code.matches("nanosleep").count(), 3);
        let sizes: Vec<_> = arrays.iter().map(|it| (&*it.symbol, it.bytes)).collect();
        assert_eq!(sizes, [("rest", None), ("tile", Some(256))]);
    }

    #[test]
    fn code_for_old_devices_is_raised() {
        let lines = [".version 6.0", ".version 8.8", ".target sm_52", ".target sm_90a"];
        assert_eq!(lines.map(raised), [".version 6.3", lines[1], ".target sm_70", lines[3]]);
    }

    #[test]
    fn only_an_access_whose_array_is_certain_is_checked() {
        let is_checked = |body: &str| {
            let body = format!(
                "mov.u32 %r1, tile;\nmov.u32 %r2, rest;\n{body}\nld.shared.u32 %r8, [%r3+4];"
            );
            perturbed(&body).code.contains("@gpulap_strays")
        };
        assert!(is_checked("add.s32 %r3, %r7, %r1;"));
        assert!(is_checked("mov.u32 %r3, %r2;\nloop: mad.lo.s32 %r3, %r7, 4, %r3;"));
        assert!(!is_checked("selp.b32 %r3, %r1, %r2, %p1;"));
        assert!(!is_checked("sub.s32 %r4, %r2, %r1;\nadd.s32 %r3, %r1, %r4;"));
        assert!(!is_checked("mov.u32 %r3, %r1;\n@%p1 ld.local.v2.u32 {%r5, %r3}, [%rd1];"));
    }
}
