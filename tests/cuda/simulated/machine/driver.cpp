// As much of libcuda.so.1 as gpuclust and CuPy call: devices, errors, modules and launches.
#include <unistd.h>

#include "card.h"

Settings settings;
Counts counts;
thread_local int current_device;

namespace {
constexpr u32 UNASKED_SHARED = 48 << 10;  // A block that needs more must ask for it.
thread_local std::string last_fault;
using Module = std::vector<Kernel>;
}  // namespace

Status serve(const std::function<Status()>& call, Status failure) {
  static std::mutex turn;
  const std::lock_guard lock(turn);
  try {
    return call();
  } catch (Fault& fault) {
    last_fault = fault.message;
    return failure;
  }
}

extern "C" {
// Unplugged, it answers as the stub does that stands for a missing driver.
int cuInit(unsigned) {
  static pid_t owner;
  if (!settings.plugged_in) return STUB_LIBRARY;
  ++counts.starts;
  if (!owner) owner = getpid();
  return owner == getpid() ? SUCCESS : NOT_INITIALIZED;
}

// NVRTC asks for the driver's unpublished calls, and does without them.
int cuGetExportTable(void** table, void*) {
  *table = nullptr;
  return NOT_SUPPORTED;
}

int cuDriverGetVersion(int* version) {
  *version = 13'000;
  return SUCCESS;
}

int cuDeviceGetCount(int* count) {
  *count = std::size(DEVICES);
  return SUCCESS;
}

int cuDeviceGetName(char* name, int size, int) {
  snprintf(name, size, "Simulated card");
  return SUCCESS;
}

int cuDeviceGetAttribute(int* value, int attribute, int number) {
  const Device& device = DEVICES[number];
  switch (attribute) {                  // The numbers are those of CUdevice_attribute.
    case 1: *value = 1024; break;       // Threads in a block.
    case 5: *value = INT32_MAX; break;  // Blocks in a grid.
    case 8: *value = UNASKED_SHARED; break;
    case 10: *value = LANES; break;
    case 16: *value = settings.multiprocessors; break;
    case 39: *value = 1024; break;  // Threads on a multiprocessor.
    case 41: *value = true; break;  // Unified addressing.
    case 75: *value = device.major; break;
    case 76: *value = device.minor; break;
    case 81: *value = device.shared_memory; break;
    case 97: *value = device.block_shared_memory; break;
    default: *value = 0;
  }
  return SUCCESS;
}

int cuGetErrorName(int, const char** name) {
  *name = "SIMULATED_CARD_ERROR";
  return SUCCESS;
}

int cuGetErrorString(int status, const char** text) {
  switch (status) {
    case OUT_OF_MEMORY: *text = "out of memory"; break;
    case NOT_FOUND: *text = "named symbol not found"; break;
    case NOT_SUPPORTED: *text = "the simulated card lacks this call"; break;
    default: *text = last_fault.c_str();
  }
  return SUCCESS;
}

// A device's context is its number plus one.
int cuCtxGetCurrent(intptr_t* context) {
  *context = current_device + 1;
  return SUCCESS;
}
int cuCtxSetCurrent(intptr_t) { return SUCCESS; }
int cuCtxGetDevice(int* device) {
  *device = current_device;
  return SUCCESS;
}
int cuStreamGetCtx(Stream*, intptr_t* context) { return cuCtxGetCurrent(context); }

int cuModuleLoadData(Module** module, const char* ptx) {
  const char* listing = settings.assemble(ptx);  // It takes Python's lock, so ours must not be held.
  return serve(
      [&] {
        ++counts.modules;
        *module = new Module(read_listing(listing));
        for (Kernel& kernel : **module) {
          if (kernel.shared_size > UNASKED_SHARED) throw Fault{kernel.name + " has too much shared memory"};
          kernel.max_dynamic_shared = UNASKED_SHARED - kernel.shared_size;
        }
        return SUCCESS;
      },
      INVALID_PTX);
}

int cuModuleUnload(Module*) { return SUCCESS; }  // A stream may still hold a launch of its kernels.

int cuModuleGetFunction(Kernel** found, Module* module, const char* name) {
  for (Kernel& kernel : *module)
    if (kernel.name == name) {
      *found = &kernel;
      return SUCCESS;
    }
  return NOT_FOUND;
}

enum FunctionAttribute { MAX_THREADS = 0, SHARED_SIZE = 1, MAX_DYNAMIC_SHARED = 8 };

int cuFuncGetAttribute(int* value, int attribute, Kernel* kernel) {
  *value = 0;
  if (attribute == MAX_THREADS) *value = kernel->max_threads;
  if (attribute == SHARED_SIZE) *value = kernel->shared_size;
  if (attribute == MAX_DYNAMIC_SHARED) *value = kernel->max_dynamic_shared;
  return SUCCESS;
}

int cuFuncSetAttribute(Kernel* kernel, int attribute, int value) {
  return serve(
      [&] {
        if (attribute != MAX_DYNAMIC_SHARED) return SUCCESS;
        if (value + int(kernel->shared_size) > DEVICES[current_device].block_shared_memory)
          throw Fault{kernel->name + " asks for more shared memory than the device has"};
        kernel->max_dynamic_shared = value;
        return SUCCESS;
      },
      INVALID_VALUE);
}

int cuLaunchKernel(Kernel* kernel, u32 grid_x, u32 grid_y, u32 grid_z, u32 block_x, u32 block_y, u32 block_z,
                   u32 shared, Stream* stream, u8** arguments, void**) {
  return serve([&] {
    const u64 threads = u64(block_x) * block_y * block_z;
    if (!grid_x || !grid_y || !grid_z || grid_x > INT32_MAX || grid_y > UINT16_MAX || grid_z > UINT16_MAX ||
        !threads || threads > kernel->max_threads)
      throw Fault{kernel->name + " is launched with a grid or a block of an impossible size"};
    if (shared > kernel->max_dynamic_shared)
      throw Fault{kernel->name + " gets more shared memory than it asked for"};
    Launch launch{kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared, {}};
    for (const Variable& variable : kernel->variables)
      if (variable.space == Space::PARAMETER) {
        const u8* value = *arguments++;
        launch.arguments.emplace_back(value, value + variable.size);
      }
    ++counts.launches;
    submit(stream, [launch = std::move(launch)] { run_grid(launch, settings.backwards); });
    return SUCCESS;
  });
}
}
