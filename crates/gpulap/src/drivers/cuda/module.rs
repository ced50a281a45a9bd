//! Modules: loading code, and finding a kernel in it.

use std::ffi::CString;
use std::sync::Arc;

use cpp_demangle::{DemangleOptions, Symbol};
use gpulap_cuda::cubin::variables_of;
use gpulap_cuda::driver::Handle;
use gpulap_cuda::{ask, text};

use super::gpu::Gpu;
use crate::{Error, Result};

/// The `CUjit_option` values of the error log's buffer and its size.
const LOG_KEYS: [u32; 2] = [5, 6];
const LOG_BYTES: usize = 8192;
/// The most kernels that an error lists. A library's module may have thousands.
const MAX_LISTED: usize = 20;

pub(super) struct Module {
    pub gpu: Arc<Gpu>,
    pub raw: Handle,
    /// The symbols of the variables that the module's kernels can write.
    pub variables: Vec<String>,
}

impl Module {
    /// # Safety
    ///
    /// `image` is text, or a valid cubin or fatbin.
    pub unsafe fn load(gpu: &Arc<Gpu>, image: &[u8]) -> Result<Self> {
        // The driver wants binaries aligned, and text terminated.
        let mut aligned = vec![0_u64; image.len() / 8 + 1];
        bytemuck::cast_slice_mut(&mut aligned)[..image.len()].copy_from_slice(image);
        let mut log = vec![0_u8; LOG_BYTES];
        let mut values = [log.as_mut_ptr().expose_provenance(), LOG_BYTES - 1];
        // SAFETY: the caller vouches for the image, and the log has the size that is given.
        let loaded = gpu.create("load its code", 0, |driver, out| unsafe {
            let image = aligned.as_ptr().cast();
            let keys = LOG_KEYS.as_ptr();
            driver.cuModuleLoadDataEx(out, image, 2, keys, values.as_mut_ptr())
        });
        let with_log = |error: Error| {
            // SAFETY: the log's last byte is still zero.
            let log = unsafe { text(log.as_ptr().cast()) };
            Error::new(error.kind(), format!("{error}\n{log}").trim_end())
        };
        let variables = variables_of(&bytemuck::cast_slice(&aligned)[..image.len()]).into_iter();
        let variables = variables.filter(|it| it.is_writable).map(|it| it.name.into()).collect();
        Ok(Self { gpu: Arc::clone(gpu), raw: loaded.map_err(with_log)?, variables })
    }

    /// Finds a kernel by symbol or C++ name, or the only one if `wanted` is empty, with its symbol.
    pub fn function(&self, wanted: &str) -> Result<(Handle, String)> {
        if let Ok(function) = self.by_symbol(wanted) {
            return Ok((function, wanted.into()));
        }
        let symbol = choose(self.symbols()?, wanted)?;
        Ok((self.by_symbol(&symbol)?, symbol))
    }

    /// Returns a variable's address and size.
    pub fn global(&self, name: &str) -> Result<(u64, u64)> {
        let symbol = CString::new(name).unwrap_or_default();
        let mut bytes = 0;
        // SAFETY: the module is alive, the name is terminated, and the outputs are valid.
        let found = self.gpu.call("find a variable", |driver| unsafe {
            Ok(ask(|out| driver.cuModuleGetGlobal_v2(out, &mut bytes, self.raw, symbol.as_ptr())))
        })?;
        let missing = |cause| error!(InvalidArgument, "its code has no variable {name:?}: {cause}");
        Ok((found.map_err(missing)?, bytes as u64))
    }

    fn by_symbol(&self, symbol: &str) -> Result<Handle> {
        let name = CString::new(symbol).unwrap_or_default();
        // SAFETY: the module is alive, and the name is terminated.
        self.gpu.call(format_args!("load {symbol}"), |driver| unsafe {
            ask(|out| driver.cuModuleGetFunction(out, self.raw, name.as_ptr()))
        })
    }

