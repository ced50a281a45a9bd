//! Tells the user's own code from libraries, by the names of its file and function.

/// Whose code a frame is in. A later one says more about why work was launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// A driver, the C library or the interpreter.
    System,
    /// A standard library, or a framework that launches work for others.
    Framework,
    /// Code that `torch.compile` has written. A compiled backward pass has nothing better.
    Generated,
    /// Any other installed package, such as one that defines a model.
    Package,
    /// The user's own binary, at an address that has no name.
    OwnAddress,
    /// The user's own binary, in a function that has no line information.
    OwnFunction,
    /// An operator of PyTorch's backward pass.
    Operator,
    /// A line of the user's own source.
    OwnLine,
}

/// Nearly every stack passes through one of these packages, so their frames tell no stacks apart.
const FRAMEWORKS: [&str; 22] = [
    "_cffi_backend",
    "cffi",
    "cuda",
    "cupy",
    "cupy_backends",
    "functorch",
    "iree",
    "jax",
    "jax_plugins",
    "jaxlib",
    "ncnn",
    "numba",
    "numba_cuda",
    "nvidia",
    "onnxruntime",
    "pydawn",
    "slangpy",
    "tensorflow",
    "tinygrad",
    "torch",
    "triton",
    "wgpu",
];

/// The names of binaries that are drivers, runtimes or interpreters begin like this.
const SYSTEM_BINARIES: [&str; 25] = [
    "_ctypes",
    "ld-linux",
    "ld-musl",
    "libGLX_",
    "libVkLayer",
    "libamdhip",
    "libc++",
    "libc-2",
    "libc.so",
    "libcuda.so",
    "libcudart",
    "libcupti",
    "libffi",
    "libgcc_s",
    "libgomp",
    "libhsa-",
    "libnvidia-",
    "libpthread",
    "libpython",
    "libroctracer",
    "libstdc++",
    "libvulkan",
    "linux-vdso",
    "python3",
    "amdvlk",
];

/// The same for frameworks and vendors' math libraries, wherever they are installed.
const FRAMEWORK_BINARIES: [&str; 15] = [
    "libMIOpen",
    "libc10",
    "libcublas",
    "libcudnn",
    "libcufft",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libhipblas",
    "libnccl",
    "librccl",
    "librocblas",
    "librocfft",
    "libtorch",
    "libwgpu_native",
];

/// Functions that compilers and static runtimes put into the user's own binary begin like this.
const SYSTEM_FUNCTIONS: [&str; 8] = [
    "__cuda",
    "__device_stub__",
    "__libc_",
    "__rust_",
    "__wrapper__device_stub_",
    "cudart::",
    "libcudart_static",
    "std::",
];

/// A native file whose path begins like this was installed, and not built by the user.
const INSTALLED_PREFIXES: [&str; 10] = [
    "/bin/",
    "/lib/",
    "/lib64/",
    "/nix/store/",
    "/opt/rocm",
    "/usr/bin/",
    "/usr/include/",
    "/usr/lib",
    "/usr/local/cuda",
    "/usr/local/lib",
];

/// So was one that is below a folder with one of these names.
const INSTALLED_FOLDERS: [&str; 8] =
    [".cargo", ".conda", ".pixi", "anaconda3", "conda", "micromamba", "miniconda3", "miniforge3"];

impl Origin {
    pub(super) fn of_python(function: &str, path: &str) -> Self {
        let name = base_name(path);
        let is_typed_in = ["<stdin", "<ipython-input", "<python-input", "<console"]
            .iter()
            .any(|start| path.starts_with(start));
        // `python -c` runs the user's code, but it also starts the workers of multiprocessing.
        let is_command = path == "<string>" && function == "<module>";
        // A package's command, such as `bin/vllm`, does nothing but call the package.
        let is_entry_point = parts(path).nth_back(1) == Some("bin") && !name.contains('.');
        if path.is_empty() {
            Self::System
        } else if let Some(origin) = of_package(path) {
            origin
        } else if is_command || is_entry_point {
            Self::Package
        } else if is_from_torch_compile(path) {
            Self::Generated
        } else if path.starts_with('<') && !is_typed_in || is_in_standard_library(path) {
            Self::Framework
        } else {
            Self::OwnLine
        }
    }

