// Stands in for the Vulkan loader. It writes the driver's figures for the latest compute pipeline to the file SHADER_FIGURES, as JSON.
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

#define MOST_FIGURES 64
#define OF_DEVICE(name) ((PFN_##name)realGetDeviceProc(device, #name))

static PFN_vkGetInstanceProcAddr realGetInstanceProc;
static PFN_vkGetDeviceProcAddr realGetDeviceProc;
static PFN_vkCreateDevice realCreateDevice;

static VkResult createDevice(VkPhysicalDevice gpu, const VkDeviceCreateInfo *given, const VkAllocationCallbacks *allocator, VkDevice *out) {
  const char *extensions[given->enabledExtensionCount + 1];
  memcpy(extensions, given->ppEnabledExtensionNames, given->enabledExtensionCount * sizeof *extensions);
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR feature = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, (void *)given->pNext, VK_TRUE};
  VkDeviceCreateInfo info = *given;
  extensions[info.enabledExtensionCount++] = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
  info.ppEnabledExtensionNames = extensions;
  info.pNext = &feature;
  return realCreateDevice(gpu, &info, allocator, out);
}

static double valueOf(const VkPipelineExecutableStatisticKHR *figure) {
  switch (figure->format) {
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_BOOL32_KHR: return figure->value.b32;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_FLOAT64_KHR: return figure->value.f64;
    default: return figure->value.i64;
  }
}

static void report(VkDevice device, VkPipeline pipeline) {
  VkPipelineExecutableInfoKHR executable = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, NULL, pipeline, 0};
  VkPipelineExecutableStatisticKHR figures[MOST_FIGURES] = {0};
  uint32_t count = MOST_FIGURES;
  for (uint32_t i = 0; i < count; i++) figures[i].sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR;
  OF_DEVICE(vkGetPipelineExecutableStatisticsKHR)(device, &executable, &count, figures);
  FILE *file = fopen(getenv("SHADER_FIGURES"), "w");
  fputs("{", file);
  for (uint32_t i = 0; i < count; i++) fprintf(file, "%s\"%s\":%.10g", i > 0 ? "," : "", figures[i].name, valueOf(&figures[i]));
  fputs("}", file);
  fclose(file);
}

// Dawn creates one at a time.
static VkResult createPipeline(
    VkDevice device, VkPipelineCache cache, uint32_t count, const VkComputePipelineCreateInfo *given,
    const VkAllocationCallbacks *allocator, VkPipeline *out) {
  VkComputePipelineCreateInfo info = *given;
  info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  VkResult result = OF_DEVICE(vkCreateComputePipelines)(device, VK_NULL_HANDLE, 1, &info, allocator, out);
  if (result == VK_SUCCESS) report(device, *out);
  return result;
}

static PFN_vkVoidFunction getDeviceProc(VkDevice device, const char *name) {
  return strcmp(name, "vkCreateComputePipelines") == 0 ? (PFN_vkVoidFunction)createPipeline : realGetDeviceProc(device, name);
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
  if (realGetInstanceProc == NULL) realGetInstanceProc = dlsym(dlopen(getenv("REAL_LOADER"), RTLD_NOW), "vkGetInstanceProcAddr");
  PFN_vkVoidFunction real = realGetInstanceProc(instance, name);
  if (strcmp(name, "vkCreateDevice") == 0) {
    realCreateDevice = (PFN_vkCreateDevice)real;
    return (PFN_vkVoidFunction)createDevice;
  }
  if (strcmp(name, "vkGetDeviceProcAddr") == 0) {
    realGetDeviceProc = (PFN_vkGetDeviceProcAddr)real;
    return (PFN_vkVoidFunction)getDeviceProc;
  }
  return real;
}
