//! Compiles Triton kernels to cubins, and writes a capture's kernel as a file to edit.
//!
//! Triton does both, in a [Python process](server). This module tells it about the captured launch.

mod server;

use std::fs;
use std::path::{Path, PathBuf};

use gpulap::{Result, Scalar};
use gpulap_capture::{Call, CudaEdit, Manifest, Parameter, TENSOR_MAP_BYTES, Triton, address_at};
use gpulap_cuda::cubin::Cubin;
use gpulap_cuda::driver::driver;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{failed, invalid_argument};
use crate::{Capture, Compiled, Number};

/// The parameters that Triton adds after a kernel's own.
const HIDDEN: [&str; 2] = ["global_scratch", "profile_scratch"];

/// Triton specializes on arguments that are multiples of this.
const MULTIPLE: u64 = 16;

/// Which launches a compiled kernel must suit.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Grid {
    /// The captured one.
    Captured,
    /// Any of the program's. The grid is then an expression over the arguments.
    Any,
}

/// A kernel to compile.
pub(crate) struct Job<'a> {
    pub python: Option<&'a Path>,
    pub capture: Option<&'a Capture>,
    /// Without a file, the capture's own source is compiled.
    pub file: Option<&'a PathBuf>,
    pub entry: Option<&'a str>,
    /// Constants and options, with their values as Python.
    pub defines: Vec<(&'a str, &'a str)>,
    /// What each parameter gets. By default they are matched with the program's by name.
    pub arguments: Option<Vec<String>>,
}

impl Job<'_> {
    pub fn compile(&self, grid: Grid) -> Result<Compiled> {
        let output =
            tempfile::NamedTempFile::new().map_err(failed("write in", &std::env::temp_dir()))?;
        let call = self.capture.and_then(Capture::call);
        let given = self.arguments.iter().flatten().map(|text| self.given(text, call));
        let given = given.collect::<Result<Vec<_>>>()?;
        let launch: CudaEdit = self.ask(json!({
            "action": "compile",
            "file": self.file.map(std::path::absolute).transpose().map_err(failed("find", Path::new(".")))?,
            "entry": self.entry,
            "defines": self.defines,
            "given": self.arguments.is_some().then_some(given),
            "architecture": self.architecture()?,
            "for_any_launch": grid == Grid::Any,
            "output": output.path(),
        }))?;
        let cubin = fs::read(&output).map_err(failed("read", output.path()))?;
        let path = self.file.map(PathBuf::as_path).or(self.capture.map(Capture::folder));
        let mut compiled = Compiled::cubin(path.unwrap_or(Path::new("")).into(), cubin);
        compiled.launch = Some(launch);
        Ok(compiled)
    }

    /// The text of a file that holds the captured kernel, and that runs alone.
    pub fn emit(&self) -> Result<String> {
        self.ask(json!({ "action": "emit" }))
    }

    fn ask<T: for<'de> Deserialize<'de>>(&self, mut request: Value) -> Result<T> {
        let manifest = self.capture.map(Capture::manifest);
        request["captured"] = manifest.and_then(describe_launch).into();
        request["groups"] = json!(self.capture.map(Capture::grid));
        request["variables"] =
            json!(self.capture.and_then(Capture::call).map(|call| call.variables()));
        let programs = manifest.and_then(|it| it.origin.python.as_deref()).map(Path::new);
        let python = self.python.or(programs.filter(|path| path.is_file()));
        server::ask(python.unwrap_or(Path::new("python3")), &request)
    }

    /// That of the captured code, or else of the first GPU.
    fn architecture(&self) -> Result<u32> {
        /// `CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR` and `MINOR`.
        const VERSION: [u32; 2] = [75, 76];
        if let Some(capture) = self.capture {
            let architecture =
                Cubin::parse(capture.code()?.bytes()).map(|it| it.architecture().into());
            return architecture
                .ok_or_else(|| error!(InvalidArgument, "Triton needs a CUDA capture"));
        }
        let driver = driver().map_err(|cause| error!(Unavailable, "Triton needs CUDA: {cause}"))?;
        // SAFETY: the answer is a number.
        let get =
            |which| gpulap_cuda::ask(|out| unsafe { driver.cuDeviceGetAttribute(out, which, 0) });
        let version =
            driver.initialize().and_then(|()| Ok(10 * get(VERSION[0])? + get(VERSION[1])?));
        version.map_err(|cause| error!(Unavailable, "Triton needs a GPU: {cause}"))
    }

    /// One argument of `args=`, with the type that Triton is to take it as, and its value.
    fn given(&self, text: &str, call: Option<Call<'_>>) -> Result<Value> {
        let (capture, call) = self.capture.zip(call).ok_or_else(|| {
            error!(
                InvalidArgument,
                "for Triton, args= needs the types of a capture; name one in place of the id"
            )
        })?;
        let (name, offset) = text.split_once('@').unwrap_or((text, "0"));
        let parameter = call.parameter(name);
        let start =
            parameter.zip(offset.parse::<u32>().ok()).map(|(it, at)| it.offset.saturating_add(at));
        if let Some(input) =
            capture.manifest().inputs.iter().find(|it| start.is_some() && it.pointer == start)
        {
            let address = start.and_then(|start| address_at(call.constants, start.into()));
            let element =
                input.element.as_deref().unwrap_or("u8").replace('f', "fp").replace("bfp", "bf");
            return Ok(json!([text, specialized(&format!("*{element}"), address), null]));
        }
        let whole = parameter.filter(|_| name == text);
        match whole.and_then(|it| it.declared.as_deref()) {
            Some("f64") => return Ok(json!([text, "fp64", null])),
            Some("f32") => return Ok(json!([text, "fp32", null])),
            _ if text.contains('.') => return Ok(json!([text, "fp32", null])),
            _ => {}
        }
        let value_as = |bytes: u32| {
            let place = 0..bytes;
            let packing =
                call.pack(Some(&[text.into()]), std::slice::from_ref(&place), &call.variables())?;
            let scalar = if bytes == 8 { Scalar::I64 } else { Scalar::I32 };
            Ok((scalar, Number::read(scalar, &packing.apply(call.constants)).to_f64() as i64))
        };
        let narrow = whole.is_none_or(|it| it.bytes != 8).then(|| value_as(4).ok()).flatten();
        let (scalar, value) = narrow.map_or_else(|| value_as(8), Ok).map_err(invalid_argument)?;
        Ok(json!([text, specialized(&scalar.to_string(), Some(value.unsigned_abs())), value]))
    }
}