    /// `function` is `None` if the address has no name, and `source` if it has no line.
    pub(super) fn of_native(binary: &str, function: Option<&str>, source: Option<&str>) -> Self {
        let name = base_name(binary);
        let begins = |text: &str, starts: &[&str]| starts.iter().any(|it| text.starts_with(it));
        let is_system_function = function.is_some_and(|function| {
            let is_api =
                source.is_none() && (is_api_call(function, "cuda") || is_api_call(function, "cu"));
            is_api || function == "_start" || begins(function, &SYSTEM_FUNCTIONS)
        });
        let of_file = |path: &str| {
            let is_installed = begins(path, &INSTALLED_PREFIXES)
                || parts(path).any(|part| INSTALLED_FOLDERS.contains(&part));
            let is_standard = path.starts_with("/rustc/")
                || path.contains("/include/c++/")
                || is_installed && path.contains("/include/")
                || is_in_standard_library(path);
            let standard = is_standard.then_some(Self::Framework);
            of_package(path).or(standard).or(is_installed.then_some(Self::Package))
        };
        if binary.is_empty() || name == "python" || begins(name, &SYSTEM_BINARIES) {
            return Self::System;
        }
        if is_system_function {
            return Self::System;
        }
        if begins(name, &FRAMEWORK_BINARIES) {
            return Self::Framework;
        }
        match (of_file(binary).or_else(|| of_file(source?)), function, source) {
            (Some(_), None, _) => Self::Framework,
            (Some(origin), ..) => origin,
            (None, None, _) => Self::OwnAddress,
            (None, _, None) => Self::OwnFunction,
            (None, ..) => Self::OwnLine,
        }
    }
}

/// Such as `cudaLaunchKernel`, for the prefix `cuda`. A name of C++ would have parameters.
fn is_api_call(function: &str, prefix: &str) -> bool {
    let rest = function.strip_prefix(prefix).unwrap_or_default();
    rest.starts_with(char::is_uppercase) && !rest.contains('(')
}

pub(super) fn parts(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split(['/', '\\'])
}

pub(super) fn base_name(path: &str) -> &str {
    parts(path).next_back().unwrap_or(path)
}

/// The Python package that a file was installed with.
pub(super) fn package(path: &str) -> Option<&str> {
    let is_site = |part: &&str| matches!(*part, "site-packages" | "dist-packages");
    parts(path).skip_while(|part| !is_site(part)).nth(1)?.split('.').next()
}

fn of_package(path: &str) -> Option<Origin> {
    Some(if FRAMEWORKS.contains(&package(path)?) { Origin::Framework } else { Origin::Package })
}

/// Whether the path leads through a folder such as `lib/python3.12`.
fn is_in_standard_library(path: &str) -> bool {
    let is_version = |rest: &str| rest.starts_with(['.', '1']);
    parts(path).zip(parts(path).skip(1)).any(|(outer, inner)| {
        matches!(outer, "lib" | "lib64") && inner.strip_prefix("python3").is_some_and(is_version)
    })
}

/// Inductor's cache can be anywhere, but its files are named `ab/cab….py`, after a hash.
pub(super) fn is_from_torch_compile(path: &str) -> bool {
    const HASH_LENGTH: usize = 51;
    let hash = base_name(path).strip_prefix('c').and_then(|name| name.strip_suffix(".py"));
    let folder = parts(path).nth_back(1);
    hash.is_some_and(|hash| hash.len() == HASH_LENGTH && hash.get(..2) == folder)
        || parts(path).any(|it| it.starts_with("torchinductor_") || it == "torch_compile_cache")
}

