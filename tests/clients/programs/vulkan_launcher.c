// Runs an empty kernel through Vulkan. `WORK` is its SPIR-V, which the build provides.

#include <vulkan/vulkan.h>

#include "../../harness/c/launcher.h"
#include "../../harness/c/scenario.h"
#include "work.h"

#define INFO(Type, NAME, ...) (&(Vk##Type){.sType = VK_STRUCTURE_TYPE_##NAME, __VA_ARGS__})

static VkDevice device;
static VkQueue queue;
static VkPipeline pipeline;
static VkCommandBuffer commands;

static void create_device(void) {
    VkInstance instance;
    CHECK(vkCreateInstance(INFO(InstanceCreateInfo, INSTANCE_CREATE_INFO), NULL, &instance));
    uint32_t count = 1;
    VkPhysicalDevice gpu;
    EXPECT(vkEnumeratePhysicalDevices(instance, &count, &gpu) >= VK_SUCCESS && count == 1);
    const VkDeviceQueueCreateInfo *queues = INFO(DeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO,
                                                 .queueCount = 1, .pQueuePriorities = &(float){1});
    CHECK(vkCreateDevice(gpu,
                         INFO(DeviceCreateInfo, DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                              .pQueueCreateInfos = queues),
                         NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);
}

static void create_pipeline(void) {
    VkComputePipelineCreateInfo *info =
        INFO(ComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO);
    info->stage = *INFO(PipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO,
                        .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "work");
    CHECK(vkCreateShaderModule(device,
                               INFO(ShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO,
                                    .codeSize = sizeof WORK, .pCode = WORK),
                               NULL, &info->stage.module));
    CHECK(vkCreatePipelineLayout(
        device, INFO(PipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO), NULL, &info->layout));
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, info, NULL, &pipeline));
}

void open_device(void) {
    create_device();
    create_pipeline();
    VkCommandPool pool;
    CHECK(vkCreateCommandPool(device,
                              INFO(CommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO,
                                   .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT),
                              NULL, &pool));
    CHECK(vkAllocateCommandBuffers(device,
                                   INFO(CommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandPool = pool, .commandBufferCount = 1),
                                   &commands));
}

void launch_and_wait(void) {
    CHECK(
        vkBeginCommandBuffer(commands, INFO(CommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO,
                                            .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdDispatch(commands, 1, 1, 1);
    CHECK(vkEndCommandBuffer(commands));
    CHECK(vkQueueSubmit(
        queue, 1,
        INFO(SubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands),
        VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(queue));
}
