//! Which device to open, and how.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::{Capabilities, Error, Features, Result, Uuid};

/// Selects one of a driver's devices.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Selector {
    /// The best device that has the required features.
    #[default]
    Best,
    Ordinal(usize),
    Uuid(Uuid),
}

/// Where compiled kernels are kept between runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum CacheFolder {
    /// `gpulap/kernels` in the user's cache folder.
    #[default]
    Default,
    At(PathBuf),
    Off,
}

/// Where a debugger's capture goes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CaptureTo {
    /// To the debugger that the program runs under, which lists the capture.
    Tool,
    /// To this file, which must not exist. For PIX its name ends in `.wpix`, and for Metal in
    /// `.gputrace`. If Metal cannot write files and Xcode is attached, the capture goes to Xcode,
    /// and a line on standard error says so.
    File(PathBuf),
}

/// Which device to open, and how.
///
/// The options can be parsed from a URI, `DRIVER[://ORDINAL|UUID][?KEY=VALUE&…]`. The default is
/// the best device of any driver, with every feature that it has.
///
/// | Key | Method |
/// |---|---|
/// | `require=f16,int8` | [`Self::require`] |
/// | `without=f64` | [`Self::without`] |
/// | `extensions=VK_EXT_shader_atomic_float` | [`Self::extension`] |
/// | `validate=on` | [`Self::validate`] |
/// | `debug=on` | [`Self::shader_debug_info`] |
/// | `capture=FILE`, `capture=tool` | [`Self::debugger_capture`] |
/// | `name=TEXT` | [`Self::name`] |
/// | `cache=FOLDER`, `cache=off` | [`Self::kernel_cache`] |
/// | `allocation_bytes=N` | [`Self::allocation_bytes`] |
/// | `batch=N` | [`Self::batch`] |
/// | `push_descriptors=off` | Vulkan only: bind through descriptor sets |
///
/// ```
/// use gpulap::{Device, DeviceOptions, Features};
///
/// let options = DeviceOptions::default().without(Features::F64);
/// assert_eq!(options, "default?without=f64".parse()?);
/// assert!(!Device::open_with(&options)?.capabilities().features.contains(Features::F64));
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceOptions {
    pub(crate) driver: Option<String>,
    pub(crate) selector: Selector,
    pub(crate) required: Features,
    pub(crate) unwanted: Features,
    pub(crate) extensions: Vec<String>,
    pub(crate) validate: bool,
    pub(crate) shader_debug_info: bool,
    pub(crate) debugger_capture: Option<CaptureTo>,
    pub(crate) name: Option<String>,
    pub(crate) cache: CacheFolder,
    pub(crate) allocation_bytes: Option<u64>,
    pub(crate) batch: Option<NonZeroU32>,
    pub(crate) without_push_descriptors: bool,
}

impl DeviceOptions {
    /// Makes opening fail unless the device has these features.
    #[must_use]
    pub fn require(mut self, features: Features) -> Self {
        self.required |= features;
        self
    }

    /// Disables these features, as if the device lacked them.
    #[must_use]
    pub fn without(mut self, features: Features) -> Self {
        self.unwanted |= features;
        self
    }

    /// Enables one of the driver's own extensions. Opening fails if the device lacks it.
    #[must_use]
    pub fn extension(mut self, name: impl Into<String>) -> Self {
        self.extensions.push(name.into());
        self
    }

    /// Enables the driver's validation, which is slow. Findings are printed, and are also returned
    /// by [`Device::validation_errors`](crate::Device::validation_errors).
    #[must_use]
    pub fn validate(self, validate: bool) -> Self {
        Self { validate, ..self }
    }

    /// Keeps names, line numbers and source in compiled kernels, for a debugger.
    #[must_use]
    pub fn shader_debug_info(self, shader_debug_info: bool) -> Self {
        Self { shader_debug_info, ..self }
    }