/// The operator of a backward pass that a function of PyTorch runs, such as `MmBackward0`.
pub(super) fn operator(function: &str) -> Option<&str> {
    let name = function.strip_prefix("torch::autograd::")?;
    let name = name.strip_prefix("generated::").unwrap_or(name);
    // Where a tensor was used twice, the engine adds up its gradients.
    if name.starts_with("InputBuffer::add(") {
        return Some("InputBuffer::add");
    }
    let (name, _) =
        name.split_once("::apply(").or_else(|| name.split_once("_apply_functional("))?;
    // The Python frames inside a `PyNode` say more than its name.
    (name != "PyNode" && !name.contains('(')).then_some(name)
}

/// Whether nvcc has generated this function, as the body of a kernel's counterpart on the host.
pub(super) fn is_launch_stub(function: &str) -> bool {
    function.starts_with("__device_stub__Z") || function.contains("__wrapper__device_stub_")
}

#[cfg(test)]
mod tests {
    use super::Origin::*;
    use super::*;

    #[test]
    fn python_files_are_told_apart() {
        let generated = format!("/scratch/ab/cab{}.py", "x".repeat(49));
        for (path, origin) in [
            ("train.py", OwnLine),
            ("/home/ann/torch/lib/python/model.py", OwnLine),
            ("/home/ann/bin/train.py", OwnLine),
            ("<stdin>", OwnLine),
            ("/tmp/ipykernel_7/123.py", OwnLine),
            ("<string>", Package),
            ("/venv/bin/vllm", Package),
            ("/venv/lib/python3.12/site-packages/torchvision/models/resnet.py", Package),
            ("/usr/lib/python3/dist-packages/torch/nn/modules/linear.py", Framework),
            ("/opt/conda/lib/python3.13t/threading.py", Framework),
            ("/usr/lib64/python311.zip/runpy.py", Framework),
            ("<frozen importlib._bootstrap>", Framework),
            ("<eval_with_key>.3", Framework),
            ("/tmp/torchinductor_ann/xy/module.py", Generated),
            (&generated, Generated),
            ("", System),
        ] {
            assert_eq!(Origin::of_python("<module>", path), origin, "{path}");
        }
    }

    #[test]
    fn native_frames_are_told_apart() {
        for (binary, function, source, origin) in [
            ("/src/app", Some("cudaHelper"), Some("/src/app.cu"), OwnLine),
            ("/src/app", Some("cutLayer()"), None, OwnFunction),
            ("/src/app", None, None, OwnAddress),
            ("/src/app", Some("cudaLaunchKernel"), None, System),
            ("/src/app", Some("_start"), None, System),
            ("/src/app", Some("launch"), Some("/usr/local/cuda/include/thrust/a.h"), Framework),
            ("/src/app", Some("ash::submit"), Some("/home/ann/.cargo/registry/a.rs"), Package),
            ("/usr/lib/libavfilter.so.9", Some("ff_vk_submit"), None, Package),
            ("/usr/lib/libavfilter.so.9", None, None, Framework),
            ("/src/libtorch/lib/libtorch_cuda.so", Some("at::mm"), None, Framework),
            ("/env/lib/libvulkan_lvp.so", Some("lvp_submit"), Some("../lvp.c"), System),
            ("/env/bin/python3.12", Some("Py_RunMain"), None, System),
        ] {
            assert_eq!(Origin::of_native(binary, function, source), origin, "{function:?}");
        }
    }

    #[test]
    fn a_backward_function_gives_its_operator() {
        for (function, name) in [
            ("generated::MmBackward0::apply(std::vector<at::Tensor>&&)", Some("MmBackward0")),
            ("generated::MmBackward0_apply_functional(int)", Some("MmBackward0")),
            ("CppNode<ops::Nms>::apply(int)", Some("CppNode<ops::Nms>")),
            ("AccumulateGrad::apply(int)", Some("AccumulateGrad")),
            ("PyNode::apply(int)", None),
            ("Engine::evaluate_function(int)", None),
        ] {
            assert_eq!(operator(&format!("torch::autograd::{function}")), name);
        }
    }
}
