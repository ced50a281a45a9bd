//! What only the driver `cuda` has: its code formats, its launch options, and interop.

use gpulap::{Access, Device, DeviceOptions, KernelBuilder, Takes, cuda};
use gpulap_cuda::ask;
use gpulap_cuda::driver::{Handle, driver};

use super::prelude::*;

cases![
    other_code_is_refused_by_name,
    parameters_are_placed_and_checked,
    an_entry_point_is_a_symbol_a_name_or_a_template,
    ptx_and_cubins_are_loaded,
    malformed_code_is_refused,
    shared_memory_exceeds_48_kib,
    clusters_and_cooperation_are_launched_and_checked,
    a_modules_variables_are_buffers,
    memory_is_allocated_at_a_fixed_address,
    a_graph_runs_independent_dispatches_at_once,
    a_callers_context_stream_and_memory_are_wrapped,
    a_semaphore_orders_work_with_vulkan,
    a_kernels_fault_loses_the_device,
];

const WRITE: Takes = Takes::Buffer(Access::Write);

/// Returns a builder for a kernel of one invocation that takes one buffer.
fn builder_of<'a>(test: &'a Test, code: Code<'a>) -> Result<KernelBuilder<'a>> {
    test.needs_format(code.format())?;
    Ok(test.device.kernel(code).workgroup_size([1; 3]).takes(&[WRITE]))
}

fn source(text: &str) -> Code<'_> {
    // SAFETY: each case keeps its kernels inside their buffers.
    unsafe { Code::cuda(text) }
}

/// What one workgroup leaves in a word that was 0.
fn word_of(test: &Test, builder: KernelBuilder<'_>) -> Result<u32> {
    let word = test.buffer(&[0_u32])?;
    test.queue.dispatch(&builder.build()?, 1, &[&word], &()).submit()?;
    Ok(test.queue.read(&word)?[0])
}

fn other_code_is_refused_by_name(test: &Test) -> Result<()> {
    let wgsl = test.device.kernel(Code::wgsl(COUNT));
    if test.takes(KernelFormat::Cuda) {
        assert_fails(wgsl.build(), Unsupported, &["Wgsl", "Cuda, Ptx, Cubin"]);
    } else {
        assert_fails(test.device.kernel(source("")).build(), Unsupported, &["Cuda", "Wgsl"]);
        assert_fails(wgsl.cooperative(true).build(), InvalidArgument, &["for CUDA"]);
        assert_fails(cuda::handles(&test.device), InvalidArgument, &["not a CUDA device"]);
    }
    Ok(())
}

fn parameters_are_placed_and_checked(test: &Test) -> Result<()> {
    let code = source(
        "__global__ void sum(char a, double b, long long* sum, short c) { *sum = a + b + c; }",
    );
    let builder = builder_of(test, code)?;
    let [a, b, c] = [1, 8, 2].map(Takes::Bytes);
    let taking = |takes: &[Takes]| builder.clone().takes(takes).build();
    assert_fails(taking(&[WRITE]), InvalidArgument, &["4 parameters", "[1, 8, 8, 2]"]);
    assert_fails(taking(&[a, b, WRITE, a]), InvalidArgument, &["parameter 3 has 2 bytes"]);
    let queue = test.device.queue();
    let sum = test.device.buffer(8)?;
    let kernel = taking(&[a, b, WRITE, c])?;
    let constants = [&[1][..], &20_f64.to_le_bytes(), &300_u16.to_le_bytes()].concat();
    queue.dispatch(&kernel, 1, &[&sum], &constants[..]).submit()?;
    assert_eq!((kernel.name(), queue.read::<u64>(&sum)?), ("sum", vec![321]));
    assert_fails(queue.dispatch(&kernel, 1, &[&sum], &()).submit(), InvalidArgument, &["11 bytes"]);

    let bare = test.device.kernel(code);
    assert_fails(bare.clone().raw_addresses(true).build(), InvalidArgument, &["workgroup_size"]);
    assert_fails(bare.clone().workgroup_size([1; 3]).build(), InvalidArgument, &["takes"]);
    let raw = bare.workgroup_size([1; 3]).raw_addresses(true).build()?;
    assert_eq!(cuda::parameters(&raw)?, [0..1, 8..16, 16..24, 24..26]);
    let block = [4, 50_f64.to_bits(), sum.address()?, 600];
    queue.dispatch(&raw, 1, &[], &gpulap::bytemuck::bytes_of(&block)[..26]).submit()?;
    assert_eq!(queue.read::<u64>(&sum)?, [654]);
    Ok(())
}

