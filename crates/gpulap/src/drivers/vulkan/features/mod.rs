//! Vulkan's feature structures: querying them, choosing among them and reading a caller's.
//!
//! Every feature structure is a header followed by booleans, so one type represents them all.

mod table;

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_void};
use std::mem::offset_of;
use std::{iter, ptr};

use ash::vk;
pub(super) use table::{
    ANISOTROPY, DEVICE_SCOPE, FULL_SUBGROUPS, HOST_QUERY_RESET, PREREQUISITES, TIMELINES,
};
use table::{FeatureBit, ON_REQUEST, ORIGINAL, Role, STRUCTURES};

use crate::Features;

/// More booleans than the largest structure has, which is that of Vulkan 1.0.
const MAX_BITS: usize = 64;

/// The location of one boolean in a feature structure.
#[derive(Clone, Copy)]
pub(super) struct BitLocation {
    structure: vk::StructureType,
    position: usize,
}

impl BitLocation {
    const fn at(structure: vk::StructureType, offset: usize) -> Self {
        let position = (offset - offset_of!(Link, values)) / size_of::<vk::Bool32>();
        Self { structure, position }
    }
}

type Values = [vk::Bool32; MAX_BITS];

/// A feature structure in Vulkan's layout.
#[repr(C)]
struct Link {
    kind: vk::StructureType,
    next: *mut Link,
    values: Values,
}

#[derive(Clone, Default)]
pub(super) struct FeatureBits(Vec<(vk::StructureType, Values)>);

impl FeatureBits {
    /// Queries the features that a device supports.
    ///
    /// # Safety
    ///
    /// The device belongs to `instance`, has these extensions, and can be used at `version`.
    pub unsafe fn offered(
        instance: &ash::Instance,
        device: vk::PhysicalDevice,
        version: u32,
        extensions: &Extensions,
    ) -> Self {
        if version < vk::API_VERSION_1_1 {
            // SAFETY: the caller promises valid handles.
            let features = unsafe { instance.get_physical_device_features(device) };
            // SAFETY: the info has no chain.
            return unsafe {
                Self::read(&vk::DeviceCreateInfo::default().enabled_features(&features))
            };
        }
        let known = STRUCTURES.iter().filter(|structure| {
            structure.core.is_some_and(|core| version >= core)
                || structure.extension.is_some_and(|name| extensions.has(name))
        });
        let requestable = ON_REQUEST.iter().filter(|(name, _)| extensions.has(name));
        let kinds = known.map(|structure| structure.kind).chain(requestable.map(|&(_, kind)| kind));
        let empty = Self(kinds.map(|kind| (kind, [vk::FALSE; MAX_BITS])).collect());
        let ((), filled) = empty.chained(|head| {
            // SAFETY: the chain begins with `VkPhysicalDeviceFeatures2`, and each link is a
            // structure that the device knows, with room to spare.
            unsafe { (instance.fp_v1_1().get_physical_device_features2)(device, head.cast()) }
        });
        filled
    }

    /// Reads the features that a caller has enabled.
    ///
    /// # Safety
    ///
    /// `info` is valid.
    pub unsafe fn read(info: &vk::DeviceCreateInfo<'_>) -> Self {
        let first = info.p_next.cast::<vk::BaseInStructure<'_>>();
        // SAFETY: a valid chain is a list of such headers. A structure that has the field's type
        // has the field, and so has the structure of Vulkan 1.0 when it is beside the chain.
        let is_on = |field: BitLocation| unsafe {
            let present =
                |link: *const vk::BaseInStructure<'static>| (!link.is_null()).then_some(link);
            let mut chain =
                iter::successors(present(first.cast()), |&link| present((*link).p_next));
            let values = match chain.find(|&link| (*link).s_type == field.structure) {
                Some(link) => link.byte_add(offset_of!(Link, values)).cast::<vk::Bool32>(),
                None if field.structure == ORIGINAL => info.p_enabled_features.cast(),
                None => ptr::null(),
            };
            !values.is_null() && *values.add(field.position) != vk::FALSE
        };
        let on = all().filter(|bit| is_on(bit.field) || bit.aggregate.is_some_and(is_on));
        on.map(|bit| bit.field).collect()
    }

