// All inline PTX. The tests' emulator defines PTX_WRAPPERS and brings its own form of each wrapper.
#ifndef PTX_WRAPPERS
#define PTX_WRAPPERS

// CuPy compiles with -ftz=true, under which casts, fminf and fmaxf flush subnormal floats. These do not.
__device__ __forceinline__ double widen(float value) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
  return wide;
}
__device__ __forceinline__ float narrow(double value) {
  float rounded;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(rounded) : "d"(value));
  return rounded;
}
__device__ __forceinline__ float least(float a, float b) {
  asm("min.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
__device__ __forceinline__ float most(float a, float b) {
  asm("max.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ unsigned short to_half(float value) {
  unsigned short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}
__device__ __forceinline__ float from_half(unsigned short half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

__device__ __forceinline__ void prefetch_line(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(global)));
}

// The shared memory that the launch asked for.
__device__ __forceinline__ void* dynamic_shared() {
  extern __shared__ __align__(128) char launch_bytes[];
  return launch_bytes;
}

// Starts to copy 16 aligned bytes, or zeros unless `real`, to shared memory. sm_75 copies at once.
__device__ __forceinline__ void copy_async(void* shared, const void* global, bool real) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"((unsigned)__cvta_generic_to_shared(shared)),
      "l"(__cvta_generic_to_global(global)), "r"(real ? 16 : 0)
      : "memory");
#else
  *(uint4*)shared = real ? *(const uint4*)global : uint4{0, 0, 0, 0};
#endif
}
__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}
// Waits for all of this thread's committed groups of copies but the latest PENDING.
template <int PENDING>
__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

// Four 8x8 matrices of halves. Lane i points at row i % 8 of matrix i / 8, and receives from each matrix
// the pair 2 * (i % 4), 2 * (i % 4) + 1 of row i / 4.
__device__ __forceinline__ void load_matrices(unsigned (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"((unsigned)__cvta_generic_to_shared(row))
               : "memory");
}

// sum (16x8 floats) += a (16x16 halves) times b (16x8 halves), on the tensor cores.
__device__ __forceinline__ void multiply_add(float (&sum)[4], const unsigned (&a)[4], unsigned b0,
                                             unsigned b1) {
  asm volatile(
#if __CUDA_ARCH__ >= 800
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
#else
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};"
#endif
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
#endif
