//! The HLSL compiler that comes with Windows.

use std::ffi::{CStr, CString, c_char, c_void};
use std::{ptr, slice};

use libloading::Library;
use windows::Win32::Graphics::Direct3D::Fxc::D3DCOMPILE_ENABLE_STRICTNESS;
use windows::Win32::Graphics::Direct3D::ID3DBlob;
use windows::core::HRESULT;

use crate::{Error, Result};

/// The compiler is loaded on demand, so that a program can start without it.
const LIBRARY: &str = "d3dcompiler_47.dll";

/// `D3DCompile`.
type Compile = unsafe extern "system" fn(
    source: *const u8,
    source_bytes: usize,
    source_name: *const c_char,
    macros: *const c_void,
    include: *mut c_void,
    entry_point: *const c_char,
    target: *const c_char,
    flags: u32,
    effect_flags: u32,
    code: &mut Option<ID3DBlob>,
    messages: &mut Option<ID3DBlob>,
) -> HRESULT;

pub fn compile(source: &[u8], entry_point: &str, target: &CStr) -> Result<Vec<u8>> {
    let entry_point = CString::new(entry_point)
        .map_err(|_| error!(InvalidArgument, "its entry point has a null character"))?;
    let missing = |cause| {
        Error::missing(format!("cannot load {LIBRARY}: {cause}"), "Use Windows 10 or later")
    };
    // SAFETY: it is the system's compiler, which is harmless to load.
    let library = unsafe { Library::new(LIBRARY) }.map_err(missing)?;
    // The blobs are declared after the library, which must outlive them.
    let mut code = None;
    let mut messages = None;
    // SAFETY: `Compile` is the function's type, and each pointer is valid or may be null.
    let result = unsafe {
        library.get::<Compile>(b"D3DCompile").map_err(missing)?(
            source.as_ptr(),
            source.len(),
            c"kernel".as_ptr(),
            ptr::null(),
            ptr::null_mut(),
            entry_point.as_ptr(),
            target.as_ptr(),
            D3DCOMPILE_ENABLE_STRICTNESS,
            0,
            &mut code,
            &mut messages,
        )
    };
    if let Some(code) = code.as_ref().filter(|_| result.is_ok()) {
        return Ok(bytes(code).into());
    }
    let message = messages.as_ref().map(|it| String::from_utf8_lossy(bytes(it)).into_owned());
    let message = message.unwrap_or_else(|| result.message());
    Err(error!(InvalidKernel, "cannot compile it: {}", message.trim_end_matches(['\0', '\n'])))
}

fn bytes(blob: &ID3DBlob) -> &[u8] {
    // SAFETY: a blob holds that many bytes for as long as it lives.
    unsafe { slice::from_raw_parts(blob.GetBufferPointer().cast(), blob.GetBufferSize()) }
}
