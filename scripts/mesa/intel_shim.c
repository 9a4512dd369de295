// A pretend Iris Xe for Mesa's Intel driver, for which Debian has no shim. It answers queries, hands out memory and runs nothing.
#define _GNU_SOURCE
#include <errno.h>
#include <i915_drm.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xf86drm.h>

#define DEVICE_ID 0x46a6
#define PAGE 4096ull
#define REQUEST(name) _IOC_NR(DRM_IOCTL_##name)

// The device's node is a sparse file in memory, and each buffer a range of it, which the driver can then map.
static ino_t inode;
static __u64 offsets[1 << 20], nextOffset = PAGE;
static unsigned lastHandle;

static drmDevicePtr theDevice(void) {
  static char path[64], *nodes[DRM_NODE_MAX];
  static drmPciBusInfo bus;
  static drmPciDeviceInfo pci = {.vendor_id = 0x8086, .device_id = DEVICE_ID, .revision_id = 8};
  static drmDevice device = {nodes, 1 << DRM_NODE_RENDER, DRM_BUS_PCI, {.pci = &bus}, {.pci = &pci}};
  if (inode == 0) {
    struct stat status;
    int file = memfd_create("i915", 0);
    if (ftruncate(file, 1ull << 40) != 0 || fstat(file, &status) != 0) abort();
    inode = status.st_ino;
    sprintf(path, "/proc/self/fd/%d", file);
    for (int i = 0; i < DRM_NODE_MAX; i++) nodes[i] = path;
  }
  return &device;
}

int drmGetDevices2(uint32_t flags, drmDevicePtr devices[], int most) {
  if (devices != NULL) devices[0] = theDevice();
  return 1;
}

int drmGetDevice2(int file, uint32_t flags, drmDevicePtr *device) {
  *device = theDevice();
  return 0;
}

void drmFreeDevices(drmDevicePtr devices[], int count) {}
void drmFreeDevice(drmDevicePtr *device) {}

// Returns the size of the answer, which it writes to zeroed memory.
static int describe(__u64 query, void *data) {
  switch (query) {
    case DRM_I915_QUERY_TOPOLOGY_INFO:
    case DRM_I915_QUERY_GEOMETRY_SUBSLICES: {
      // Masks follow: of one slice, its six subslices, and the sixteen execution units of each.
      struct drm_i915_query_topology_info *topology = data;
      *topology = (struct drm_i915_query_topology_info){
          .max_slices = 1, .max_subslices = 6, .max_eus_per_subslice = 16,
          .subslice_offset = 1, .subslice_stride = 1, .eu_offset = 2, .eu_stride = 2};
      topology->data[0] = 0x01;
      topology->data[1] = 0x3f;
      memset(topology->data + 2, 0xff, 12);
      return sizeof *topology + 14;
    }
    case DRM_I915_QUERY_ENGINE_INFO: {
      struct drm_i915_query_engine_info *info = data;
      info->num_engines = 1;
      return sizeof *info + sizeof info->engines[0];
    }
    case DRM_I915_QUERY_MEMORY_REGIONS: {
      struct drm_i915_query_memory_regions *memory = data;
      memory->num_regions = 1;
      memory->regions[0].probed_size = memory->regions[0].unallocated_size = 16ull << 30;
      return sizeof *memory + sizeof memory->regions[0];
    }
    default: return -EINVAL;
  }
}

static void answer(struct drm_i915_query *query) {
  struct drm_i915_query_item *items = (void *)query->items_ptr;
  for (unsigned i = 0; i < query->num_items; i++) {
    __u64 data[64] = {0};
    int size = describe(items[i].query_id, data);
    if (items[i].length > 0 && size > 0) memcpy((void *)items[i].data_ptr, data, size);
    items[i].length = size;
  }
}

static int parameterOf(int name) {
  switch (name) {
    case I915_PARAM_CHIPSET_ID: return DEVICE_ID;
    case I915_PARAM_MMAP_GTT_VERSION: return 4;
    case I915_PARAM_CS_TIMESTAMP_FREQUENCY: return 19200000;
    default: return 1;
  }
}

int ioctl(int file, unsigned long request, ...) {
  va_list arguments;
  va_start(arguments, request);
  union {
    __u32 id;
    struct drm_version version;
    struct drm_get_cap capability;
    struct drm_i915_getparam parameter;
    struct drm_i915_query query;
    struct drm_i915_gem_create buffer;
    struct drm_i915_gem_userptr userBuffer;
    struct drm_i915_gem_mmap_offset mapping;
    struct drm_i915_gem_context_param context;
    struct drm_i915_gem_get_aperture aperture;
  } *as = va_arg(arguments, void *);
  va_end(arguments);
  struct stat status;
  if (inode == 0 || fstat(file, &status) != 0 || status.st_ino != inode) return syscall(SYS_ioctl, file, request, as);
  switch (_IOC_NR(request)) {
    case REQUEST(VERSION):
      if (as->version.name != NULL) {
        memcpy(as->version.name, "i915", 4);
        *as->version.date = *as->version.desc = 'x';
      }
      as->version.name_len = 4;
      as->version.date_len = as->version.desc_len = 1;
      break;
    case REQUEST(GET_CAP): as->capability.value = 1; break;
    case REQUEST(I915_GETPARAM): *as->parameter.value = parameterOf(as->parameter.param); break;
    case REQUEST(I915_QUERY): answer(&as->query); break;
    case REQUEST(I915_GEM_CREATE):
    case REQUEST(I915_GEM_CREATE_EXT):
      as->buffer.handle = __sync_add_and_fetch(&lastHandle, 1);
      offsets[as->buffer.handle] = __sync_fetch_and_add(&nextOffset, (as->buffer.size + PAGE - 1) / PAGE * PAGE);
      break;
    case REQUEST(I915_GEM_USERPTR): as->userBuffer.handle = __sync_add_and_fetch(&lastHandle, 1); break;
    case REQUEST(I915_GEM_MMAP_OFFSET): as->mapping.offset = offsets[as->mapping.handle]; break;
    case REQUEST(I915_GEM_CONTEXT_GETPARAM): as->context.value = as->context.param == I915_CONTEXT_PARAM_GTT_SIZE ? 1ull << 48 : 0; break;
    case REQUEST(I915_GEM_GET_APERTURE): as->aperture.aper_size = 4ull << 30; break;
    case REQUEST(SYNCOBJ_CREATE):
    case REQUEST(I915_GEM_CONTEXT_CREATE): as->id = 1; break;
  }
  return 0;
}