    /// Keeps the bits that `features` need, the harmless ones, and those of the `named` extensions.
    pub fn choose(&self, features: Features, named: &Extensions) -> Self {
        let is_wanted = |bit: &&FeatureBit| {
            let (Role::Provides(needed) | Role::With(needed)) = bit.role;
            self.has(bit.field) && features.contains(needed)
        };
        let mut chosen: Self = all().filter(is_wanted).map(|bit| bit.field).collect();
        let is_named = |kind| ON_REQUEST.iter().any(|&(name, its)| its == kind && named.has(name));
        chosen.0.extend(self.0.iter().filter(|&&(kind, _)| is_named(kind)));
        chosen
    }

    pub fn has(&self, field: BitLocation) -> bool {
        self.values(field.structure).is_some_and(|values| values[field.position] != vk::FALSE)
    }

    fn values(&self, structure: vk::StructureType) -> Option<&Values> {
        self.0.iter().find(|(kind, _)| *kind == structure).map(|(_, values)| values)
    }

    /// Returns the runtime's features that these bits provide.
    pub fn features(&self) -> Features {
        let given = all().filter_map(|bit| match bit.role {
            Role::Provides(feature) if self.has(bit.field) => Some(feature),
            _ => None,
        });
        given.collect()
    }

    /// Returns the extensions that these structures need at this version of Vulkan.
    pub fn extensions(&self, version: u32) -> impl Iterator<Item = &'static CStr> {
        let used = STRUCTURES.iter().filter(|structure| self.values(structure.kind).is_some());
        used.filter(move |it| it.core.is_none_or(|core| version < core))
            .filter_map(|it| it.extension)
    }

    /// Calls `borrow` with a `pNext` chain. Returns its result, and the values afterwards.
    pub fn chained<T>(&self, borrow: impl FnOnce(*mut c_void) -> T) -> (T, Self) {
        let link = |&(kind, values)| Link { kind, next: ptr::null_mut(), values };
        let mut links: Vec<_> = self.0.iter().map(link).collect();
        let head = links.iter_mut().rfold(ptr::null_mut(), |next, link| {
            link.next = next;
            ptr::from_mut(link)
        });
        let result = borrow(head.cast());
        (result, Self(links.iter().map(|link| (link.kind, link.values)).collect()))
    }
}

impl FromIterator<BitLocation> for FeatureBits {
    fn from_iter<I: IntoIterator<Item = BitLocation>>(fields: I) -> Self {
        let mut structures: Vec<(_, Values)> = Vec::new();
        for BitLocation { structure, position } in fields {
            let known = structures.iter().position(|&(kind, _)| kind == structure);
            let at = known.unwrap_or_else(|| {
                structures.push((structure, [vk::FALSE; MAX_BITS]));
                structures.len() - 1
            });
            structures[at].1[position] = vk::TRUE;
        }
        Self(structures)
    }
}

fn all() -> impl Iterator<Item = &'static FeatureBit> {
    STRUCTURES.iter().flat_map(|structure| structure.bits)
}

#[derive(Clone, Default)]
pub(super) struct Extensions(BTreeSet<CString>);

impl Extensions {
    pub fn has(&self, name: &CStr) -> bool {
        self.0.contains(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &CStr> {
        self.0.iter().map(CString::as_c_str)
    }

    pub fn names(&self) -> Vec<String> {
        self.iter().map(|name| name.to_string_lossy().into_owned()).collect()
    }
}

impl<T: Into<CString>> FromIterator<T> for Extensions {
    fn from_iter<I: IntoIterator<Item = T>>(names: I) -> Self {
        Self(names.into_iter().map(Into::into).collect())
    }
}