    fn symbols(&self) -> Result<Vec<String>> {
        // SAFETY: the module is alive, the outputs are valid, and the names are the module's.
        self.gpu.call("list its kernels", |driver| unsafe {
            let count = ask(|out| driver.cuModuleGetFunctionCount(out, self.raw))?;
            let mut functions = vec![Handle::default(); count as usize];
            if count > 0 {
                driver.cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, self.raw)?;
            }
            let name = |function| ask(|out| driver.cuFuncGetName(out, function)).map(|it| text(it));
            functions.into_iter().map(name).collect()
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: every user of the module's kernels or variables keeps the module alive.
        self.gpu.destroy(0, |driver| unsafe { driver.cuModuleUnload(self.raw) });
    }
}

/// Demangles a symbol, and leaves out its parameters.
pub(super) fn plain_name(symbol: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    let parsed = if symbol.starts_with("_Z") { Symbol::new(symbol).ok() } else { None };
    parsed.and_then(|it| it.demangle_with_options(&options).ok()).unwrap_or_else(|| symbol.into())
}

fn choose(mut symbols: Vec<String>, wanted: &str) -> Result<String> {
    ensure!(
        !symbols.is_empty(),
        InvalidKernel,
        "its code has no kernel; a template needs an entry point such as \"scale<float>\""
    );
    symbols.sort_unstable();
    let fits = |it: &&String| wanted.is_empty() || *it == wanted || plain_name(it) == wanted;
    let found: Vec<_> = symbols.iter().filter(fits).collect();
    let (problem, names): (_, Vec<_>) = match found[..] {
        [only] => return Ok(only.clone()),
        [] => (format!("no kernel {wanted:?}"), symbols.iter().map(|it| plain_name(it)).collect()),
        _ if wanted.is_empty() => {
            ("several kernels".into(), symbols.iter().map(|it| plain_name(it)).collect())
        }
        _ => (format!("several kernels {wanted:?}"), found.into_iter().cloned().collect()),
    };
    let more = if names.len() > MAX_LISTED { ", …" } else { "" };
    let names = names[..names.len().min(MAX_LISTED)].join(", ");
    Err(error!(InvalidArgument, "its code has {problem}; use one of: {names}{more}"))
}

/// Rejects a truncated binary. The driver takes no length, and would read past the end.
pub(super) fn check_binary(image: &[u8]) -> Result<()> {
    let number = |at: usize, bytes: usize| {
        let digits = image.get(at..at + bytes)?.iter().rev();
        Some(digits.fold(0, |sum, &digit| sum << 8 | u128::from(digit)))
    };
    let table_end =
        |start, size, count| Some(number(start, 8)? + number(size, 2)? * number(count, 2)?);
    let end = match image {
        [0x7f, b'E', b'L', b'F', 2, ..] => {
            table_end(32, 54, 56).zip(table_end(40, 58, 60)).map(|(one, other)| one.max(other))
        }
        [0x50, 0xed, 0x55, 0xba, ..] => {
            number(6, 2).zip(number(8, 8)).map(|(head, body)| head + body)
        }
        _ => return Err(error!(InvalidKernel, "it is neither a cubin nor a fatbin")),
    };
    let is_whole = end.is_some_and(|end| end <= image.len() as u128);
    ensure!(is_whole, InvalidKernel, "its code is cut short, at {} bytes", image.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_found_by_its_symbol_or_its_name() {
        let symbols = ["_Z5scalePf", "_Z5scalePd", "_ZN2ns4fillIiEEvPT_", "plain"];
        let find = |wanted| {
            choose(symbols.map(String::from).into(), wanted).unwrap_or_else(|it| it.to_string())
        };
        assert_eq!([find("ns::fill<int>"), find("plain")], symbols[2..]);
        assert!(find("scale").ends_with("use one of: _Z5scalePd, _Z5scalePf"));
        assert!(
            find("").contains("several kernels;") && find("x").contains("ns::fill<int>, plain")
        );
        assert_eq!(choose(vec!["only".into()], "").unwrap(), "only");
    }

    #[test]
    fn a_truncated_binary_is_rejected() {
        let fatbin = [&[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0, 4][..], &[0; 11]].concat();
        let mut cubin = [&b"\x7fELF\x02"[..], &[0; 123]].concat();
        (cubin[40], cubin[58], cubin[60]) = (64, 64, 1);
        for image in [fatbin, cubin] {
            check_binary(&image).unwrap();
            assert!((0..image.len()).all(|length| check_binary(&image[..length]).is_err()));
        }
    }
}
