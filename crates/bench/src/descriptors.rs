//! The inputs that are bound as something else than a buffer: images, samplers and nothing at all.

use std::sync::Arc;

use gpulap::{
    Argument, Image, ImageParameter, ImageShape, ImageUse, Kernel, Null, Parameter, ParameterKind,
    Place, Result, Sampler, Scalar,
};
use gpulap_image::{Encoding, FormatInfo, ImageFormat, ReadAs, View};

use crate::{Value, Workload, about};

/// With neither part, it is a null descriptor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor {
    /// A view of the image whose texels the input's memory holds.
    pub view: Option<View>,
    pub sampler: Option<Sampler>,
    /// The format that the baseline declares. A program may get away with another than the view's.
    pub declared_format: Option<ImageFormat>,
}

/// For each of a workload's inputs, what it is instead of a buffer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Descriptors(Arc<[Option<Descriptor>]>);

impl Descriptors {
    /// A capture has its own. Otherwise they follow from the baseline, whose inputs are at `places`.
    pub fn new(workload: &Workload, baseline: &Kernel, places: &[Place]) -> Result<Self> {
        let descriptor = |(index, input): (usize, &Value)| {
            let declared =
                baseline.parameters().iter().find(|it| Some(&it.place) == places.get(index));
            Descriptor::of_input(workload, index, declared.map(|it| it.kind))
                .map_err(about(format_args!("input {index} ({})", input.kind())))
        };
        workload.inputs.iter().enumerate().map(descriptor).collect::<Result<_>>().map(Self)
    }

    pub fn get(&self, index: usize) -> Option<&Descriptor> {
        self.0.get(index)?.as_ref()
    }

    pub fn view(&self, index: usize) -> Option<View> {
        self.get(index)?.view
    }

    /// For each of a workload's memories, all of the image that it is.
    pub fn images(&self, workload: &Workload) -> Vec<Option<View>> {
        let mut images = vec![None; workload.memories().len()];
        for (index, view) in (0..self.0.len()).filter_map(|index| Some((index, self.view(index)?)))
        {
            images[workload.locate(index).0] = Some(View::of(view.format, view.whole));
        }
        images
    }
}

impl Descriptor {
    pub fn new(view: Option<View>, sampler: Option<Sampler>) -> Self {
        Self { view, sampler, declared_format: None }
    }

    /// `kind` is what the baseline takes there.
    fn of_input(
        workload: &Workload,
        index: usize,
        kind: Option<ParameterKind>,
    ) -> Result<Option<Self>> {
        let mut own = match (&workload.captured, kind) {
            (Some(captured), _) => captured.inputs[index].descriptor,
            (None, Some(kind)) => Self::of_value(kind, &workload.inputs[index])?,
            (None, None) => None,
        };
        if let Some(settings) = workload.samplers.get(&index) {
            let sampler = own.as_mut().and_then(|it| it.sampler.as_mut());
            let sampler = sampler.ok_or_else(|| {
                error!(InvalidArgument, "it has no sampler to change; name the input that is one")
            })?;
            *sampler = sampler
                .with_settings(settings)
                .map_err(|cause| error!(InvalidArgument, "{cause}"))?;
        }
        if let Some(Self { view: Some(view), declared_format, .. }) = &mut own {
            check_given_for_image(workload, index, view)?;
            if let Some(ParameterKind::Image(declared)) = kind {
                *declared_format = declared.format;
            }
        }
        Ok(own)
    }

    fn of_value(kind: ParameterKind, value: &Value) -> Result<Option<Self>> {
        Ok(match kind {
            ParameterKind::Sampler => {
                ensure!(
                    value.bytes() == 0,
                    InvalidArgument,
                    "the kernel takes a sampler there; give the value `sampler`"
                );
                Some(Self::new(None, Some(Sampler::LINEAR)))
            }
            ParameterKind::Image(declared) => {
                let usual = if declared.read_as == Scalar::F32 {
                    Sampler::LINEAR
                } else {
                    Sampler::NEAREST
                };
                let sampler = (declared.usage == ImageUse::Combined).then_some(usual);
                Some(Self::new(Some(view_of(value, declared)?), sampler))
            }
            _ => None,
        })
    }

