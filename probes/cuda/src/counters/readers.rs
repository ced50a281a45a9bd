//! Which metrics are read around which launch.
//!
//! Before 13.4 CUPTI cannot empty the L2 cache between a kernel's passes, so data that fits it
//! seems never to come from DRAM. But a single pass finds the cache as we leave it. So every second
//! launch reads only the metrics of DRAM, in one pass, after an eviction.

use gpulap_cuda::cupti::counters::{Cache, Chip, Reader};
use gpulap_cuda::driver::Handle;
use gpulap_cuda::{Result, ask};
use gpulap_trace::record::Statistic;

use super::readings::Reading;
use crate::Probe;

/// The activity record of a measured launch has no times, so this is read as well.
pub const DURATION: &str = "gpu__time_duration.sum";

/// The prefix of the DRAM metrics. The DRAM bytes fit into one pass; the cache's hit rate does not.
const DRAM: &str = "dram__";

pub struct Readers {
    all: Reader<'static>,
    /// Some of the same metrics in one pass, if `all` reads them from a warm cache.
    cold: Option<Reader<'static>>,
}

impl Readers {
    /// `None` if the chip has none of the metrics. The context is current.
    pub fn open(probe: &'static Probe, context: Handle) -> Result<Option<Self>> {
        let wanted = Vec::from_iter(probe.session.options.metrics.iter().map(|it| &**it));
        let all = open_reader(probe, context, &wanted)?;
        let found = all.as_ref().map_or(&[][..], Reader::metrics);
        let (known, unknown): (Vec<&str>, Vec<&str>) =
            wanted.iter().partition(|&metric| found.iter().any(|it| it == metric));
        for metric in unknown {
            probe.session.sink.warn(format!(
                "This GPU has no counter {metric:?}; `gpulap devices --counters` lists those that it has."
            ));
        }
        let Some(all) = all.filter(|_| !known.is_empty()) else { return Ok(None) };
        let of_dram = Vec::from_iter(known.into_iter().filter(|metric| metric.starts_with(DRAM)));
        let needs_cold = all.cache() == Cache::Warm && !of_dram.is_empty();
        let cold = if needs_cold { open_reader(probe, context, &of_dram)? } else { None };
        Ok(Some(Self { all, cold: cold.filter(|reader| reader.cache() == Cache::AsFound) }))
    }

    /// The reader for a launch, given how many launches of its kernel were measured `earlier`. The
    /// first launch reads everything.
    pub fn for_launch(&mut self, earlier: u32) -> &mut Reader<'static> {
        self.cold.as_mut().filter(|_| earlier % 2 == 1).unwrap_or(&mut self.all)
    }

    /// Call it just after that launch.
    pub fn stop(&mut self, earlier: u32) -> Result<Reading> {
        let cold_metrics =
            self.cold.as_ref().map(|cold| cold.metrics().to_vec()).unwrap_or_default();
        let reader = self.for_launch(earlier);
        let numbers = reader.stop()?;
        let is_warm = reader.cache() == Cache::Warm;
        let named = reader.metrics().iter().zip(numbers);
        let statistics = named.map(|(name, value)| Statistic { name: name.clone(), value });
        let (provisional, values) = statistics
            .partition(|it| is_warm && it.name != DURATION && cold_metrics.contains(&it.name));
        Ok(Reading { values, provisional })
    }
}

fn open_reader(
    probe: &'static Probe,
    context: Handle,
    metrics: &[&str],
) -> Result<Option<Reader<'static>>> {
    // SAFETY: the context is current.
    let ordinal = ask(|out| unsafe { probe.driver.cuCtxGetDevice(out) })?;
    let chip = Chip::of(&probe.cupti, ordinal as usize, Some(context))?;
    let others = metrics.iter().copied().filter(|&metric| metric != DURATION);
    Reader::new(chip, &Vec::from_iter(others.chain([DURATION])))
}
