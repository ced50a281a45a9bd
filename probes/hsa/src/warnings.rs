//! Says what the recording lacks, and why.

use gpulap_hsa::{Missed, TRUST_VARIABLE};

/// Each warning with its topic, under which a later one replaces it.
pub fn of(missed: &Missed) -> Vec<(&'static str, String)> {
    let Missed { vendor_packets, plain_queues, unknown_queues, .. } = *missed;
    let mut warnings = Vec::new();
    if vendor_packets > 0 {
        let text = format!(
            "{vendor_packets} vendor packets were passed on, but not understood. Any dispatches \
             among them are missing here."
        );
        warnings.push(("hsa vendor packets", text));
    }
    if plain_queues > 0 {
        warnings.push(("hsa plain queues", of_plain_queues(missed)));
    }
    if unknown_queues > 0 {
        let text = format!(
            "The HSA runtime seems to create queues in a way that gpulap does not know, and the \
             dispatches of at least {unknown_queues} are missing here. A newer gpulap may see them."
        );
        warnings.push(("hsa unknown queues", text));
    }
    warnings
}

fn of_plain_queues(missed: &Missed) -> String {
    let Missed { plain_queues, plain_packets, shared_queues, overflowing_queues, .. } = *missed;
    let mut text = format!(
        "{plain_queues} of the program's HSA queues could not be intercepted. Any dispatches among \
         their {plain_packets} packets are missing here."
    );
    if shared_queues > 0 {
        text += &format!(
            " Of those queues, {shared_queues} may have other users, as one for cooperative \
             launches does."
        );
    }
    if overflowing_queues > 0 {
        text += &format!(
            " Of those queues, {overflowing_queues} could have crashed the program: the runtime may \
             be that of ROCm 7.2.1, a later 7.2 or a preview of that time, whose interception \
             overflows a buffer. Use another ROCm, or set {TRUST_VARIABLE}=1 if yours is 7.2.0 or \
             patched."
        );
    }
    text
}
