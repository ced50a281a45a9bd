//! Turns a file and a user's settings into variants.

pub(crate) mod combined;
pub(crate) mod cuda_launch;
mod heats;
mod pairs;
pub(crate) mod replacement;
pub(crate) mod setting;
pub(crate) mod sweep;
mod variables;
pub(crate) mod variant_set;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpulap::{Device, DeviceOptions, Kernel, KernelBuilder, Result};
use gpulap_capture::variables::of_workgroup;
use gpulap_capture::{CudaEdit, GridExpression, MANIFEST_FILE};

use self::cuda_launch::CudaLaunch;
use self::pairs::SavedOptions;
use self::setting::Setting;
use crate::api::Api;
use crate::capture::cuda;
use crate::capture::subgroups::Overrides;
use crate::error::invalid_argument;
use crate::{
    Capture, Compiled, Language, Source, Value, Variant, Workload, about, parse_count, triton,
};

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
    /// The Python that compiles Triton. The default is the captured program's.
    pub python: Option<PathBuf>,
}

/// Everything that is needed to build one variant.
#[derive(Clone, Debug)]
pub struct Recipe {
    options: KernelOptions,
    /// The options from the command line alone.
    typed: Arc<KernelOptions>,
    /// Those from the file beside the source, if it has one.
    saved: Option<Arc<SavedOptions>>,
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
        let typed = Arc::new(options.clone());
        Self { options, typed, saved: None, capture }.with_saved_options()
    }

    /// Reads the file beside the source. That takes the place of the one beside the baseline.
    fn with_saved_options(self) -> Result<Self> {
        let KernelOptions { path, language, .. } = self.options.clone();
        let Some(saved) = SavedOptions::of(&path)? else { return Ok(Self { saved: None, ..self }) };
        let language = self.typed.language.filter(|_| language.is_some());
        let typed = KernelOptions { path, language, ..(*self.typed).clone() };
        Ok(Self { options: saved.beneath(&typed)?, saved: Some(saved.into()), ..self })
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
    pub(crate) fn variant(&self, text: &str) -> Result<Self> {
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
        let mut variant = variant.with_saved_options()?;
        let inherited = variant.options.settings.len();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            variant.options.set(key, value)?;
        }
        if !variant.has_macros() {
            variant.options.settings.extract_if(..inherited, |it| it.is_macro).for_each(drop);
        }
        Ok(variant)
    }

    /// The text that [`Self::variant`] takes to give this recipe with no other flags. `None` if a
    /// value cannot be written there.
    pub(crate) fn to_text(&self) -> Option<String> {
        let mut pairs = self.options.pairs();
        pairs.retain(|pair| self.saved.as_ref().is_none_or(|saved| !saved.pairs.contains(pair)));
        let pairs = Vec::from_iter(pairs.iter().map(|(key, value)| format!("{key}={value}")));
        let path = self.options.path.to_str()?;
        let text =
            if pairs.is_empty() { path.into() } else { format!("{path}?{}", pairs.join("&")) };
        pairs.iter().all(|pair| !pair.contains(['&', '?'])).then_some(text)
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
        self.is_in_capture() && self.options.language != Some(Language::Triton)
    }

    fn is_in_capture(&self) -> bool {
        self.capture().is_some_and(|capture| capture.folder() == self.options.path)
    }

    /// A variant that is compiled from the capture's own Triton source, if it has that.
    fn captured_source(&self) -> Option<Self> {
        self.capture()?.manifest().triton.as_ref()?;
        let mut recipe = self.clone();
        recipe.options.language = Some(Language::Triton);
        Some(recipe)
    }

    /// A captured kernel as the baseline of these variants. Macros are for the edits, and so
    /// is a grid that depends on them.
    fn into_baseline_of<'r>(mut self, variants: impl Iterator<Item = &'r Self>) -> Self {
        let settings =
            variants.filter(|it| !it.is_in_capture()).flat_map(|it| &it.options.settings);
        let mut names = settings.filter(|it| it.is_macro).map(|setting| &setting.key);
        self.options.grid.take_if(|grid| names.any(|name| grid.mentions(name)));
        self.options.settings.retain(|setting| !setting.is_macro);
        self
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
                    "a capture's kernel has no macros; they are for an edit, so add --against FILE"
                );
                capture.code()
            }
            Some(_) if self.source().is_triton() => self.triton()?.compile(triton::Grid::Captured),
            _ => self.source().compile(),
        }
    }

    pub(crate) fn triton(&self) -> Result<triton::Job<'_>> {
        let KernelOptions { path, entry, settings, python, .. } = &self.options;
        Ok(triton::Job {
            python: python.as_deref(),
            capture: self.capture(),
            file: (!self.is_in_capture()).then_some(path),
            entry: entry.as_deref(),
            defines: settings.iter().map(|it| (&*it.key, &*it.value)).collect(),
            arguments: self.arguments()?,
        })
    }

    /// What `args=` says, with each input as the place of its pointer.
    fn arguments(&self) -> Result<Option<Vec<String>>> {
        let resolve = |argument: &String| match self.capture() {
            Some(capture) => capture.resolve_input(argument),
            None => Ok(argument.clone()),
        };
        self.options
            .launch
            .arguments
            .as_ref()
            .map(|all| all.iter().map(resolve).collect())
            .transpose()
    }

    /// How to launch CUDA code, as far as the user or its compiler has said.
    fn cuda_edit(&self, code: &Compiled) -> Result<CudaEdit> {
        let compiled = code.launch.as_ref();
        let variables =
            compiled.iter().flat_map(|it| it.variables.clone()).chain(self.setting_variables(code));
        let variables = Vec::from_iter(variables);
        let launch = CudaLaunch { arguments: self.arguments()?, ..self.options.launch.clone() };
        let edit = launch.evaluate(&variables, compiled)?;
        let groups = self.options.grid.as_ref().map(GridExpression::to_string).or(edit.groups);
        Ok(CudaEdit { groups, variables, ..edit })
    }

    /// Builds the kernel. `code` is the result of [`Self::compile`].
    pub fn kernel(&self, device: &Device, code: &Compiled) -> Result<Kernel> {
        let KernelOptions { path, launch, .. } = &self.options;
        ensure!(
            code.is_cuda() || launch.is_unset(),
            InvalidArgument,
            "{path:?} is no CUDA kernel, and sets its own sizes"
        );
        ensure!(
            launch.arguments.is_none() || self.capture().is_some_and(|it| it.call().is_some()),
            InvalidArgument,
            "args= maps the parameters of a capture in format 3; capture the launch with this gpulap"
        );
        let edit = self.cuda_edit(code)?;
        let build = |configure: Configure<'_>| self.kernel_with(device, code, &edit, configure);
        if code.is_cuda() && self.capture.is_none() {
            launch.build_with_parameters(build)
        } else {
            build(&|builder| builder)
        }
    }

    fn kernel_with(
        &self,
        device: &Device,
        code: &Compiled,
        launch: &CudaEdit,
        configure: Configure<'_>,
    ) -> Result<Kernel> {
        let KernelOptions { entry, settings, .. } = &self.options;
        let entry = code.launch.as_ref().map(|compiled| &compiled.symbol).or(entry.as_ref());
        let constants =
            settings.iter().filter(|setting| !setting.is_macro && code.launch.is_none());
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
            if entry.is_none_or(|name| name == "main") && !self.is_captured_kernel() {
                builder =
                    builder.name(code.path().file_name().unwrap_or_default().to_string_lossy());
            }
            constants.into_iter().fold(builder, |builder, (it, value)| match it.key.parse() {
                Ok(id) => builder.constant(id, value),
                Err(_) => builder.named_constant(&it.key, value),
            })
        };
        let overrides = Overrides {
            entry_point: entry.map(|it| &**it),
            constants: &integers,
            launch: Some(launch),
        };
        // SAFETY: the caller of `open` trusts this code.
        unsafe {
            match &self.capture {
                Some(capture) => capture.build_with(device, code, overrides, configure),
                None => code.build(device, |builder| {
                    configure(cuda::configure(builder, None, Some(launch)))
                }),
            }
        }
    }

    /// Builds the kernel and evaluates its grid. `code` is the result of [`Self::compile`].
    pub fn build(&self, name: &str, device: &Device, code: &Compiled) -> Result<Variant> {
        let kernel = self.kernel(device, code)?;
        let sizes = of_workgroup(kernel.workgroup_size());
        let call = self.capture().and_then(Capture::call);
        let edit = self.cuda_edit(code)?;
        let of_call = call.iter().flat_map(|call| call.variables());
        let variables = of_call.chain(self.dispatch_variables(code)).chain(sizes);
        let variables = Vec::from_iter(variables.chain(edit.variables));
        let grid = match edit.groups {
            Some(expression) => {
                expression.parse::<GridExpression>().and_then(|it| it.evaluate(&variables))
            }
            None => Ok(self.capture().map_or([1; 3], Capture::grid)),
        };
        let mut variant = Variant::new(name, kernel, grid.map_err(invalid_argument)?);
        if let Some(call) = call.filter(|_| code.is_cuda() && !self.is_captured_kernel()) {
            let layout = gpulap::cuda::parameters(&variant.kernel)?;
            let packing = call.pack(edit.arguments.as_deref(), layout, &variables);
            variant.packing = Some(packing.map_err(invalid_argument).map_err(about(name))?);
        }
        Ok(variant.declaring(code.bindings()?))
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
