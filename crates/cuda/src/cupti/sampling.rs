//! PC sampling: where warps are, and why they wait, at regular moments.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::path::PathBuf;
use std::{ptr, slice};

use super::Cupti;
use crate::driver::Handle;
use crate::{Result, text};

/// Values of `CUpti_PCSamplingConfigurationAttributeType`.
const PERIOD: u32 = 1;
const STALL_REASONS: u32 = 2;
const HARDWARE_BUFFER: u32 = 4;
const COLLECTION_MODE: u32 = 5;
const START_AND_STOP: u32 = 6;
const DATA_BUFFER: u32 = 8;

/// Each multiprocessor is sampled every 2 to this power cycles.
const PERIOD_EXPONENT: u64 = 10;
const CONTINUOUS: u64 = 1;
const HARDWARE_BUFFER_BYTES: u64 = 64 << 20;

/// How many instructions CUPTI hands over at a time.
const BATCH: usize = 4096;

/// `CUPTI_STALL_REASON_STRING_SIZE`.
const NAME_BYTES: usize = 128;

/// Each reason is listed twice: for all samples, and with this suffix for those in which no other
/// warp issued either.
const REASON_PREFIX: &str = "smsp__pcsamp_warps_issue_stalled_";
const NOT_ISSUED_SUFFIX: &str = "_not_issued";

/// `CUpti_PCSamplingConfigurationInfo`.
#[repr(C)]
struct Attribute {
    kind: u32,
    status: u32,
    value: [u64; 3],
}

/// `CUpti_PCSamplingStallReason`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Stall {
    reason: u32,
    samples: u32,
}

/// `CUpti_PCSamplingPCData`.
#[repr(C)]
struct Instruction {
    bytes: usize,
    _cubin_crc: u64,
    offset: u64,
    _function_index: [u32; 2],
    function: *const c_char,
    stall_count: usize,
    stalls: *mut Stall,
    _correlation: u32,
}

/// `CUpti_PCSamplingData`.
#[repr(C)]
struct Data {
    bytes: usize,
    capacity: usize,
    _samples: [u64; 2],
    count: usize,
    remaining: usize,
    _range: u64,
    instructions: *mut Instruction,
    _other_samples: u64,
    _is_hardware_buffer_full: u8,
}

/// For each function's symbol and each instruction's offset in it, the samples by stall reason.
pub type Samples = BTreeMap<(String, u64), BTreeMap<String, u64>>;

/// Samples every kernel of one context, from its creation to [`Self::finish`].
pub struct Sampler<'a> {
    cupti: &'a Cupti,
    context: Handle,
    /// The short name of each reason that is collected, by CUPTI's index.
    reasons: BTreeMap<u32, String>,
    /// CUPTI keeps pointers to all three.
    data: Box<Data>,
    _instructions: Vec<Instruction>,
    _stalls: Vec<Stall>,
}

impl<'a> Sampler<'a> {
    /// Starts sampling. The context must be current, and no counters may be read meanwhile.
    pub fn start(cupti: &'a Cupti, context: Handle) -> Result<Self> {
        call!(cupti, cuptiPCSamplingEnable { context: Handle = context })?;
        let disable =
            |_: &_| _ = call!(cupti, cuptiPCSamplingDisable { context: Handle = context });
        let mut reasons = stall_reasons(cupti, context).inspect_err(disable)?;
        let mut indices: Vec<u32> = reasons.keys().copied().collect();
        let mut stalls = vec![Stall::default(); BATCH * indices.len().max(1)];
        let instruction = |own: &mut [Stall]| Instruction {
            bytes: size_of::<Instruction>(),
            _cubin_crc: 0,
            offset: 0,
            _function_index: [0; 2],
            function: ptr::null(),
            stall_count: 0,
            stalls: own.as_mut_ptr(),
            _correlation: 0,
        };
        let mut instructions: Vec<_> =
            stalls.chunks_mut(indices.len().max(1)).map(instruction).collect();
        let mut data = Box::new(Data {
            bytes: size_of::<Data>(),
            capacity: BATCH,
            _samples: [0; 2],
            count: 0,
            remaining: 0,
            _range: 0,
            instructions: instructions.as_mut_ptr(),
            _other_samples: 0,
            _is_hardware_buffer_full: 0,
        });
        let attribute =
            |kind, first, second| Attribute { kind, status: 0, value: [first, second, 0] };
        let mut attributes = [
            attribute(PERIOD, PERIOD_EXPONENT, 0),
            attribute(STALL_REASONS, indices.len() as u64, indices.as_mut_ptr() as u64),
            attribute(HARDWARE_BUFFER, HARDWARE_BUFFER_BYTES, 0),
            attribute(COLLECTION_MODE, CONTINUOUS, 0),
            attribute(START_AND_STOP, 1, 0),
            attribute(DATA_BUFFER, (&raw mut *data) as u64, 0),
        ];
        reasons.retain(|_, name| !name.ends_with(NOT_ISSUED_SUFFIX));
        let sampler =
            Self { cupti, context, reasons, data, _instructions: instructions, _stalls: stalls };
        call!(cupti, cuptiPCSamplingSetConfigurationAttribute {
            context: Handle = context, count: usize = attributes.len(), attributes: *mut Attribute = attributes.as_mut_ptr(),
        })?;
        call!(cupti, cuptiPCSamplingStart { context: Handle = context })?;
        Ok(sampler)
    }