fn an_entry_point_is_a_symbol_a_name_or_a_template(test: &Test) -> Result<()> {
    let code = source(
        "#include <cuda_fp16.h>
        extern \"C\" __global__ void plain(int* word) { *word = __half2int_rn(__float2half(ONE)); }
        namespace ns { __global__ void inner(int* word) { *word = 2; } }
        template <int N> __global__ void of(int* word) { *word = N; }",
    );
    let builder = builder_of(test, code)?.nvrtc_option("-DONE=1");
    for (entry, word) in [("plain", 1), ("ns::inner", 2), ("_ZN2ns5innerEPi", 2), ("of<3>", 3)] {
        assert_eq!(word_of(test, builder.clone().entry_point(entry))?, word, "{entry}");
    }
    assert_fails(builder.clone().build(), InvalidArgument, &["several", "ns::inner, plain"]);
    assert_fails(builder.entry_point("outer").build(), InvalidArgument, &["outer", "plain"]);
    Ok(())
}

fn ptx_and_cubins_are_loaded(test: &Test) -> Result<()> {
    const PTX: &str = ".version 7.0\n.target sm_52\n.address_size 64
        .visible .entry five(.param .u64 word) {
            .reg .b64 address;
            ld.param.u64 address, [word];
            st.u32 [address], 5;
            ret;
        }";
    // SAFETY: the kernel writes only its one word.
    assert_eq!(word_of(test, builder_of(test, unsafe { Code::ptx(PTX) })?)?, 5);
    let version = &test.device.capabilities().api_version;
    let architecture = format!("-arch={}", version.rsplit(' ').next().unwrap_or_default());
    let major = driver().map_err(anyhow::Error::msg)?.version()?.0;
    let compiler = gpulap_cuda::nvrtc::compiler(major).map_err(anyhow::Error::msg)?;
    let compiled =
        compiler.compile(b"__global__ void six(int* it) { *it = 6; }", None, &[architecture]);
    let cubin = compiled.map_err(anyhow::Error::msg)?.cubin;
    // SAFETY: the kernel writes only its one word, and obvious corruption is an error.
    let [whole, cut] = [&cubin[..], &cubin[..100]].map(|it| unsafe { Code::cubin(it) });
    assert_eq!(word_of(test, builder_of(test, whole)?.entry_point("six"))?, 6);
    assert_fails(builder_of(test, cut)?.build(), InvalidKernel, &["cut short"]);
    Ok(())
}

fn malformed_code_is_refused(test: &Test) -> Result<()> {
    let misspelt = source("\n__global__ void one(int* word) { *word = tow; }");
    assert_fails(builder_of(test, misspelt)?.build(), InvalidKernel, &["kernel.cu(2)", "tow"]);
    assert_fails(builder_of(test, source(""))?.build(), InvalidKernel, &["no kernel"]);
    // SAFETY: neither is ever run.
    let (ptx, cubin) =
        unsafe { (Code::ptx(".version 7.0\n.target sm_52\nnonsense"), Code::cubin(&[0; 23])) };
    assert_fails(builder_of(test, ptx)?.build(), InvalidKernel, &["line 3"]);
    assert_fails(builder_of(test, cubin)?.build(), InvalidKernel, &["neither"]);
    assert_eq!(word_of(test, builder(&test.device, COUNT)?)?, 1);
    Ok(())
}

fn shared_memory_exceeds_48_kib(test: &Test) -> Result<()> {
    let code = source(
        "extern __shared__ volatile int cells[];
        __global__ void last(int* word) { cells[16383] = 7; *word = cells[16383]; }",
    );
    let builder = builder_of(test, code)?;
    let over = test.device.capabilities().limits.shared_bytes + 1;
    assert_eq!(word_of(test, builder.clone().shared_bytes(64 << 10))?, 7);
    assert_fails(builder.shared_bytes(over).build(), Unsupported, &[&over.to_string()]);
    Ok(())
}

