//! How to install, run and check each program.

use anyhow::Result;
use gpulap_harness::Products;
use gpulap_tools::cache::client_source;
use gpulap_tools::lavapipe::Lavapipe;
use gpulap_tools::model::Model;

use super::{Client, Environment, Kernels, iree, stacks};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Name {
    /// `vkQueueSubmit2` from a worker thread, timeline semaphores and push descriptors.
    Iree,
    /// The same with no descriptors: buffers are reached by address.
    IreeBda,
    /// An indirect dispatch, and two entry points in one module.
    Wgpu,
    /// Push and specialization constants, and pipelines built on other threads.
    Llama,
    /// Descriptor templates, and kernels that nothing names.
    Ncnn,
    /// Images and samplers, and shader objects where the driver has them.
    Ffmpeg,
    /// libplacebo's scaler in ffmpeg, on the planes of a video frame.
    Placebo,
    /// ONNX Runtime on WebGPU. Dawn gives all its kernels one name.
    Onnx,
    /// Another program on Dawn, of an older version.
    Tinygrad,
    /// Call stacks and pauses: a C program, slangpy, and wgpu on each version of CPython.
    Stacks,
}

const FFMPEG_ARGUMENTS: &str = "-v error -nostdin -init_hw_device vulkan=vk:0 -filter_hw_device vk \
    -f lavfi -i testsrc2=s=320x240:r=5:d=1";

impl Name {
    /// Dawn and libplacebo need features that Debian 12's lavapipe lacks.
    pub(super) fn needs_current_lavapipe(self) -> bool {
        matches!(self, Self::Onnx | Self::Tinygrad | Self::Placebo)
    }

    pub(super) fn check(self, environment: &Environment, products: &Products) -> Result<()> {
        let script = |file, packages: &[&str]| -> Result<_> {
            let mut python =
                environment.command(environment.cache.python(packages)?.join("python"));
            python.arg(client_source(file));
            Ok(python)
        };
        let (command, kernels) = match self {
            Self::Stacks => return stacks::check(environment),
            Self::Iree => return iree::prepare(environment, &[])?.check(products),
            Self::IreeBda => {
                return iree::prepare(environment, &["--iree-vulkan-dispatch-abi=bda"])?
                    .check(products);
            }
            Self::Wgpu => {
                let names = Kernels::Including(&["scramble", "add_one"]);
                (script("wgpu_client.py", &["wgpu==0.33.0"])?, names)
            }
            Self::Llama => {
                let mut llama =
                    environment.command(environment.cache.llama()?.join("llama-logits"));
                // llama.cpp skips a software device unless it is named.
                llama.arg(Model::TINY.file(environment.cache)?).env("GGML_VK_VISIBLE_DEVICES", "0");
                (llama, Kernels::Including(&["mul_mat_vec_q4_0", "rms_norm", "rope"]))
            }
            Self::Ncnn => (script("ncnn_client.py", &["ncnn", "numpy"])?, Kernels::Distinct(5)),
            Self::Onnx => {
                // The model's two matrix products have the same code.
                let packages = ["onnx", "onnxruntime-webgpu"];
                (script("onnx_client.py", &packages)?, Kernels::Distinct(3))
            }
            Self::Tinygrad => {
                let mut python =
                    script("tinygrad_client.py", &["tinygrad", "dawn-python", "numpy"])?;
                python.env("DEV", "WEBGPU");
                (python, Kernels::Distinct(4))
            }
            Self::Ffmpeg => {
                let mut ffmpeg = environment.command(environment.cache.ffmpeg()?);
                // The blur needs `runtimeDescriptorArray`, which ffmpeg does not check. Without it,
                // lavapipe 22.3 gives blank frames and reads past a heap block, even in a plain
                // run.
                let (blur, names): (_, &[_]) = match environment.driver {
                    Lavapipe::System => ("", &["flip", "scale"]),
                    Lavapipe::Current => ("gblur_vulkan,", &["gblur", "flip", "scale"]),
                };
                let filters = format!(
                    "format=rgba,hwupload,{blur}hflip_vulkan,scale_vulkan=160:120,\
                     hwdownload,format=rgba"
                );
                ffmpeg.args(FFMPEG_ARGUMENTS.split(' ')).args(["-vf", &filters, "-f", "md5", "-"]);
                (ffmpeg, Kernels::Including(names))
            }
            Self::Placebo => {
                let mut ffmpeg = environment.command(environment.cache.ffmpeg()?);
                let filters = "format=yuv420p,hwupload,libplacebo=w=640:h=480:upscaler=ewa_lanczos,\
                               hwdownload,format=yuv420p";
                ffmpeg.args(FFMPEG_ARGUMENTS.split(' ')).args(["-vf", filters, "-f", "md5", "-"]);
                (ffmpeg, Kernels::Distinct(2))
            }
        };
        Client { command, result_file: None, kernels }.check(products)
    }
}
