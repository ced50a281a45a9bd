//! A device's optional features.

set! {
    /// Features that only some devices have. As text, they are lower-case names with commas.
    ///
    /// ```
    /// use gpulap::Features;
    ///
    /// let wanted: Features = "f16,int8".parse()?;
    /// assert_eq!(wanted, Features::F16 | Features::INT8);
    /// assert_eq!((wanted - Features::F16).to_string(), "int8");
    /// # Ok::<(), gpulap::Error>(())
    /// ```
    #[derive(Default)]
    pub struct Features, of "a feature" {
        /// Arithmetic on 16-bit floats.
        const F16 = 1;
        /// The bfloat16 type.
        const BF16 = 1 << 1;
        /// Arithmetic on 64-bit floats.
        const F64 = 1 << 2;
        /// Arithmetic on 8-bit integers.
        const INT8 = 1 << 3;
        /// Arithmetic on 16-bit integers.
        const INT16 = 1 << 4;
        /// Arithmetic on 64-bit integers.
        const INT64 = 1 << 5;
        /// 8-bit numbers in storage buffers.
        const STORAGE_8BIT = 1 << 6;
        /// 16-bit numbers in storage buffers.
        const STORAGE_16BIT = 1 << 7;
        /// Dot products of packed integers.
        const INTEGER_DOT_PRODUCT = 1 << 8;
        /// Atomics on 64-bit integers in buffers.
        const INT64_ATOMICS = 1 << 9;
        /// The Vulkan memory model.
        const MEMORY_MODEL = 1 << 10;
        /// Buffers have addresses, which kernels can follow.
        const DEVICE_ADDRESSES = 1 << 11;
        /// A kernel can require a subgroup size.
        const SUBGROUP_SIZE_CONTROL = 1 << 12;
        /// Cooperative matrices, in the [shapes](crate::Capabilities::matrix_shapes) listed.
        const COOPERATIVE_MATRIX = 1 << 13;
        /// Kernels can read the device's clock.
        const SHADER_CLOCK = 1 << 14;
        /// Buffers can be read and written as formatted texels.
        const TEXEL_BUFFERS = 1 << 15;
        /// A buffer can be larger than the largest single allocation.
        const SPARSE_BINDING = 1 << 16;
        /// Memory can be exported and imported.
        const EXTERNAL_MEMORY = 1 << 17;
        /// Devices of a [group](crate::DeviceGroup) can wait for each other without the host.
        const EXTERNAL_SEMAPHORES = 1 << 18;
        /// Work can be timed on the device.
        const TIMESTAMPS = 1 << 19;
        /// The invocations of a dispatch can be counted.
        const INVOCATION_COUNTS = 1 << 20;
        /// The driver's compiler reports statistics such as registers and spills.
        const KERNEL_STATISTICS = 1 << 21;
        /// Compiled kernels can be kept in the [cache on disk](crate::DeviceOptions::kernel_cache).
        const KERNEL_BINARIES = 1 << 22;
        /// A binding can be an array of buffers, images or samplers.
        const BINDING_ARRAYS = 1 << 23;
        /// A dispatch can take its [grid from a buffer](crate::Grid::indirect).
        const INDIRECT_DISPATCH = 1 << 24;
        /// Kernels can take [images](crate::Image) and samplers.
        const IMAGES = 1 << 25;
        /// A binding can be left [empty](crate::Null).
        const NULL_DESCRIPTORS = 1 << 26;
    }
}
