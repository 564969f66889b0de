// y = dropout((x + A x + ... + A^steps x) / (steps + 1)), for CSR matrices A and x.
//
// x may have thousands of columns. They are taken a strip at a time, which stays in the cache
// through all the steps of Horner's rule.
#pragma once

#include "csr.h"
#include "dense.h"

namespace jgcn::power_mean {

constexpr int64_t kColumns = 64;
constexpr uint32_t kLanes = 8, kVectors = kColumns / kLanes;
typedef float Vector __attribute__((vector_size(32), aligned(4), may_alias));
typedef uint32_t Words __attribute__((vector_size(32)));
using Matrix = csr::Product<float>;

// h += the columns of x from `first` on, given x's transpose.
inline void AddStrip(const Matrix& transposed, int64_t first, float* h) {
  for (int64_t c = first; c < std::min(first + kColumns, transposed.num_rows); ++c)
    for (int64_t e = transposed.Start(c), end = transposed.Start(c + 1); e < end; ++e)
      if (const uint32_t node = transposed.columns[e]; node < transposed.num_columns)
        h[node * kColumns + c - first] += transposed.values[e];
}

JGCN_AVX2 inline void Strip(Matrix a, const Matrix& transposed, int64_t first, int steps,
                            dense::Dropout dropout, float scale, float* y) {
  const int64_t size = a.num_rows * kColumns, width = transposed.num_rows;
  thread_local dense::Floats memory;
  memory.resize(2 * size);
  float *h = memory.data(), *next = h + size;
  std::fill_n(h, size, 0.f);
  AddStrip(transposed, first, h);
  for (int step = 0; step < steps; ++step) {
    a.x = h, a.width = kColumns;
    for (int64_t row = 0; row < a.num_rows; ++row)
      csr::SumTile<float, 32, kVectors, true>(a, a.Start(row), a.Start(row + 1), 0, nullptr,
                                               next + row * kColumns);
    std::swap(h, next);
    AddStrip(transposed, first, h);
  }
  for (int64_t row = 0; row < a.num_rows; ++row, h += kColumns) {
    Words counters = dropout.OfRow(row) + (uint32_t(first) + Words{0, 1, 2, 3, 4, 5, 6, 7}) * dense::kGolden;
    for (int64_t j = 0; j < kVectors; ++j, counters += kLanes * dense::kGolden) {
      Words bits = counters;
      JGCN_MIX(bits);
      Vector& v = reinterpret_cast<Vector*>(h)[j];
      v = (bits >> 8) < dropout.dropped ? Vector{} : v * scale;
    }
    std::copy_n(h, std::min(kColumns, width - first), y + row * width + first);
  }
}

inline void Run(ffi::ThreadPool& pool, const Matrix& a, const Matrix& transposed, int steps,
                dense::Dropout dropout, float keep_scale, float* y) {
  const int64_t strips = (transposed.num_rows + kColumns - 1) / kColumns;
  PreferHugePages(y, a.num_rows * transposed.num_rows * sizeof(float));
  ParallelFor(pool, strips, strips, [&](int64_t strip) {
    Strip(a, transposed, strip * kColumns, steps, dropout, keep_scale / (steps + 1), y);
  });
}

}  // namespace jgcn::power_mean
