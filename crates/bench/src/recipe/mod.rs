//! Turns a file and a user's settings into variants.

pub(crate) mod cuda_launch;
pub(crate) mod grid;
pub(crate) mod setting;
pub(crate) mod sweep;
pub(crate) mod variant_set;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpulap::{Device, DeviceOptions, Kernel, KernelBuilder, Result};
use gpulap_capture::MANIFEST_FILE;

use self::cuda_launch::CudaLaunch;
use self::grid::GridExpression;
use self::setting::Setting;
use crate::api::Api;
use crate::capture::subgroups::Overrides;
use crate::{Capture, Compiled, Language, Source, Value, Variant, Workload, parse_count};

/// A function that adds settings to a kernel builder.
type Configure<'f> = &'f dyn for<'a> Fn(KernelBuilder<'a>) -> KernelBuilder<'a>;

/// Which kernel to build, and how.
#[derive(Clone, Debug, Default)]
pub struct KernelOptions {
    /// A file of code, a capture's folder, or a capture's manifest.
    pub path: PathBuf,
    /// The default follows from the file's extension.
    pub language: Option<Language>,
    /// The name of the entry point.
    pub entry: Option<String>,
    /// The default is a capture's grid, or else one workgroup.
    pub grid: Option<GridExpression>,
    /// A later setting overrides an earlier one with the same key.
    pub settings: Vec<Setting>,
    /// The folders in which `#include` looks.
    pub includes: Vec<PathBuf>,
    /// The launch configuration, for CUDA only.
    pub launch: CudaLaunch,
    /// Whether compilers keep source lines.
    pub line_info: bool,
}

/// Everything that is needed to build one variant.
#[derive(Clone, Debug)]
pub struct Recipe {
    options: KernelOptions,
    /// The capture that is replayed. The path is then its folder, or an edit of its kernel.
    capture: Option<Arc<Capture>>,
}

impl Recipe {
    /// Opens the capture that `options` names, if it names one. Nothing is compiled yet.
    ///
    /// # Safety
    ///
    /// The kernel, and every variant and edit that is derived from this recipe, must be trusted as
    /// for [`Compiled::build`].
    pub unsafe fn open(mut options: KernelOptions) -> Result<Self> {
        let path = &mut options.path;
        if path.ends_with(MANIFEST_FILE) {
            path.pop();
            if path.as_os_str().is_empty() {
                path.push(".");
            }
        }
        let is_capture = path.is_dir() || path.extension().is_some_and(|it| it == "lapcap");
        let capture = if is_capture { Some(Arc::new(Capture::open(path)?)) } else { None };
        Ok(Self { options, capture })
    }

    /// The capture that is replayed, if any.
    pub fn capture(&self) -> Option<&Capture> {
        self.capture.as_deref()
    }

    /// The file of code, or the capture's folder.
    pub fn path(&self) -> &Path {
        &self.options.path
    }

    /// Opens the device at `uri`, with the features that a capture needs.
    pub fn open_device(&self, uri: &str) -> Result<Device> {
        let mut options: DeviceOptions = self.api().device_uri(uri).parse()?;
        if self.options.line_info {
            options = options.shader_debug_info(true);
        }
        if let Some(capture) = &self.capture {
            options = capture.require(options)?;
        }
        Device::open_with(&options)
    }

    /// Returns the capture's workload, or else a workload with these constants and no inputs yet.
    pub fn workload(&self, constants: &[Value]) -> Result<Workload> {
        if let Some(capture) = &self.capture {
            return capture.workload();
        }
        let mut workload = Workload::new();
        let mut bytes = Vec::new();
        for value in constants {
            let element = value.element();
            let start =
                bytes.len().next_multiple_of(self.api().constant_alignment(element.bytes()));
            bytes.resize(start, 0);
            bytes.extend_from_slice(&value.contents()?);
            for offset in (start..bytes.len()).step_by(element.bytes()) {
                workload = workload.constant_type(offset, element);
            }
        }
        Ok(workload.constants(bytes))
    }

