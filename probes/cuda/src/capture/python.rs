//! Asks the program's own Python what only it knows: how Triton compiled a kernel.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::slice;

use gpulap_probe_common::exported::function;

use crate::Probe;

const SCRIPT: &str = concat!(include_str!("describe_triton.py"), "\nanswer = describe()\0");

/// The functions from which Triton and `torch.compile` load a module.
const LOADERS: [&str; 2] = ["_init_handles", "load_kernel"];

/// `Py_file_input`.
const MODULE: c_int = 257;

type Object = *mut c_void;

/// Describes, as JSON, the Triton kernel whose module this thread has just loaded, if it is one.
///
/// Taking Python's lock could deadlock under a library that holds a lock of its own. Those loaders
/// hold none, and are about to return to Python anyway.
pub fn triton_kernel(probe: &Probe) -> Option<String> {
    let caller = probe.calls.stacks.python_caller()?;
    LOADERS.contains(&caller.rsplit('.').next()?).then(run_script)?
}

fn run_script() -> Option<String> {
    // SAFETY: these are their types in Python's stable ABI, which is used as it documents. The
    // thread has Python frames, so the interpreter is running.
    unsafe {
        let lock: unsafe extern "C" fn() -> c_int = function(c"PyGILState_Ensure")?;
        let unlock: unsafe extern "C" fn(c_int) = function(c"PyGILState_Release")?;
        let compile: unsafe extern "C" fn(*const u8, *const c_char, c_int) -> Object =
            function(c"Py_CompileString")?;
        let evaluate: unsafe extern "C" fn(Object, Object, Object) -> Object =
            function(c"PyEval_EvalCode")?;
        let new_dict: unsafe extern "C" fn() -> Object = function(c"PyDict_New")?;
        let get: unsafe extern "C" fn(Object, *const c_char) -> Object =
            function(c"PyDict_GetItemString")?;
        let as_text: unsafe extern "C" fn(Object, *mut isize) -> *const c_char =
            function(c"PyUnicode_AsUTF8AndSize")?;
        let clear_error: unsafe extern "C" fn() = function(c"PyErr_Clear")?;
        let release: unsafe extern "C" fn(Object) = function(c"Py_DecRef")?;
        let checked = |object: Object| (!object.is_null()).then_some(object);

        let state = lock();
        let code = checked(compile(SCRIPT.as_ptr(), c"<gpulap>".as_ptr(), MODULE));
        let names = code.and_then(|_| checked(new_dict()));
        let result =
            code.zip(names).and_then(|(code, names)| checked(evaluate(code, names, names)));
        let answer = result.and(names).and_then(|names| checked(get(names, c"answer".as_ptr())));
        let text = answer.map(|answer| as_text(answer, &mut 0)).filter(|text| !text.is_null());
        let text = text.map(|text| CStr::from_ptr(text).to_string_lossy().into_owned());
        clear_error();
        [result, names, code].into_iter().flatten().for_each(|object| release(object));
        unlock(state);
        text.filter(|text| !text.is_empty())
    }
}

/// The path by which the program's Python was started. Unlike the process's file, it names a
/// virtual environment.
pub fn interpreter() -> Option<String> {
    // SAFETY: that is its type. It takes no lock, and returns null or a lasting wide string.
    let characters = unsafe {
        let path =
            function::<unsafe extern "C" fn() -> *const libc::wchar_t>(c"Py_GetProgramFullPath")?();
        (!path.is_null()).then(|| slice::from_raw_parts(path.cast::<u32>(), libc::wcslen(path)))?
    };
    let path: String = characters.iter().copied().map(char::from_u32).collect::<Option<_>>()?;
    (!path.is_empty()).then_some(path)
}