    /// Makes a [debugger capture](crate::Device::debugger_capture) all work until the device is
    /// dropped. Opening fails if there is no debugger.
    #[must_use]
    pub fn debugger_capture(self, to: CaptureTo) -> Self {
        Self { debugger_capture: Some(to), ..self }
    }

    /// Names the device for debuggers and in errors.
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Keeps compiled kernels in this folder, or with `None` only in memory.
    ///
    /// The default is `gpulap/kernels` in the user's cache folder.
    #[must_use]
    pub fn kernel_cache(self, folder: Option<PathBuf>) -> Self {
        Self { cache: folder.map_or(CacheFolder::Off, CacheFolder::At), ..self }
    }

    /// Lowers the [largest single allocation](crate::Limits::allocation_bytes).
    #[must_use]
    pub fn allocation_bytes(self, bytes: u64) -> Self {
        Self { allocation_bytes: Some(bytes), ..self }
    }

    /// Makes all [`Commands`](crate::Commands) begin in [batch mode](crate::Commands::set_batch),
    /// so that a whole program's small kernels can be timed. That changes the results of kernels
    /// that update in place.
    #[must_use]
    pub fn batch(self, repeats: NonZeroU32) -> Self {
        Self { batch: Some(repeats), ..self }
    }

    /// Returns the index of the selected device, and fails if that does not meet the requirements.
    pub(crate) fn choose(&self, devices: &[Capabilities]) -> Result<usize> {
        let lacks = |device: &Capabilities| self.required - device.features;
        let mut numbered = devices.iter().enumerate();
        let chosen = match self.selector {
            Selector::Best => numbered.min_by_key(|(_, it)| (!lacks(it).is_empty(), it.kind)),
            Selector::Ordinal(ordinal) => numbered.nth(ordinal),
            Selector::Uuid(uuid) => numbered.find(|(_, device)| device.uuid == uuid),
        };
        let Some((position, device)) = chosen else {
            let describe = |it: &Capabilities| format!("{} ({}, {})", it.uri, it.name, it.uuid);
            let found = devices.iter().map(describe).collect::<Vec<_>>().join(", ");
            let wanted = match self.selector {
                Selector::Best => return Err(error!(Unavailable, "there is no device")),
                Selector::Ordinal(ordinal) => ordinal.to_string(),
                Selector::Uuid(uuid) => uuid.to_string(),
            };
            return Err(error!(Unavailable, "there is no device {wanted}; use one of: {found}"));
        };
        self.ensure_met_by(device).map(|()| position)
    }

    /// Fails unless the device has all that is required.
    pub(crate) fn ensure_met_by(&self, device: &Capabilities) -> Result<()> {
        let name = &device.name;
        let both = self.required & self.unwanted;
        let lacking = self.required - device.features;
        ensure!(both.is_empty(), InvalidArgument, "{both} is both required and disabled");
        ensure!(lacking.is_empty(), Unsupported, "{name} lacks {lacking}");
        match self.extensions.iter().find(|&wanted| !device.extensions.contains(wanted)) {
            Some(missing) => Err(error!(Unsupported, "{name} lacks the extension {missing:?}")),
            None => Ok(()),
        }
    }

    fn set(self, key: &str, value: &str) -> Result<Self> {
        let switch = || match value {
            "" | "1" | "on" | "true" => Ok(true),
            "0" | "off" | "false" => Ok(false),
            _ => Err(error!(InvalidArgument, "{key} is on or off, not {value:?}")),
        };
        Ok(match key {
            "require" => self.require(value.parse()?),
            "without" => self.without(value.parse()?),
            "extensions" => value.split(',').fold(self, Self::extension),
            "validate" => self.validate(switch()?),
            "debug" => self.shader_debug_info(switch()?),
            "capture" => self.debugger_capture(match value {
                "" | "tool" => CaptureTo::Tool,
                file => CaptureTo::File(file.into()),
            }),
            "name" => self.name(value),
            "cache" => self.kernel_cache((!matches!(value, "off" | "")).then(|| value.into())),
            "allocation_bytes" => {
                self.allocation_bytes(value.parse().map_err(|_| {
                    error!(InvalidArgument, "{key} is a whole number, not {value:?}")
                })?)
            }
            "batch" => self.batch(value.parse().map_err(|_| {
                error!(InvalidArgument, "{key} is a whole number from 1, not {value:?}")
            })?),
            "push_descriptors" => Self { without_push_descriptors: !switch()?, ..self },
            _ => Err(error!(
                InvalidArgument,
                "{key:?} is not an option; use require, without, extensions, validate, debug, \
                 capture, name, cache, allocation_bytes, batch or push_descriptors"
            ))?,
        })
    }

