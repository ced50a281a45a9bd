//! A CUDA kernel's launch configuration, and which of its parameters are pointers. CUDA code
//! states neither, so the user does.

use gpulap::{Access, Kernel, Result, Takes};
use gpulap_capture::{CudaEdit, GridExpression};

use super::Configure;
use crate::about;
use crate::error::invalid_argument;

/// How to launch a CUDA kernel. For a capture, each field that is set overrides the program's.
#[derive(Clone, Debug, Default)]
pub struct CudaLaunch {
    /// The threads of a block on each axis.
    pub block: Option<GridExpression>,
    /// The bytes of dynamic shared memory for each block.
    pub shared: Option<GridExpression>,
    /// The blocks of a cluster on each axis.
    pub cluster: Option<GridExpression>,
    /// Whether the blocks can wait for each other.
    pub cooperative: bool,
    /// For an edit of a capture, what each of its parameters gets. It then takes neither its block,
    /// its shared memory nor its cluster from the program's kernel.
    pub arguments: Option<Vec<String>>,
    /// A letter for each parameter: `i` for an input, `c` for a constant. By default the order is
    /// inferred from the two fields below.
    pub order: Option<String>,
    /// How many inputs the kernel will be given.
    pub input_count: usize,
    /// The size in bytes of each constant that it will be given.
    pub constant_sizes: Vec<u32>,
}

impl CudaLaunch {
    pub(super) fn is_unset(&self) -> bool {
        let Self { block, shared, cluster, cooperative, order, arguments, .. } = self;
        [block, shared, cluster].iter().all(|it| it.is_none())
            && !cooperative
            && order.is_none()
            && arguments.is_none()
    }

    /// Evaluates the settings that were given. `compiled` has those that the compiler has chosen.
    pub(super) fn evaluate(
        &self,
        variables: &[(String, u64)],
        compiled: Option<&CudaEdit>,
    ) -> Result<CudaEdit> {
        let evaluate = |flag, sizes: &Option<GridExpression>| {
            let sizes = sizes.as_ref().map(|it| it.evaluate(variables)).transpose();
            sizes.map_err(invalid_argument).map_err(about(flag))
        };
        let shared_bytes = match evaluate("--shared", &self.shared)? {
            Some([bytes, 1, 1]) => Some(bytes),
            Some(_) => return Err(error!(InvalidArgument, "--shared takes one number of bytes")),
            None => None,
        };
        let base = match (compiled, &self.arguments) {
            (Some(compiled), _) => compiled.clone(),
            (None, Some(arguments)) => CudaEdit {
                arguments: Some(arguments.clone()),
                shared_bytes: Some(0),
                cluster: Some([1; 3]),
                cooperative: Some(false),
                ..CudaEdit::default()
            },
            (None, None) => CudaEdit::default(),
        };
        let block = evaluate("--block", &self.block)?.or(base.block);
        ensure!(
            block.is_some() || self.arguments.is_none(),
            InvalidArgument,
            "with args= it is another kernel than the program's; give it block= too"
        );
        Ok(CudaEdit {
            block,
            shared_bytes: shared_bytes.or(base.shared_bytes),
            cluster: evaluate("--cluster", &self.cluster)?.or(base.cluster),
            cooperative: self.cooperative.then_some(true).or(base.cooperative),
            ..base
        })
    }

    /// Builds the kernel once to learn the sizes of its parameters, and again with their kinds.
    pub(super) fn build_with_parameters(
        &self,
        build: impl Fn(Configure<'_>) -> Result<Kernel>,
    ) -> Result<Kernel> {
        ensure!(
            self.block.is_some(),
            InvalidArgument,
            "a CUDA kernel does not state its block size; give --block"
        );
        let untyped = build(&|builder| builder.raw_addresses(true))?;
        let ranges = gpulap::cuda::parameters(&untyped)?;
        let sizes: Vec<u32> = ranges.iter().map(|range| range.end - range.start).collect();
        let takes = self.takes(&sizes).map_err(about(untyped.name()))?;
        build(&|builder| builder.takes(&takes))
    }

    /// The kind of each parameter. Every input counts as written, since the code does not say.
    fn takes(&self, sizes: &[u32]) -> Result<Vec<Takes>> {
        let order = match &self.order {
            Some(order) => order.clone(),
            None => infer(sizes, self.input_count, &self.constant_sizes)?,
        };
        let constants = sizes.iter().zip(order.chars()).filter(|&(_, letter)| letter != 'i');
        ensure!(
            order.len() == sizes.len()
                && order.chars().all(|letter| matches!(letter, 'i' | 'c'))
                && (self.input_count == 0 && self.constant_sizes.is_empty()
                    || constants.map(|(size, _)| size).eq(&self.constant_sizes)),
            InvalidArgument,
            "--order {order} and constants of {:?} bytes do not fit parameters of {sizes:?} bytes",
            self.constant_sizes
        );
        let taken = |(&size, letter)| match letter {
            'i' => Takes::Buffer(Access::Write),
            _ => Takes::Bytes(size),
        };
        Ok(sizes.iter().zip(order.chars()).map(taken).collect())
    }
}

/// Finds the order in which the inputs and constants fit the parameters, if there is only one.
fn infer(sizes: &[u32], inputs: usize, constants: &[u32]) -> Result<String> {
    let may_be_input = |size: u32| matches!(size, 8 | 16);
    // `--describe` is given no arguments. Any other run without arguments is refused later.
    if inputs == 0 && constants.is_empty() {
        return Ok(sizes.iter().map(|&size| if size == 8 { 'i' } else { 'c' }).collect());
    }
    // If placing the constants greedily from either end gives the same order, that order is unique.
    let place = |sizes: &mut dyn Iterator<Item = &u32>, mut left: &[u32]| {
        let mut letter = |&size: &u32| match left.split_first() {
            Some((&next, rest)) if next == size => {
                left = rest;
                Some('c')
            }
            _ => may_be_input(size).then_some('i'),
        };
        sizes.map(&mut letter).collect::<Option<String>>().filter(|_| left.is_empty())
    };
    let reversed: Vec<u32> = constants.iter().rev().copied().collect();
    let early = place(&mut sizes.iter(), constants);
    let late =
        place(&mut sizes.iter().rev(), &reversed).map(|it| it.chars().rev().collect::<String>());
    match early.zip(late).filter(|_| sizes.len() == inputs + constants.len()) {
        Some((early, late)) if early == late => Ok(early),
        Some((early, late)) => Err(error!(
            InvalidArgument,
            "sizes do not tell its pointers from its constants; say --order {late}, --order {early} \
             or the like, with i for an input and c for a constant"
        )),
        None => Err(error!(
            InvalidArgument,
            "its parameters have {sizes:?} bytes, and it was given {inputs} inputs and constants of \
             {constants:?} bytes; give an --input for each pointer, and a --constant for each other"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::infer;

    #[test]
    fn sizes_place_the_constants_unless_that_is_ambiguous() {
        assert_eq!(infer(&[4, 8, 8, 4], 2, &[4, 4]).unwrap(), "ciic");
        assert_eq!(infer(&[8, 4, 8], 1, &[4, 8]).unwrap(), "icc");
        let refusal =
            |sizes, inputs, constants| infer(sizes, inputs, constants).unwrap_err().to_string();
        assert!(refusal(&[8, 8, 8], 2, &[8]).contains("--order iic, --order cii"));
        assert!(refusal(&[8, 4], 1, &[8]).contains("[8, 4] bytes"));
        assert!(refusal(&[8, 8, 4], 1, &[4]).contains("1 inputs"));
    }
}