/// What a grid leaves in a word that was 0: once dispatched, and once executed as a graph.
fn both_ways(test: &Test, kernel: &gpulap::Kernel, groups: u32) -> Result<[u32; 2]> {
    let words = test.buffer(&[0_u32; 2])?;
    let mut commands = test.device.commands();
    commands.dispatch(kernel, groups, &[&words.slice(4..)?], &())?;
    test.queue.dispatch(kernel, groups, &[&words], &()).submit()?;
    test.queue.execute(&commands.finish(), &[]).submit()?;
    Ok(test.queue.read(&words)?[..].try_into()?)
}

fn clusters_and_cooperation_are_launched_and_checked(test: &Test) -> Result<()> {
    let code = source(
        "#include <cooperative_groups.h>
        __global__ void together(unsigned* word) {
            atomicAdd(word, 1);
            cooperative_groups::this_grid().sync();
            if (blockIdx.x == 0) *word *= 10;
        }",
    );
    let word = test.device.buffer(4)?;
    let together = builder_of(test, code)?.cooperative(true).build()?;
    assert_eq!(both_ways(test, &together, 8)?, [80; 2]);
    let too_large = test.queue.dispatch(&together, 1 << 20, &[&word], &()).submit();
    assert_fails(too_large, Unsupported, &["cooperative", "1048576"]);

    let code = source("__global__ void size(unsigned* word) { *word = __clusterSizeInBlocks(); }");
    let clustered = builder_of(test, code)?.cluster([4, 1, 1]).build();
    let version = &test.device.capabilities().api_version;
    let architecture: u32 = version.rsplit('_').next().unwrap_or_default().parse()?;
    test.needs_that(architecture >= 90, &"clusters")?;
    let clustered = clustered?;
    assert_eq!(both_ways(test, &clustered, 8)?, [4; 2]);
    let ragged = test.queue.dispatch(&clustered, 6, &[&word], &()).submit();
    assert_fails(ragged, InvalidArgument, &["[6, 1, 1]", "[4, 1, 1]"]);
    Ok(())
}

fn a_modules_variables_are_buffers(test: &Test) -> Result<()> {
    let code = source(
        "__constant__ int factors[2];
        __device__ int runs = 40;
        __global__ void multiply(int* word) { *word = factors[0] * factors[1]; runs++; }",
    );
    let kernel = builder_of(test, code)?.build()?;
    let global = |name| cuda::global(&test.device, &kernel, name);
    let factors = global("factors")?;
    let runs = global("runs")?;
    assert_fails(global("absent"), InvalidArgument, &["absent"]);
    test.queue.update(&factors, &[6, 7]).wait()?;
    assert_eq!(both_ways(test, &kernel, 1)?, [42; 2]);
    drop(kernel);
    test.device.trim();
    assert_eq!(test.queue.read::<u32>(&runs)?, [42]);
    Ok(())
}

fn memory_is_allocated_at_a_fixed_address(test: &Test) -> Result<()> {
    const ADDRESS: u64 = 0x6000_0060_0000;
    const BYTES: u64 = 2 << 20;
    test.needs_format(KernelFormat::Ptx)?;
    let at = |address| cuda::buffer_at(&test.device, address, BYTES);
    assert_fails(at(ADDRESS + 4096), InvalidArgument, &["2 MiB"]);
    for round in 0..2_u8 {
        let buffer = at(ADDRESS)?.context("a free address was refused")?;
        assert!(buffer.address()? == ADDRESS && at(ADDRESS)?.is_none());
        let neighbour = at(ADDRESS + BYTES)?.context("the next address was refused")?;
        test.queue.fill(&neighbour, 9_u8).submit()?;
        test.queue.fill(&buffer, round).submit()?;
        assert_same(&test.queue.read::<u8>(&buffer)?, &vec![round; BYTES as usize], "the buffer");
    }
    Ok(())
}

fn a_graph_runs_independent_dispatches_at_once(test: &Test) -> Result<()> {
    // Each dispatch waits for the other, but for no more than about a second.
    let code = source(
        "__device__ int arrived;
        __global__ void meet(int* seen) {
            atomicAdd(&arrived, 1);
            for (long long began = clock64(); *seen < 2 && clock64() - began < 1 << 30;)
                *seen = atomicAdd(&arrived, 0);
        }",
    );
    let meet = builder_of(test, code)?.build()?;
    let seen = test.buffer(&[0_u32; 2])?;
    let mut commands = test.device.commands();
    commands.dispatch(&meet, 1, &[&seen.slice(..4)?], &())?;
    commands.dispatch(&meet, 1, &[&seen.slice(4..)?], &())?;
    test.queue.execute(&commands.finish(), &[]).submit()?;
    assert_eq!(test.queue.read::<u32>(&seen)?, [2, 2]);
    Ok(())
}