    fn parse(uri: &str) -> Result<Self> {
        let (device, query) = uri.split_once('?').unwrap_or((uri, ""));
        let device = device.trim().to_ascii_lowercase();
        // People also write `cuda:1`, as PyTorch does, or only `1`.
        let (driver, path) = match device.split_once(':') {
            Some((driver, path)) => (driver, path.strip_prefix("//").unwrap_or(path)),
            None if device.parse::<usize>().is_ok() => ("", &*device),
            None => (&*device, ""),
        };
        let selector = match (path, path.parse(), path.parse()) {
            ("", ..) => Selector::Best,
            (_, _, Ok(uuid)) => Selector::Uuid(uuid),
            (_, Ok(ordinal), _) => Selector::Ordinal(ordinal),
            _ => Err(error!(InvalidArgument, "{path:?} is neither an ordinal nor a UUID"))?,
        };
        let driver = (!matches!(driver, "" | "default")).then(|| driver.to_owned());
        let mut pairs = query.split('&').filter(|pair| !pair.is_empty());
        pairs.try_fold(Self { driver, selector, ..Self::default() }, |options, pair| {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let decoded = percent_decode_str(value).decode_utf8();
            let value = decoded.map_err(|_| error!(InvalidArgument, "{value:?} is not UTF-8"))?;
            options.set(key, &value)
        })
    }
}

impl FromStr for DeviceOptions {
    type Err = Error;

    fn from_str(uri: &str) -> Result<Self> {
        Self::parse(uri).map_err(|error| error.about(format_args!("the device URI {uri:?}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_names_a_driver_a_device_and_options() {
        let options: DeviceOptions =
            "vulkan://1?require=f16,int8&name=a%26b&validate".parse().unwrap();
        let expected = DeviceOptions {
            driver: Some("vulkan".into()),
            selector: Selector::Ordinal(1),
            ..DeviceOptions::default()
        };
        assert_eq!(
            options,
            expected.require(Features::F16 | Features::INT8).name("a&b").validate(true)
        );
        assert_eq!("default".parse::<DeviceOptions>().unwrap(), DeviceOptions::default());
    }

    #[test]
    fn a_device_may_be_written_as_other_tools_write_it() {
        let parse = |uri: &str| uri.parse::<DeviceOptions>().unwrap();
        assert_eq!(parse("CUDA:1"), parse("cuda://1"));
        assert_eq!(parse("1?validate"), parse("default://1?validate"));
    }

    #[test]
    fn a_uuid_of_decimal_digits_is_no_ordinal() {
        let options: DeviceOptions = format!("vulkan://{:032}", 1).parse().unwrap();
        assert_eq!(options.selector, Selector::Uuid(Uuid(1_u128.to_be_bytes())));
    }

    #[test]
    fn a_bad_uri_is_quoted_with_the_valid_choices() {
        let message = |uri: &str| uri.parse::<DeviceOptions>().unwrap_err().to_string();
        assert!(message("vulkan://x").ends_with("\"x\" is neither an ordinal nor a UUID"));
        assert!(message("vulkan?valdate=1").contains("use require, without"));
        assert!(message("vulkan?require=f17").contains("use some of: f16, bf16"));
        assert!(message("vulkan?debug=2").starts_with("the device URI \"vulkan?debug=2\""));
    }
}