fn specialized(kind: &str, value: Option<u64>) -> String {
    if value.is_some_and(|it| it.is_multiple_of(MULTIPLE)) {
        format!("{kind}:{MULTIPLE}")
    } else {
        kind.into()
    }
}

/// A Triton capture as the helper takes it. The value of a pointer is the length of its input.
fn describe_launch(manifest: &Manifest) -> Option<Value> {
    let triton = manifest.triton.as_ref()?;
    let parameters = &manifest.cuda.as_ref()?.parameters;
    let value = |name: &str| {
        let parameter = parameters.iter().find(|it| it.name.as_deref() == Some(name))?;
        let element =
            parameter.declared.as_ref()?.trim_start_matches('*').trim_start_matches("const ");
        let scalar = element.parse().unwrap_or(Scalar::U8);
        if parameter.is_pointer() {
            let input = manifest.inputs.iter().find(|it| it.pointer == Some(parameter.offset))?;
            return Some(json!(input.bytes / scalar.bytes() as u64));
        }
        let bytes = manifest
            .dispatch
            .constants
            .0
            .get(parameter.range())
            .filter(|it| it.len() == scalar.bytes())?;
        // JSON has neither infinity nor NaN, so the number travels as text.
        Some(json!(Number::read(scalar, bytes).to_string()))
    };
    let arguments = triton.signature.iter().map(|(name, kind)| json!([name, kind, value(name)]));
    Some(json!({
        "source": triton.source,
        "file": triton.file,
        "function": triton.function,
        "arguments": Vec::from_iter(arguments),
        "constants": triton.constants,
    }))
}

/// Gives the parameters of a cubin the names and types that they have in Triton.
pub(crate) fn name_parameters(triton: &Triton, parameters: &mut [Parameter]) -> Result<(), String> {
    let count = parameters.len();
    let mismatch =
        || format!("its {count} parameters do not match the signature {:?}", triton.signature);
    let mut rest = parameters;
    for (name, kind) in &triton.signature {
        // A tensor descriptor is a tensor map or a pointer, followed by its shape and strides.
        let axes = kind.strip_prefix("tensordesc").map(|shape| shape.matches(',').count() + 1);
        let is_map = rest.first().is_some_and(|first| first.bytes == TENSOR_MAP_BYTES);
        let spread = axes.map_or(1, |axes| if is_map { 1 + 2 * axes } else { 2 + 4 * axes });
        let own = rest.split_off_mut(..spread).ok_or_else(mismatch)?;
        for (position, parameter) in own.iter_mut().enumerate() {
            parameter.name =
                Some(if position == 0 { name.clone() } else { format!("{name}_{position}") });
        }
        if axes.is_none() {
            let plain = kind.split(':').next().unwrap_or_default().replace("*k", "*const ");
            let floats = ["16", "32", "64"].iter();
            own[0].declared = Some(
                floats
                    .fold(plain, |it, bits| it.replace(&format!("fp{bits}"), &format!("f{bits}"))),
            );
        }
    }
    if rest.len() > HIDDEN.len() {
        return Err(mismatch());
    }
    for (parameter, name) in rest.iter_mut().zip(HIDDEN) {
        parameter.name = Some(name.into());
        parameter.declared = Some("*".into());
    }
    Ok(())
}

