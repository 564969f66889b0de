// y = dropout((x + A x + ... + A^steps x) / (steps + 1)), for CSR matrices A and x.
//
// x may have thousands of columns. They are taken a strip at a time, which stays in the cache
// through all the steps of Horner's rule.
#pragma once

#include "csr.h"
#include "dense.h"

namespace jgcn::power_mean {

constexpr int64_t kColumns = 64;
constexpr int kRegisters = kColumns * sizeof(float) / kRegisterBytes;
using Matrix = csr::Product<float>;

// h += the columns of x from `first` on, given x's transpose.
inline void AddStrip(const Matrix& transposed, int64_t first, float* h) {
  for (int64_t c = first; c < std::min(first + kColumns, transposed.num_rows); ++c)
    for (int64_t e = transposed.Start(c), end = transposed.Start(c + 1); e < end; ++e)
      if (const uint32_t node = transposed.columns[e]; node < transposed.num_columns)
        h[node * kColumns + c - first] += transposed.values[e];
}

JGCN_SIMD inline void Strip(Matrix a, const Matrix& transposed, int64_t first, int steps,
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
      csr::SumTile<float, kRegisterBytes, kRegisters, true>(a, a.Start(row), a.Start(row + 1), 0, nullptr,
                                                            next + row * kColumns);
    std::swap(h, next);
    AddStrip(transposed, first, h);
  }
  for (int64_t row = 0; row < a.num_rows; ++row, h += kColumns) {
    Words counters = dropout.OfRow(row) + (uint32_t(first) + LaneNumbers()) * dense::kGolden;
    for (int64_t j = 0; j < kColumns; j += 8, counters += 8 * dense::kGolden)
      Store(h + j, Where(dropout.Keeps(counters), Load(h + j) * scale));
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
