// The state behind the driver's and the runtime's calls.
#pragma once
#include <functional>
#include <mutex>

#include "warp.h"

// The driver and the runtime give these errors the same numbers.
enum Status {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NOT_INITIALIZED = 3,
  STUB_LIBRARY = 34,
  INVALID_PTX = 218,
  NOT_FOUND = 500,
  NOT_READY = 600,
  LAUNCH_FAILED = 719,
  NOT_SUPPORTED = 801,
};

// card.py mirrors these two, field for field.
struct Settings {
  u64 plugged_in, backwards, capacity, multiprocessors;
  const char* (*assemble)(const char* ptx);
};
struct Counts {
  u64 starts, modules, launches, fills, copies, waits, bytes_to_card, bytes_to_host, pinned_bytes,
      allocated_bytes;
};
extern "C" Settings settings;
extern "C" Counts counts;

struct Device {
  int major, minor, shared_memory, block_shared_memory;
};
// Device 0 has the limits of Hopper, and device 1 those of Turing, the oldest generation that we support.
constexpr Device DEVICES[] = {{9, 0, 228 << 10, 227 << 10}, {7, 5, 64 << 10, 64 << 10}};
extern thread_local int current_device;

// Runs one call of the interface, alone. A fault becomes `failure`, whose text is then the fault's message.
Status serve(const std::function<Status()>& call, Status failure = LAUNCH_FAILED);

// The default stream works at once. Any other puts its work off until something waits for it.
struct Stream;
void submit(Stream*, std::function<void()> work);
void finish(Stream*);
void finish_all();

extern "C" {
int cuInit(unsigned);
int cuDeviceGetAttribute(int*, int, int);
int cuDeviceGetCount(int*);
int cuDeviceGetName(char*, int, int);
int cuDriverGetVersion(int*);
int cuGetErrorName(int, const char**);
int cuGetErrorString(int, const char**);
}