fn a_callers_context_stream_and_memory_are_wrapped(test: &Test) -> Result<()> {
    test.needs_format(KernelFormat::Ptx)?;
    let handles = cuda::handles(&test.device)?;
    let driver = driver().map_err(anyhow::Error::msg)?;
    let context = handles.context;
    let stream = handles.streams[0];
    let options = DeviceOptions::default().kernel_cache(None);
    // SAFETY: the objects are the first device's, which outlives the second. The memory is freed
    // last.
    unsafe {
        assert_eq!(ask(|out| driver.cuCtxGetCurrent(out))?, Handle::default());
        driver.cuCtxPushCurrent_v2(Handle(context.addr()))?;
        let address = ask(|out| driver.cuMemAlloc_v2(out, 8))?;
        driver.cuMemsetD32Async(address, 7, 2, Handle(stream.addr()))?;
        let per_thread = Some(std::ptr::without_provenance_mut(2));
        let refused = cuda::wrap_context(context, per_thread, &options);
        assert_fails(refused, InvalidArgument, &["CU_STREAM_PER_THREAD"]);
        let device = cuda::wrap_context(context, Some(stream), &options)?;
        assert_eq!(cuda::handles(&device)?.streams, [stream]);
        assert_fails(cuda::wrap_buffer(&device, address, 7), InvalidArgument, &["7 bytes"]);
        let queue = device.queue();
        let wrapped = cuda::wrap_buffer(&device, address, 8)?;
        queue.dispatch(&build(&device, APPEND)?, 1, &[&wrapped], &2_u32).submit()?;
        queue.flush()?;
        driver.cuMemsetD32Async(address + 4, 9, 1, Handle(stream.addr()))?;
        assert_eq!(queue.read::<u32>(&wrapped)?, [72, 9]);
        assert_eq!(cuda::detach_buffer(&wrapped)?, address);
        assert_fails(queue.fill(&wrapped, 0_u8).submit(), Freed, &["detached"]);
        assert_fails(cuda::detach_buffer(&device.buffer(4)?), InvalidArgument, &["own"]);
        Ok(driver.cuMemFree_v2(address)?)
    }
}

fn a_semaphore_orders_work_with_vulkan(test: &Test) -> Result<()> {
    test.needs_format(KernelFormat::Cuda)?;
    let vulkan = Device::open("vulkan?cache=off");
    test.needs_that(vulkan.is_ok(), &"a Vulkan device beside it")?;
    let side = |device: &Device| -> Result<_> {
        Ok((device.queue(), build(device, APPEND)?, device.buffer_in(Memory::Readback, 4)?))
    };
    let sides = [side(&test.device)?, side(&vulkan?)?];
    let turn = Semaphore::new(0);
    sides[1].2.map_mut::<u32>()?[0] = 0;
    // Each device reads the other's word and appends a digit. The last step is submitted first.
    for digit in (1..=8_u32).rev() {
        let (queue, append, word) = &sides[(digit as usize + 1) % 2];
        let ours = word.clone();
        let theirs = sides[digit as usize % 2].2.clone();
        let own = queue.device().queue();
        let ready = turn.at(digit.into());
        let take = move |host: &gpulap::Host| {
            host.map_mut::<u32>(&ours)?[0] = host.map::<u32>(&theirs)?[0];
            Ok(())
        };
        let taken = own.call(take).after(&ready).submit()?;
        let appended = queue.dispatch(append, 1, &[word], &digit).after(&taken);
        appended.signal(&turn, u64::from(digit) + 1).submit()?;
    }
    turn.signal(1)?;
    turn.at(9).wait()?;
    assert_eq!(sides[1].0.read::<u32>(&sides[1].2)?, [12_345_678]);
    Ok(())
}

fn a_kernels_fault_loses_the_device(test: &Test) -> Result<()> {
    let fault = builder_of(test, source("__global__ void fault(int*) { __trap(); }"))?.build()?;
    let word = test.buffer(&[0_u32])?;
    assert_fails(test.queue.dispatch(&fault, 1, &[&word], &()).wait(), DeviceLost, &["cannot"]);
    assert_fails(test.device.queue().fill(&word, 1_u32).wait(), DeviceLost, &["cannot"]);
    Ok(())
}
