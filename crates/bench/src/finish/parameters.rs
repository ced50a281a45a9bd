//! Gives a CUDA kernel's parameters their names and types, from Triton or from its C++ signature.

use std::fs;
use std::path::Path;

use gpulap_capture::{Manifest, TRITON_FILE, Triton};

use crate::check::signature;
use crate::triton;

/// `snapshot` is the folder that the manifest came from. The error is a warning for the user.
pub(super) fn describe(manifest: &mut Manifest, snapshot: &Path) -> Result<(), String> {
    let Some(launch) = &mut manifest.cuda else { return Ok(()) };
    let declared = signature::parameters(&manifest.kernel.name);
    if declared.len() == launch.parameters.len() {
        launch.parameters.iter_mut().zip(declared).for_each(|(it, own)| it.declared = own.text());
    }
    let Ok(json) = fs::read(snapshot.join(TRITON_FILE)) else { return Ok(()) };
    let described: Result<Triton, String> =
        serde_json::from_slice(&json).unwrap_or_else(|it| Err(it.to_string()));
    let named =
        described.and_then(|it| triton::name_parameters(&it, &mut launch.parameters).map(|()| it));
    manifest.triton = Some(named.map_err(|problem| {
        format!("it lacks its Triton source, which gpulap reads from Triton 3.3 on: {problem}")
    })?);
    Ok(())
}
