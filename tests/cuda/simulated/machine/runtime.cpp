// The runtime's devices and memory. The card's memory is the host's, of which kernels may touch only arrays.
#include <sys/mman.h>

#include <map>

#include "card.h"

namespace {
struct Range {
  u64 size;
  int device;
};
using Ranges = std::map<u64, Range>;  // By their first address.

// Never destroyed, since CuPy frees memory while the process ends.
Ranges& allocations = *new Ranges;
Ranges& pinned = *new Ranges;
Ranges& arrays = *new Ranges;  // What CuPy's pool has cut from the allocations.

const Ranges::value_type* find(const Ranges& ranges, const void* pointer) {
  auto after = ranges.upper_bound(u64(pointer));
  if (after == ranges.begin()) return nullptr;
  const auto& range = *--after;
  return u64(pointer) - range.first < range.second.size ? &range : nullptr;
}

void forget_arrays(u64 begin, u64 size) {
  if (const auto* first = find(arrays, (void*)begin)) arrays.erase(u64(first->first));
  arrays.erase(arrays.lower_bound(begin), arrays.lower_bound(begin + size));
}

Status allocate(Ranges& ranges, void** pointer, u64 size) {
  *pointer = size ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : nullptr;
  if (*pointer == MAP_FAILED) return OUT_OF_MEMORY;
  if (size) ranges[u64(*pointer)] = {size, current_device};
  return SUCCESS;
}

// Returns the bytes that are freed. As on a card, it first waits for all work.
u64 release(Ranges& ranges, void* pointer) {
  if (!pointer) return 0;
  finish_all();
  const u64 size = ranges.at(u64(pointer)).size;
  ranges.erase(u64(pointer));
  forget_arrays(u64(pointer), size);
  munmap(pointer, size);
  return size;
}

void require_array(const void* pointer, u64 size) {
  if (size && find(allocations, pointer) && !find_array(u64(pointer)).holds(u64(pointer), size))
    throw Fault{"a copy or a fill goes out of bounds"};
}

// Only a copy between the card's memory and pinned memory can be put off.
void copy(u8* target, const u8* source, u64 size, Stream* stream) {
  const bool to_card = find(allocations, target), from_card = find(allocations, source);
  ++counts.copies;
  if (to_card && !from_card) counts.bytes_to_card += size;
  if (from_card && !to_card) counts.bytes_to_host += size;
  const auto work = [=] {
    require_array(target, size);
    require_array(source, size);
    memmove(target, source, size);
  };
  if ((to_card || find(pinned, target)) && (from_card || find(pinned, source))) return submit(stream, work);
  finish(stream);
  work();
}
}  // namespace

Span find_array(u64 address) {
  const auto* array = find(arrays, (void*)address);
  return array ? Span{array->first, array->second.size, (u8*)array->first} : Span();
}

extern "C" {
// For hooks.py: the pool has given `size` bytes at the start of `reserved` to a new array.
int declare_array(u8* pointer, u64 size, u64 reserved, Stream* stream) {
  return serve([&] {
    submit(stream, [=] {
      forget_arrays(u64(pointer), reserved);
      arrays[u64(pointer)] = {size, current_device};
      memset(pointer, GARBAGE, size);
    });
    return SUCCESS;
  });
}

int unsupported_call() { return NOT_SUPPORTED; }

int cudaGetLastError() { return SUCCESS; }
const char* cudaGetErrorName(int status) {
  const char* name;
  cuGetErrorName(status, &name);
  return name;
}
const char* cudaGetErrorString(int status) {
  const char* text;
  cuGetErrorString(status, &text);
  return text;
}

int cudaDriverGetVersion(int* version) { return cuDriverGetVersion(version); }
int cudaGetDeviceCount(int* count) { return cuDeviceGetCount(count); }
int cudaDeviceGetAttribute(int* value, int attribute, int device) {
  return cuDeviceGetAttribute(value, attribute, device);
}
int cudaGetDevice(int* device) {
  *device = current_device;
  return SUCCESS;
}
int cudaSetDevice(int device) {
  current_device = device;
  return SUCCESS;
}

// CUDA 13's cudaDeviceProp. CuPy's own routines read only the size of a warp.
struct Properties {
  char name[256], before[52];
  int warp_size;
  char after[696];
};
int cudaGetDeviceProperties(Properties* properties, int device) {
  *properties = {.warp_size = LANES};
  return cuDeviceGetName(properties->name, sizeof properties->name, device);
}

int cudaDeviceCanAccessPeer(int* can, int, int) {
  *can = false;
  return SUCCESS;
}

int cudaMemGetInfo(u64* free, u64* total) {
  *total = settings.capacity;
  *free = settings.capacity - std::min(settings.capacity, counts.allocated_bytes);
  return SUCCESS;
}

int cudaMalloc(void** pointer, u64 size) {
  return serve([&] {
    if (counts.allocated_bytes + size > settings.capacity || allocate(allocations, pointer, size))
      return OUT_OF_MEMORY;
    counts.allocated_bytes += size;
    return SUCCESS;
  });
}
int cudaFree(void* pointer) {
  return serve([&] {
    counts.allocated_bytes -= release(allocations, pointer);
    return SUCCESS;
  });
}
int cudaHostAlloc(void** pointer, u64 size, unsigned) {
  return serve([&] {
    counts.pinned_bytes += size;
    return allocate(pinned, pointer, size);
  });
}
int cudaFreeHost(void* pointer) {
  return serve([&] {
    release(pinned, pointer);
    return SUCCESS;
  });
}

struct PointerAttributes {
  enum { UNREGISTERED, HOST, DEVICE } type;
  int device;
  const void *on_device, *on_host;
};
int cudaPointerGetAttributes(PointerAttributes* attributes, const void* pointer) {
  return serve([&] {
    *attributes = {PointerAttributes::UNREGISTERED, -2, nullptr, pointer};
    if (find(pinned, pointer)) *attributes = {PointerAttributes::HOST, current_device, pointer, pointer};
    if (const auto* range = find(allocations, pointer))
      *attributes = {PointerAttributes::DEVICE, range->second.device, pointer, nullptr};
    return SUCCESS;
  });
}

int cudaMemcpyAsync(u8* target, const u8* source, u64 size, int, Stream* stream) {
  return serve([&] {
    copy(target, source, size, stream);
    return SUCCESS;
  });
}
int cudaMemcpy(u8* target, const u8* source, u64 size, int) {
  return serve([&] {
    counts.waits += !find(allocations, target);
    copy(target, source, size, nullptr);
    return SUCCESS;
  });
}
int cudaMemcpyPeerAsync(u8* target, int, const u8* source, int, u64 size, Stream* stream) {
  return cudaMemcpyAsync(target, source, size, 0, stream);
}
int cudaMemcpyPeer(u8* target, int, const u8* source, int, u64 size) {
  return cudaMemcpy(target, source, size, 0);
}

int cudaMemsetAsync(u8* target, int value, u64 size, Stream* stream) {
  return serve([&] {
    ++counts.fills;
    submit(stream, [=] {
      require_array(target, size);
      memset(target, value, size);
    });
    return SUCCESS;
  });
}
int cudaMemset(u8* target, int value, u64 size) { return cudaMemsetAsync(target, value, size, nullptr); }
}
