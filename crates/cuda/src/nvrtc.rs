//! The compiler of CUDA C++, as `nvrtc.h` declares it.

use std::ffi::{CStr, CString, c_char};
use std::path::{self, Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use libloading::Library;

use crate::driver::Handle;
use crate::search::ToolkitLibrary;
use crate::{Result, ask, text};

/// The environment variable that names NVRTC's file or folder.
pub const VARIABLE: &str = "GPULAP_NVRTC";
/// What to do if there is none.
pub const REMEDY: &str = "Install the CUDA toolkit or the wheel nvidia-cuda-nvrtc (for CUDA 12, \
                          nvidia-cuda-nvrtc-cu12), name NVRTC's file or folder in GPULAP_NVRTC, or \
                          give the kernel as PTX or a cubin.";
const LIBRARY: ToolkitLibrary = ToolkitLibrary { name: "nvrtc", wheel: "cuda_nvrtc" };

functions! {
    /// NVRTC's functions.
    Nvrtc {
        nvrtcVersion(major: *mut u32, minor: *mut u32);
        nvrtcCreateProgram(
            program: *mut Handle, source: *const c_char, name: *const c_char, header_count: u32,
            headers: *const *const c_char, header_names: *const *const c_char
        );
        nvrtcDestroyProgram(program: *mut Handle);
        nvrtcAddNameExpression(program: Handle, name: *const c_char);
        nvrtcCompileProgram(program: Handle, count: u32, options: *const *const c_char);
        nvrtcGetLoweredName(program: Handle, name: *const c_char, symbol: *mut *const c_char);
        nvrtcGetProgramLogSize(program: Handle, bytes: *mut usize);
        nvrtcGetProgramLog(program: Handle, log: *mut u8);
        nvrtcGetCUBINSize(program: Handle, bytes: *mut usize);
        nvrtcGetCUBIN(program: Handle, cubin: *mut u8);
        nvrtcGetPTXSize(program: Handle, bytes: *mut usize);
        nvrtcGetPTX(program: Handle, ptx: *mut u8);
    }
}

/// NVRTC, and the headers that came with it.
pub struct Compiler {
    nvrtc: Nvrtc,
    _builtins: Option<Library>,
    includes: Vec<PathBuf>,
}

/// What NVRTC has made.
pub struct Compiled {
    /// The machine code.
    pub cubin: Vec<u8>,
    /// The PTX that the machine code was assembled from.
    pub ptx: String,
    /// The symbol of the name that was given.
    pub symbol: Option<String>,
}

/// The compiler that suits a driver of this major version, or why there is none.
pub fn compiler(driver_major: u32) -> Result<&'static Compiler, &'static str> {
    static COMPILER: OnceLock<Result<Compiler, String>> = OnceLock::new();
    let find = || {
        let given = env::var_os(VARIABLE).filter(|it| !it.is_empty()).map(PathBuf::from);
        let mut first_error = None;
        for file in LIBRARY.candidates(given.as_deref(), &[], driver_major) {
            match Compiler::open(&file) {
                Ok(compiler) => return Ok(compiler),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or_else(|| format!("none suits CUDA {driver_major}")))
    };
    COMPILER.get_or_init(find).as_ref().map_err(|it| &**it)
}

impl Nvrtc {
    /// `nvrtcGetErrorString` does not return a code, so it does not fit in the table.
    fn describe(&self, _: u32) -> Option<String> {
        None
    }
}

impl Compiler {
    fn open(file: &Path) -> Result<Self, String> {
        // SAFETY: the file has NVRTC's name, or is the user's choice.
        let nvrtc = unsafe { Nvrtc::load(file.as_os_str()) }?;
        let (mut major, mut minor) = (0, 0);
        // SAFETY: it is given room for its answers.
        let version = unsafe { nvrtc.nvrtcVersion(&mut major, &mut minor) };
        version.map_err(|error| format!("{} is not NVRTC ({error})", file.display()))?;
        // The name that it was opened by may be bare, relative or a link.
        let maps = fs::read("/proc/self/maps").unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        let mapped = nvrtc.nvrtcVersion.and_then(|function| file_at(&maps, function as usize));
        let file = mapped.map_or_else(|| path::absolute(file).unwrap_or_default(), PathBuf::from);
        // NVRTC asks for this by its bare name, and a wheel's folder is on no search path.
        let builtins = file.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"));
        // SAFETY: it came with NVRTC.
        let _builtins = unsafe { Library::new(builtins) }.ok();
        let roots = file.ancestors().skip(2).take(2);
        let includes = roots.flat_map(|root| ["include", "include/cccl"].map(|it| root.join(it)));
        let is_cudas = |it: &PathBuf| it.join("cuda_fp16.h").is_file() || it.join("cuda").is_dir();
        Ok(Self { nvrtc, _builtins, includes: includes.filter(is_cudas).collect() })
    }

    /// Compiles `source`. `name` is a kernel's C++ name, which may instantiate a template.
    ///
    /// The error is the compiler's log.
    pub fn compile(
        &self,
        source: &[u8],
        name: Option<&str>,
        options: &[String],
    ) -> Result<Compiled, String> {
        let terminated = |bytes: &[u8]| CString::new(bytes).map_err(|_| "it holds a zero byte");
        let includes = self.includes.iter().map(|folder| format!("-I{}", folder.display()));
        let options = options.iter().cloned().chain(includes);
        let options = options.map(|it| terminated(it.as_bytes())).collect::<Result<Vec<_>, _>>()?;
        let name = name.map(|name| terminated(name.as_bytes())).transpose()?;
        let source = terminated(source)?;
        let none = std::ptr::null();
        // SAFETY: the texts are terminated.
        let program = ask(|out| unsafe {
            self.nvrtc.nvrtcCreateProgram(
                out,
                source.as_ptr(),
                c"kernel.cu".as_ptr(),
                0,
                none,
                none,
            )
        });
        let program = Program(&self.nvrtc, program.map_err(|error| error.to_string())?);
        program.compile(name.as_deref(), &options).map_err(|error| {
            program.log().ok().filter(|log| !log.is_empty()).unwrap_or_else(|| error.to_string())
        })
    }
}

/// The file that holds an address, by Linux's list of a process's mappings.
fn file_at(maps: &str, address: usize) -> Option<&str> {
    maps.lines().find_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        (start?..end?).contains(&address).then_some(&line[line.find('/')?..])
    })
}

