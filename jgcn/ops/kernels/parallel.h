// Loops on XLA's own thread pool, and what else the kernels share.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <thread>

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include "xla/ffi/api/ffi.h"

#define JGCN_INLINE inline __attribute__((always_inline))

// JGCN_SIMD is defined where the fused kernels are built. Every 64-bit Arm has NEON.
#if defined(__x86_64__)
#define JGCN_SIMD __attribute__((target("avx2,fma,bmi,popcnt")))
#define JGCN_AVX512 __attribute__((target("avx512f,avx2,fma,bmi,popcnt")))
#elif defined(__AARCH64EL__) && defined(__ARM_NEON)
#define JGCN_SIMD
#endif

namespace jgcn {

namespace ffi = xla::ffi;

// How many programs are training at once. They share the pool's threads evenly.
inline std::atomic<int> programs_running{0};

// Whether code that is marked JGCN_SIMD may run.
inline bool HasSimd() {
#if defined(__x86_64__)
  static const bool has = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                          __builtin_cpu_supports("bmi") && !std::getenv("JGCN_KERNEL_BASELINE");
  return has;
#elif defined(JGCN_SIMD)
  return !std::getenv("JGCN_KERNEL_BASELINE");
#else
  return false;
#endif
}

// Only the dense products use it. They add in the same order with it, and so give the same bits.
inline bool HasAvx512() {
#if defined(__x86_64__)
  static const bool has = __builtin_cpu_supports("avx512f") && !std::getenv("JGCN_KERNEL_AVX2");
  return has;
#else
  return false;
#endif
}

// The rows that a result is needed on: those within `limit` hops of a scored node. Without
// `hops`, all of them.
struct Reach {
  const int32_t* hops = nullptr;
  int32_t limit = 0;

  bool Has(int64_t row) const { return !hops || hops[row] <= limit; }
};

// Calls body(0) to body(count - 1), on at most `threads` threads. The caller takes tasks too, so
// this ends even when the whole pool is busy; a helper that starts late finds nothing, and leaves.
template <typename Body>
void ParallelFor(ffi::ThreadPool& pool, int64_t threads, int64_t count, const Body& body) {
  struct Progress {
    std::atomic<int64_t> taken{0}, done{0};
  };
  auto progress = std::make_shared<Progress>();
  auto work = [progress, count, &body] {
    for (int64_t i; (i = progress->taken++) < count; ++progress->done) body(i);
  };
  threads = std::min({threads, count, pool.num_threads() / std::max(programs_running.load(), 1)});
  for (int64_t i = 1; i < threads; ++i) pool.Schedule(decltype(work)(work));
  work();
  while (progress->done < count) std::this_thread::yield();
}

// Memory that starts on a cache line, so that no vector load straddles two.
template <typename T>
struct LineAllocator {
  using value_type = T;
  T* allocate(size_t n) { return static_cast<T*>(operator new(n * sizeof(T), std::align_val_t{64})); }
  void deallocate(T* p, size_t) { operator delete(p, std::align_val_t{64}); }
  bool operator==(const LineAllocator&) const { return true; }
  bool operator!=(const LineAllocator&) const { return false; }
};

// Asks for huge pages under a large result before it is written. Rows of it are later read in
// random order, and with small pages each of those reads would miss the TLB.
inline void PreferHugePages(void* data, size_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr uintptr_t kHuge = 2 << 20;
  const uintptr_t begin = (uintptr_t(data) + kHuge - 1) / kHuge * kHuge;
  const uintptr_t end = (uintptr_t(data) + bytes) / kHuge * kHuge;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace jgcn