    /// Stops sampling, once the kernels have ended.
    pub fn finish(mut self) -> Result<Samples> {
        call!(self.cupti, cuptiPCSamplingStop { context: Handle = self.context })?;
        // Stopping fills the buffer for the first time.
        let mut samples = Samples::new();
        self.drain(&mut samples);
        loop {
            call!(self.cupti, cuptiPCSamplingGetData { context: Handle = self.context, data: *mut Data = &raw mut *self.data })?;
            if self.data.count == 0 {
                return Ok(samples);
            }
            self.drain(&mut samples);
        }
    }

    fn drain(&mut self, samples: &mut Samples) {
        let count = std::mem::take(&mut self.data.count).min(BATCH);
        // SAFETY: CUPTI has filled that many of our instructions, and of each one's stalls.
        for instruction in unsafe { slice::from_raw_parts(self.data.instructions, count) } {
            // SAFETY: as above. A function's name is terminated, or null.
            let (function, stalls) = unsafe {
                (
                    text(instruction.function),
                    slice::from_raw_parts(instruction.stalls, instruction.stall_count),
                )
            };
            let own = samples.entry((function, instruction.offset)).or_default();
            for stall in stalls {
                if let Some(reason) = self.reasons.get(&stall.reason) {
                    *own.entry(reason.clone()).or_default() += u64::from(stall.samples);
                }
            }
        }
    }
}

impl Drop for Sampler<'_> {
    fn drop(&mut self) {
        let _ = call!(self.cupti, cuptiPCSamplingDisable { context: Handle = self.context });
    }
}

/// The short name of each stall reason, by index. CUPTI lists a few totals among them.
fn stall_reasons(cupti: &Cupti, context: Handle) -> Result<BTreeMap<u32, String>> {
    let mut count = 0;
    call!(cupti, cuptiPCSamplingGetNumStallReasons { context: Handle = context, count: *mut usize = &raw mut count })?;
    let mut indices = vec![0_u32; count];
    let mut names = vec![[0_u8; NAME_BYTES]; count];
    let mut pointers: Vec<_> = names.iter_mut().map(|name| name.as_mut_ptr()).collect();
    call!(cupti, cuptiPCSamplingGetStallReasons {
        context: Handle = context, count: usize = count,
        indices: *mut u32 = indices.as_mut_ptr(), names: *mut *mut u8 = pointers.as_mut_ptr(),
    })?;
    let short = |name: &[u8]| {
        Some(
            CStr::from_bytes_until_nul(name)
                .ok()?
                .to_str()
                .ok()?
                .strip_prefix(REASON_PREFIX)?
                .to_owned(),
        )
    };
    Ok(indices
        .into_iter()
        .zip(names)
        .filter_map(|(index, name)| Some((index, short(&name)?)))
        .collect())
}

/// The source file and line of an instruction, if the cubin has line information.
pub fn source_line(
    cupti: &Cupti,
    cubin: &[u8],
    function: &CStr,
    offset: u64,
) -> Option<(PathBuf, u32)> {
    /// `CUpti_GetSassToSourceCorrelationParams`, which has no private pointer.
    #[repr(C)]
    struct Correlation {
        bytes: usize,
        cubin: *const u8,
        function: *const c_char,
        cubin_bytes: usize,
        line: u32,
        offset: u64,
        file: *mut c_char,
        folder: *mut c_char,
    }
    unsafe extern "C" {
        fn free(pointer: *mut std::ffi::c_void);
    }
    let mut call = Correlation {
        bytes: size_of::<Correlation>(),
        cubin: cubin.as_ptr(),
        function: function.as_ptr(),
        cubin_bytes: cubin.len(),
        line: 0,
        offset,
        file: ptr::null_mut(),
        folder: ptr::null_mut(),
    };
    // SAFETY: the fields are the header's. The caller is to free both strings.
    let [folder, file] = unsafe {
        cupti.cuptiGetSassToSourceCorrelation((&raw mut call).cast()).ok()?;
        [call.folder, call.file].map(|string| {
            let own = text(string);
            free(string.cast());
            own
        })
    };
    (call.line > 0 && !file.is_empty()).then(|| (PathBuf::from(folder).join(file), call.line))
}