    /// Fails unless a kernel can take `descriptor`, or a buffer if that is `None`, as this parameter.
    pub fn check_fit(descriptor: Option<&Self>, parameter: &Parameter) -> Result<()> {
        let (wanted, fits) = match (parameter.kind, descriptor.map(|it| (it.view, it.sampler))) {
            (ParameterKind::Sampler, given) => {
                ("a sampler".into(), given.is_some_and(|it| it.1.is_some()))
            }
            (_, Some((None, None))) => return Ok(()),
            (ParameterKind::Image(declared), given) => {
                let ImageParameter { usage, dimensions, read_as, .. } = declared;
                let sampler = if usage == ImageUse::Combined { ", with a sampler" } else { "" };
                let formats =
                    descriptor.map(|it| [it.view.map(|view| view.format), it.declared_format]);
                let has_format = declared.format.is_none()
                    || formats.is_some_and(|it| it.contains(&declared.format));
                let fits = given.is_some_and(|(view, own_sampler)| {
                    has_format
                        && view.is_some_and(|view| fits(&view, declared))
                        && (own_sampler.is_some() || sampler.is_empty())
                });
                let format =
                    declared.format.map_or(read_as.to_string(), |format| format.to_string());
                (format!("a {dimensions}D image of {format}{sampler}"), fits)
            }
            (_, given) => ("a buffer".into(), given.is_none()),
        };
        let given = descriptor.map_or("a buffer".into(), Self::text);
        ensure!(fits, InvalidArgument, "it is {given}, and the kernel takes {wanted}");
        Ok(())
    }

    /// What a dispatch is given for a parameter that it fits. `whole` is its memory's image.
    pub fn argument(
        &self,
        kind: ParameterKind,
        whole: Option<&Image>,
    ) -> Result<Box<dyn Argument>> {
        Ok(match (kind, self.view.zip(whole), self.sampler) {
            (ParameterKind::Sampler, _, Some(sampler)) => Box::new(sampler),
            (
                ParameterKind::Image(declared),
                Some((View { levels, layers, swizzle, .. }, whole)),
                sampler,
            ) => {
                let image = whole
                    .levels(levels[0]..levels[1])?
                    .layers(layers[0]..layers[1])?
                    .swizzled(swizzle);
                match sampler.filter(|_| declared.usage == ImageUse::Combined) {
                    Some(sampler) => Box::new(image.with_sampler(sampler)),
                    None => Box::new(image),
                }
            }
            _ => Box::new(Null),
        })
    }

    /// Such as `rgba8unorm 640x480, sampled linear,clamp`.
    pub fn text(&self) -> String {
        match (self.view, self.sampler) {
            (Some(view), Some(sampler)) => format!("{view}, sampled {sampler}"),
            (Some(view), None) => view.to_string(),
            (None, Some(sampler)) => format!("sampler {sampler}"),
            (None, None) => "null".into(),
        }
    }
}

/// Refuses a type for an image, and an array that is to take its place and has another shape.
fn check_given_for_image(workload: &Workload, index: usize, view: &View) -> Result<()> {
    let (element, _) = elements_of(view.format);
    ensure!(
        workload.types.get(&index).is_none_or(|&given| given == element),
        InvalidArgument,
        "it is an image of {view}, which is always compared and saved as {element}"
    );
    let long_axes = |shape: &[u64]| Vec::from_iter(shape.iter().copied().filter(|&it| it != 1));
    let shape = array_shape(view);
    for value in
        workload.expected.get(&index).into_iter().chain(workload.replacements.get(&(index, 0)))
    {
        let is_flat = value.shape().len() < 2;
        let has_type = value.element() == element || is_flat && value.element() == Scalar::U8;
        ensure!(
            has_type && (is_flat || long_axes(value.shape()) == long_axes(&shape)),
            InvalidArgument,
            "it is an image of {view}, and {} does not fit that; give {}",
            value.kind(),
            Value::zeros(element, &shape)?.kind()
        );
    }
    Ok(())
}