struct Program<'a>(&'a Nvrtc, Handle);

impl Program<'_> {
    fn compile(&self, name: Option<&CStr>, options: &[CString]) -> Result<Compiled> {
        let &Self(nvrtc, program) = self;
        let name = name.map(CStr::as_ptr);
        let options = Vec::from_iter(options.iter().map(|it| it.as_ptr()));
        // SAFETY: the program is alive, the texts are terminated, and each answer has room.
        unsafe {
            name.map_or(Ok(()), |name| nvrtc.nvrtcAddNameExpression(program, name))?;
            nvrtc.nvrtcCompileProgram(program, options.len() as u32, options.as_ptr())?;
            let mut cubin = vec![0; ask(|out| nvrtc.nvrtcGetCUBINSize(program, out))?];
            nvrtc.nvrtcGetCUBIN(program, cubin.as_mut_ptr())?;
            let mut ptx = vec![0; ask(|out| nvrtc.nvrtcGetPTXSize(program, out))?];
            nvrtc.nvrtcGetPTX(program, ptx.as_mut_ptr())?;
            let ptx = String::from_utf8_lossy(&ptx).trim_end_matches('\0').into();
            let symbol = name.map(|name| ask(|out| nvrtc.nvrtcGetLoweredName(program, name, out)));
            Ok(Compiled { cubin, ptx, symbol: symbol.transpose()?.map(|it| text(it)) })
        }
    }

    fn log(&self) -> Result<String> {
        let &Self(nvrtc, program) = self;
        // SAFETY: the program is alive, and the log has the room that it asks for.
        let log = unsafe {
            let mut log = vec![0; ask(|out| nvrtc.nvrtcGetProgramLogSize(program, out))?];
            nvrtc.nvrtcGetProgramLog(program, log.as_mut_ptr()).map(|()| log)
        }?;
        Ok(String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).into())
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing else has it.
        let _ = unsafe { self.0.nvrtcDestroyProgram(&mut self.1) };
    }
}

#[cfg(test)]
mod tests {
    use super::file_at;

    #[test]
    fn a_function_leads_to_its_librarys_file() {
        let maps = "1000-2000 r--p 00000000 fe:00 12   /usr/lib/libc.so.6
2000-3000 r-xp 00001000 fe:00 34   /opt/my cuda/lib/libnvrtc.so.13.0.88
3000-4000 rw-p 00000000 00:00 0";
        assert_eq!(file_at(maps, 0x2000), Some("/opt/my cuda/lib/libnvrtc.so.13.0.88"));
        assert_eq!(file_at(maps, 0x3000), None);
    }
}
