//! A process's place in a parallel job, from the variables that launchers set.

use std::ffi::OsString;

/// Slurm numbers its own steps (batch script, interactive shell) from here up.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// One process's place among those that a launcher started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    /// Its number, from 0.
    pub number: u32,
    /// How many ranks the job has, if the launcher says.
    pub of: Option<u32>,
}

impl Rank {
    /// The rank that the innermost launcher assigned, if any did.
    ///
    /// Launchers nest, and each passes on the variables of those around it: `srun` starts one
    /// `torchrun` or one MPI daemon on each host, which then starts the ranks. So they are asked
    /// from the inside out.
    pub fn from_variables(variable: impl Fn(&'static str) -> Option<OsString>) -> Option<Self> {
        let number = |name| variable(name)?.to_str()?.parse::<u32>().ok();
        let rank = |rank, size| Some(Self { number: number(rank)?, of: number(size) });
        // `RANK` alone could mean anything.
        let torch = number("LOCAL_RANK").and(rank("RANK", "WORLD_SIZE"));
        let open_mpi = rank("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
        let pmi = rank("PMI_RANK", "PMI_SIZE");
        // A batch script has task number 0 too, but only what `srun` starts is in a step.
        let step = number("SLURM_STEP_ID").filter(|&step| step < FIRST_SPECIAL_STEP);
        let slurm = step.and(rank("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"));
        let pmix = number("PMIX_RANK").map(|number| Self { number, of: None });
        // PMIx has no variable for the job's size, so use Slurm's if the two ranks agree.
        let pmix = pmix.filter(|pmix| slurm.is_none_or(|slurm| slurm.number != pmix.number));
        torch.or(open_mpi).or(pmi).or(pmix).or(slurm)
    }
}

#[cfg(test)]
mod tests {
    use super::Rank;

    fn rank(environment: &str) -> Option<(u32, Option<u32>)> {
        let rank = Rank::from_variables(|name| {
            let mut pairs = environment.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.into())
        });
        rank.map(|rank| (rank.number, rank.of))
    }

    #[test]
    fn the_innermost_launcher_wins() {
        let in_srun = |more: &str| {
            rank(&format!("SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 {more}"))
        };
        assert_eq!(in_srun(""), Some((1, Some(2))));
        assert_eq!(in_srun("PMIX_RANK=1"), Some((1, Some(2))));
        assert_eq!(in_srun("PMIX_RANK=7"), Some((7, None)));
        assert_eq!(in_srun("PMIX_RANK=1 RANK=9 LOCAL_RANK=1 WORLD_SIZE=16"), Some((9, Some(16))));
        assert_eq!(in_srun("PMI_RANK=1 OMPI_COMM_WORLD_RANK=5"), Some((5, None)));
        assert_eq!(in_srun("PMIX_RANK=1 PMI_RANK=6 PMI_SIZE=8"), Some((6, Some(8))));
    }

    #[test]
    fn a_batch_script_and_a_stray_variable_have_no_rank() {
        assert_eq!(rank("SLURM_PROCID=0"), None);
        assert_eq!(rank("SLURM_PROCID=0 SLURM_STEP_ID=4294967290"), None);
        assert_eq!(rank("RANK=16"), None);
        assert_eq!(rank("RANK=-1 LOCAL_RANK=-1 PMI_RANK=first"), None);
    }
}