fn fits(view: &View, declared: ImageParameter) -> bool {
    let shape = view.shape();
    shape.dimensions == declared.dimensions
        && read_as(view.format) == declared.read_as
        && (declared.is_arrayed || shape.layers == 1)
        && (declared.usage != ImageUse::Storage || shape.levels == 1)
}

fn read_as(format: ImageFormat) -> Scalar {
    match FormatInfo::of(format).read_as() {
        ReadAs::Float => Scalar::F32,
        ReadAs::Sint => Scalar::I32,
        ReadAs::Uint => Scalar::U32,
    }
}

/// The type of the numbers in which a format is stored, and how many a texel has.
pub(crate) fn elements_of(format: ImageFormat) -> (Scalar, u64) {
    let info = FormatInfo::of(format);
    let element = match (info.encoding, info.bits[0]) {
        _ if info.is_packed() => Scalar::U32,
        (Encoding::Float, 16) => Scalar::F16,
        (Encoding::Float, _) => Scalar::F32,
        (Encoding::Snorm | Encoding::Sint, 8) => Scalar::I8,
        (Encoding::Snorm | Encoding::Sint, 16) => Scalar::I16,
        (Encoding::Snorm | Encoding::Sint, _) => Scalar::I32,
        (_, 8) => Scalar::U8,
        (_, 16) => Scalar::U16,
        _ => Scalar::U32,
    };
    (element, format.bytes() / element.bytes() as u64)
}

/// The shape of a view's texels as an array: any layers, the axes from the last to the first, and
/// the channels. The texels of several levels are one list.
pub(crate) fn array_shape(view: &View) -> Vec<u64> {
    let shape = view.shape();
    let (_, channels) = elements_of(view.format);
    if shape.levels > 1 {
        let extent = view.extent_in_whole();
        return vec![(extent.end - extent.start) / view.format.bytes(), channels];
    }
    let layers = Some(&shape.layers).filter(|&&layers| layers > 1);
    layers
        .into_iter()
        .chain(shape.size().iter().rev())
        .map(|&it| it.into())
        .chain([channels])
        .collect()
}

/// The image that an array stands for. Its channels may be left out if there is only one.
fn view_of(value: &Value, declared: ImageParameter) -> Result<View> {
    let mut names = Vec::from_iter(declared.is_arrayed.then_some("LAYERS"));
    names.extend(&["DEPTH", "HEIGHT", "WIDTH"][3 - declared.dimensions as usize..]);
    let (axes, channels) = match value.shape().split_at_checked(names.len()) {
        Some((axes, [])) => (axes, 1),
        Some((axes, &[channels])) => (axes, channels),
        _ => {
            return Err(error!(
                InvalidArgument,
                "the kernel takes an image there; give it as {}xCHANNELSxTYPE",
                names.join("x")
            ));
        }
    };
    let usual = ImageFormat::ALL.iter().copied().filter(|&format| {
        read_as(format) == declared.read_as && !FormatInfo::of(format).is_packed()
    });
    let mut formats =
        declared.format.into_iter().chain(usual.filter(|_| declared.format.is_none()));
    let format = formats.find(|&format| elements_of(format) == (value.element(), channels));
    let format = format.ok_or_else(|| match declared.format.map(|it| (it, elements_of(it))) {
        Some((format, (element, channels))) => {
            error!(InvalidArgument, "the kernel's image is of {format}; give {}x{channels}x{element}", names.join("x"))
        }
        None => error!(
            InvalidArgument,
            "no image of {channels} {} channels is read as {}; give 1, 2 or 4 channels of a type that is",
            value.element(),
            declared.read_as
        ),
    })?;
    let mut size = Vec::from_iter(axes.iter().rev().map(|&axis| u32::try_from(axis).unwrap_or(0)));
    let layers = size.split_off(declared.dimensions as usize).pop().unwrap_or(1);
    let view =
        View::of(format, ImageShape::of(&size).unwrap_or(ImageShape::d1(0)).with_layers(layers));
    view.check().map(|()| view).map_err(|problem| error!(InvalidArgument, "{problem}"))
}
