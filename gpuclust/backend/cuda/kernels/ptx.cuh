// All inline PTX.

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
__device__ __forceinline__ float from_float16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
__device__ __forceinline__ float least(float a, float b) {
  asm("min.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
__device__ __forceinline__ float most(float a, float b) {
  asm("max.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ void prefetch_line(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(global)));
}

// The shared memory that the launch asked for.
__device__ __forceinline__ void* dynamic_shared() {
  extern __shared__ __align__(128) char launch_bytes[];
  return launch_bytes;
}

// Starts to copy 16 aligned bytes to shared memory. sm_75 copies at once.
__device__ __forceinline__ void copy_async(void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((unsigned)__cvta_generic_to_shared(shared)),
               "l"(__cvta_generic_to_global(global))
               : "memory");
#else
  *(uint4*)shared = *(const uint4*)global;
#endif
}
// Waits for all of this thread's copies.
__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;\ncp.async.wait_group 0;" ::: "memory");
#endif
}

// sum (16 x 8 ints) += a (16 x 32 int8) times b (32 x 8 int8), on the tensor cores. The sums are exact.
//
// Lane i has, of row i / 4 of a, eight features in `upper`; of row i / 4 + 8, the same eight in `lower`; and
// of column i / 4 of b, the same eight again. It gets columns 2 (i % 4) and 2 (i % 4) + 1 of those two rows.
__device__ __forceinline__ void multiply_add(int (&sum)[4], uint2 upper, uint2 lower, uint2 b) {
  asm volatile(
#if __CUDA_ARCH__ >= 800
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
#else
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%4}, {%8}, {%0,%1};"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2,%3}, {%5}, {%8}, {%2,%3};"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%6}, {%9}, {%0,%1};"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2,%3}, {%7}, {%9}, {%2,%3};"
#endif
      : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(b.x), "r"(b.y));
}