/// The inputs that Triton itself uses as working memory, for the tensor maps that a kernel makes.
pub(crate) fn scratch_inputs(manifest: &Manifest) -> impl Iterator<Item = usize> {
    let parameters =
        manifest.cuda.iter().filter(|_| manifest.triton.is_some()).flat_map(|it| &it.parameters);
    let hidden =
        parameters.filter(|it| it.name.as_deref().is_some_and(|name| HIDDEN.contains(&name)));
    hidden.filter_map(|parameter| {
        manifest.inputs.iter().position(|it| it.pointer == Some(parameter.offset))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(signature: &[(&str, &str)], sizes: &[u32]) -> Result<String, String> {
        let signature = signature.iter().map(|&(name, kind)| (name.into(), kind.into())).collect();
        let mut parameters = Vec::from_iter(sizes.iter().map(|&bytes| Parameter::at(0..bytes)));
        name_parameters(&Triton { signature, ..Triton::default() }, &mut parameters)?;
        let text = |it: Parameter| format!("{}:{}", it.label(0), it.declared.unwrap_or_default());
        Ok(Vec::from_iter(parameters.into_iter().map(text)).join(" "))
    }

    /// The first axis of the emitted grid, for a kernel whose arguments all are integers.
    #[cfg(unix)]
    fn first_axis(
        body: &str,
        arguments: &[(&str, u32)],
        constants: &[(&str, u32)],
        groups: u32,
    ) -> String {
        let names = arguments.iter().map(|it| it.0.to_owned());
        let names = Vec::from_iter(
            names.chain(constants.iter().map(|it| format!("{}: tl.constexpr", it.0))),
        );
        let captured = json!({
            "source": format!("def kernel({}):\n    {}\n", names.join(", "), body.replace("; ", "\n    ")),
            "file": "kernel.py",
            "function": "kernel",
            "arguments": Vec::from_iter(arguments.iter().map(|(name, value)| json!([name, "i32", value.to_string()]))),
            "constants": Vec::from_iter(constants.iter().map(|(name, value)| json!([name, value.to_string()]))),
        });
        let request = json!({ "action": "emit", "captured": captured, "groups": [groups, 1, 1] });
        let text: String = server::ask(Path::new("python3"), &request).unwrap();
        let axis =
            text.split("    return (\n").nth(1).and_then(|rest| rest.lines().next()).unwrap();
        axis.trim().replace("triton.", "").replace("meta[\"", "").replace("\"]", "")
    }

    #[cfg(unix)]
    #[test]
    fn the_grid_follows_the_tiles_that_the_kernel_shows() {
        let product = "pid = tl.program_id(axis=0); rows = tl.cdiv(M, BM); first = pid // (G * tl.cdiv(N, BN)) * G; \
                       m = (first + pid % G) * BM + tl.arange(0, BM); n = pid // G * BN + tl.arange(0, BN); \
                       k = tl.arange(0, BK) + tl.cdiv(K, BK)";
        let sizes = [("K", 512), ("M", 512), ("N", 512)];
        let tiles = [("BM", 64), ("BN", 64), ("BK", 64), ("G", 8)];
        assert_eq!(first_axis(product, &sizes, &tiles, 64), "cdiv(M, BM) * cdiv(N, BN),");
        let batched = "grid[0] // (cdiv(M, 64) * cdiv(N, 64)) * cdiv(M, BM) * cdiv(N, BN),";
        assert_eq!(first_axis(product, &sizes, &tiles, 192), batched);

        // As torch.compile writes it, with no mask.
        let reduction =
            "x = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK); r = tl.arange(0, R0_BLOCK)";
        let sizes = [("xnumel", 64), ("r0_numel", 64)];
        assert_eq!(
            first_axis(reduction, &sizes, &[("XBLOCK", 1), ("R0_BLOCK", 64)], 64),
            "cdiv(xnumel, XBLOCK),"
        );
        assert_eq!(first_axis(reduction, &[], &[("XBLOCK", 8)], 8), "cdiv(grid[0] * 8, XBLOCK),");

        // As many rows as columns are a coincidence.
        let by_row = "row = tl.program_id(0) * n; mask = tl.arange(0, BLOCK) < n";
        assert_eq!(first_axis(by_row, &[("n", 1024)], &[("BLOCK", 1024)], 1024), "grid[0],");
    }

    #[test]
    fn a_descriptor_spreads_over_several_parameters_and_scratch_pointers_follow() {
        let signature =
            [("a", "tensordesc<fp16[64]>"), ("x", "*kfp32:16"), ("w", "*fp8e4nv"), ("n", "i32")];
        let expected = "a: a_1: a_2: x:*const f32 w:*fp8e4nv n:i32 global_scratch:*";
        assert_eq!(named(&signature, &[128, 4, 8, 8, 8, 4, 8]).unwrap(), expected);
        assert!(named(&signature, &[128, 4, 8, 8]).is_err() && named(&[], &[8; 3]).is_err());
    }
}
