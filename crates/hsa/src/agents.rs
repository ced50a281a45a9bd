//! The machine's agents, and which memory pools belong to each.

use std::ffi::CStr;

use crate::runtime::{Handle, Runtime, ask, list};

const NAME: u32 = 0;
const DEVICE: u32 = 17;
const PRODUCT_NAME: u32 = 0xA009;
const UUID: u32 = 0xA011;
const DEVICE_GPU: u32 = 1;

/// A GPU or a CPU.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agent {
    /// Its `hsa_agent_t`.
    pub handle: u64,
    /// Its position among the runtime's agents.
    pub index: usize,
    /// Whether it is a GPU.
    pub is_gpu: bool,
    /// Its product's name, or else its architecture's.
    pub name: String,
    /// Such as `gfx942`.
    pub architecture: String,
    /// Such as `GPU-4b2c1a0e9d8f7a65`; `None` if the hardware has no identity.
    pub uuid: Option<String>,
}

pub(crate) struct Agents {
    pub(crate) all: Vec<Agent>,
    /// Each pool with its agent's position.
    pools: Vec<(Handle, usize)>,
}

impl Agents {
    pub(crate) fn of(runtime: &Runtime) -> Self {
        // SAFETY: `list` passes a visitor with its own data.
        let handles = list(|visit, data| unsafe { (runtime.iterate_agents)(visit, data) });
        let pools_of = |(index, &agent)| {
            // SAFETY: as above, and the agent is the runtime's.
            let pools = list(|visit, data| unsafe { (runtime.iterate_pools)(agent, visit, data) });
            pools.into_iter().map(move |pool| (pool, index))
        };
        let agents = handles.iter().enumerate();
        Self {
            pools: agents.clone().flat_map(pools_of).collect(),
            all: agents.map(|(index, &handle)| Agent::of(runtime, index, handle)).collect(),
        }
    }

    pub(crate) fn get(&self, handle: Handle) -> Option<&Agent> {
        self.all.iter().find(|agent| agent.handle == handle)
    }

    /// A pool's position among all pools, and its agent.
    pub(crate) fn pool(&self, pool: Handle) -> Option<(usize, &Agent)> {
        let position = self.pools.iter().position(|&(handle, _)| handle == pool)?;
        Some((position, &self.all[self.pools[position].1]))
    }
}

impl Agent {
    fn of(runtime: &Runtime, index: usize, handle: Handle) -> Self {
        // SAFETY: each caller gives room for its attribute: no text is longer than 64 bytes.
        let query =
            |attribute| move |out| unsafe { (runtime.agent_get_info)(handle, attribute, out) };
        let text = |attribute| {
            let bytes = ask([0_u8; 65], query(attribute))?;
            let text = CStr::from_bytes_until_nul(&bytes).ok()?.to_string_lossy();
            Some(text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let architecture = text(NAME).unwrap_or_default();
        Self {
            handle,
            index,
            is_gpu: ask(0_u32, query(DEVICE)) == Some(DEVICE_GPU),
            name: text(PRODUCT_NAME).unwrap_or_else(|| architecture.clone()),
            architecture,
            uuid: text(UUID).filter(|uuid| !uuid.ends_with("-XX")),
        }
    }
}