    /// Parses `FILE[?KEY=VALUE&…]` as a variant, which inherits whatever the text does not set.
    fn variant(&self, text: &str) -> Result<Self> {
        let (path, query) = match text.rsplit_once('?') {
            Some(parts) if !Path::new(text).exists() => parts,
            _ => (text, ""),
        };
        let mut variant = self.clone();
        let options = &mut variant.options;
        options.path = path.into();
        // A file with another extension than the baseline's is in the language of its extension.
        if !self.is_captured_kernel() && options.path.extension() != self.options.path.extension() {
            options.language = None;
        }
        let inherited = options.settings.len();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("language", name)) => options.language = Some(name.parse()?),
                Some(("entry", name)) => options.entry = Some(name.into()),
                Some(("groups", grid)) => options.grid = Some(grid.parse()?),
                Some(("spec", setting)) => options.settings.push(Setting::constant(setting)?),
                Some(("D", setting)) => options.settings.push(Setting::define(setting)?),
                Some(("block", size)) => options.launch.block = Some(size.parse()?),
                Some(("shared", bytes)) => options.launch.shared = Some(bytes.parse()?),
                _ => {
                    return Err(error!(
                        InvalidArgument,
                        "{pair:?} is none of entry=NAME, groups=X,Y,Z, spec=ID=V, D=NAME=V, \
                         block=X,Y,Z, language=NAME and shared=BYTES"
                    ));
                }
            }
        }
        if !variant.has_macros() {
            variant.options.settings.extract_if(..inherited, |it| it.is_macro).for_each(drop);
        }
        Ok(variant)
    }

    fn api(&self) -> Api {
        match &self.capture {
            _ if self.source().is_cuda() => Api::Cuda,
            Some(capture) => capture.api(),
            None => Api::Vulkan,
        }
    }

    fn has_macros(&self) -> bool {
        !self.is_captured_kernel() && self.source().has_macros()
    }

    fn is_captured_kernel(&self) -> bool {
        self.capture().is_some_and(|capture| capture.folder() == self.options.path)
    }

    fn source(&self) -> Source {
        let KernelOptions { path, language, entry, includes, settings, .. } = &self.options;
        let mut source = includes
            .iter()
            .fold(Source::new(path), Source::include)
            .line_info(self.options.line_info);
        if let Some(language) = language {
            source = source.language(*language);
        }
        if let Some(entry) = entry {
            source = source.entry_point(entry);
        }
        for setting in settings.iter().filter(|setting| setting.is_macro) {
            source = source.define(&setting.key, &setting.value);
        }
        source
    }

    /// Reads the code, and compiles it as far as that is possible without a device.
    pub fn compile(&self) -> Result<Compiled> {
        match &self.capture {
            Some(capture) if self.is_captured_kernel() => {
                ensure!(
                    self.options.settings.iter().all(|setting| !setting.is_macro),
                    InvalidArgument,
                    "a capture's kernel has no macros; write --against 'FILE?D=NAME=V'"
                );
                capture.code()
            }
            _ => self.source().compile(),
        }
    }

    /// Builds the kernel. `code` is the result of [`Self::compile`].
    pub fn kernel(&self, device: &Device, code: &Compiled) -> Result<Kernel> {
        let KernelOptions { path, launch, settings, .. } = &self.options;
        ensure!(
            code.is_cuda() || launch.is_unset(),
            InvalidArgument,
            "{path:?} is no CUDA kernel, and sets its own sizes"
        );
        let variables: Vec<_> = settings.iter().filter_map(Setting::grid_variable).collect();
        let build = |configure: Configure<'_>| self.kernel_with(device, code, configure);
        if code.is_cuda() && self.capture.is_none() {
            launch.build_with_parameters(&variables, build)
        } else {
            launch.build(&variables, build)
        }
    }

    fn kernel_with(
        &self,
        device: &Device,
        code: &Compiled,
        configure: Configure<'_>,
    ) -> Result<Kernel> {
        let KernelOptions { entry, settings, .. } = &self.options;
        let constants = settings.iter().filter(|setting| !setting.is_macro);
        let constants: Vec<_> =
            constants.map(|it| Ok((it, it.number()?))).collect::<Result<_>>()?;
        let integers =
            constants.iter().filter_map(|(it, _)| Some((&*it.key, parse_count(&it.value)?)));
        let integers: Vec<_> = integers.collect();
        let configure = |builder| {
            let mut builder = configure(builder);
            if let Some(entry) = entry {
                builder = builder.entry_point(entry);
            }
            // A captured kernel keeps its program's name, since the user never chose its file's.
            if entry.as_deref().is_none_or(|name| name == "main") && !self.is_captured_kernel() {
                builder =
                    builder.name(code.path().file_name().unwrap_or_default().to_string_lossy());
            }
            constants.into_iter().fold(builder, |builder, (it, value)| match it.key.parse() {
                Ok(id) => builder.constant(id, value),
                Err(_) => builder.named_constant(&it.key, value),
            })
        };
        let overrides = Overrides { entry_point: entry.as_deref(), constants: &integers };
        // SAFETY: the caller of `open` trusts this code.
        unsafe {
            match &self.capture {
                Some(capture) => capture.build_with(device, code, overrides, configure),
                None => code.build(device, configure),
            }
        }
    }

    /// Builds the kernel and evaluates its grid. `code` is the result of [`Self::compile`].
    pub fn build(&self, name: &str, device: &Device, code: &Compiled) -> Result<Variant> {
        let kernel = self.kernel(device, code)?;
        let sizes = ["wx", "wy", "wz"].into_iter().zip(kernel.workgroup_size());
        let sizes = sizes.map(|(name, size)| (name.to_owned(), size.into()));
        let captured = self.capture.iter().flat_map(|capture| capture.specialization());
        let captured = captured.map(|(id, bits)| (format!("spec{id}"), bits));
        let settings = self.options.settings.iter().filter_map(Setting::grid_variable);
        let variables: Vec<_> = sizes.chain(captured).chain(settings).collect();
        let grid = match &self.options.grid {
            Some(expression) => expression.evaluate(&variables)?,
            None => self.capture().map_or([1; 3], Capture::grid),
        };
        Ok(Variant::new(name, kernel, grid).declaring(code.bindings()?))
    }

    /// Returns a recipe for each entry point of `code`, or only this one if it names an entry.
    pub fn per_entry_point(&self, code: &Compiled) -> Result<Vec<Self>> {
        let names = code.entry_points()?;
        if self.options.entry.is_some() || self.capture.is_some() || names.len() <= 1 {
            return Ok(vec![self.clone()]);
        }
        let with_entry = |name| {
            let mut recipe = self.clone();
            recipe.options.entry = Some(name);
            recipe
        };
        Ok(names.into_iter().map(with_entry).collect())
    }
}
