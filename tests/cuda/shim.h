// What a kernel sees of CUDA when g++ builds it. machine.cpp runs the threads.
#pragma once
#define PTX_WRAPPERS
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

struct Index {
  unsigned x;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(8) float2 {
  float x, y;
};
extern Index threadIdx, blockIdx, gridDim;

const char* run_grid(void (*body)(void**), void** arguments, unsigned blocks, unsigned shared,
                     bool backwards);

void __syncthreads();
void __syncwarp();
unsigned __ballot_sync(unsigned, bool vote);
void shuffle(void* value, int bytes, int source);
template <class T>
T __shfl_sync(unsigned, T value, int source) {
  return shuffle(&value, sizeof value, source), value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int step) {
  return __shfl_sync(mask, value, threadIdx.x ^ step);
}

// One thread runs at a time.
template <class T>
T atomicAdd(T* place, T value) {
  static_assert(T(0.5) == 0, "a float atomic makes the result depend on the order of the threads");
  return *place += value, *place - value;
}
template <class T>
T atomicMax(T* place, T value) {
  T old = *place;
  return *place = value > old ? value : old, old;
}
template <class T>
T atomicMin(T* place, T value) {
  T old = *place;
  return *place = value < old ? value : old, old;
}
template <class T>
T atomicOr(T* place, T value) {
  T old = *place;
  return *place |= value, old;
}

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline float __fdividef(float a, float b) { return a * (1 / b); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
template <class T>
T __ldg(const T* place) {
  return *place;
}

extern "C" {
double sqrt(double), fabs(double), floor(double);
float sqrtf(float), fabsf(float), fmaf(float, float, float);
}

// The wrappers of ptx.cuh.
inline double widen(float value) { return value; }
inline float narrow(double value) { return value; }
inline float least(float a, float b) { return b < a || a != a ? b : a; }
inline float most(float a, float b) { return b > a || a != a ? b : a; }
unsigned short to_half(float value);
float from_half(unsigned short half);
inline void prefetch_line(const void* global) { *(const volatile char*)global; }
void* dynamic_shared();
void start_copy(uint4* shared, uint4 value);
inline void copy_async(void* shared, const void* global, bool real) {
  *(uint4*)shared = {},
  start_copy((uint4*)shared, real ? *(const uint4*)global : uint4{});  // Here the sanitizers see both ends.
}
void commit_copies();
void finish_copies(int pending);
template <int PENDING>
void await_copies() {
  finish_copies(PENDING);
}
void load_matrices(unsigned (&words)[4], const void* row);
void multiply_add(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1);

// Calls a kernel as the driver does, through pointers to its arguments, and tells its true signature.
template <auto kernel>
struct Entry;
template <class... Parameters, void (*kernel)(Parameters...)>
struct Entry<kernel> {
  template <unsigned long... I>
  static void call(void** arguments) {
    kernel(*(Parameters*)arguments[I]...);
  }
  static constexpr auto body = call<__integer_pack(sizeof...(Parameters))...>;
};
template <class... Parameters>
const char* signature(void (*)(Parameters...)) {
  return __PRETTY_FUNCTION__;
}
