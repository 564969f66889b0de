// Products of small float32 matrices that are in the cache, with AVX2.
#pragma once

#include <immintrin.h>

#include <new>
#include <vector>

#include "parallel.h"

namespace jgcn::dense {

constexpr int64_t kStrip = 16;  // columns in a register tile
constexpr int64_t kWord = 64;   // bits in a word of a mask, and columns in a masked tile

// Memory that starts on a cache line, so that no vector load straddles two.
template <typename T>
struct LineAllocator {
  using value_type = T;
  T* allocate(size_t n) { return static_cast<T*>(operator new(n * sizeof(T), std::align_val_t{64})); }
  void deallocate(T* p, size_t) { operator delete(p, std::align_val_t{64}); }
  bool operator==(const LineAllocator&) const { return true; }
  bool operator!=(const LineAllocator&) const { return false; }
};
using Floats = std::vector<float, LineAllocator<float>>;

// A matrix's columns in strips, [columns / kStrip, rows, kStrip], as the tiles read them.
inline Floats Strips(const float* m, int64_t rows, int64_t columns, int64_t row_step,
                                 int64_t column_step) {
  Floats strips(rows * columns);
  float* next = strips.data();
  for (int64_t c = 0; c < columns; c += kStrip)
    for (int64_t r = 0; r < rows; ++r)
      for (int64_t i = c; i < c + kStrip; ++i) *next++ = m[r * row_step + i * column_step];
  return strips;
}

inline void Transpose(const float* m, int64_t rows, int64_t columns, float* to) {
  for (int64_t r = 0; r < rows; ++r)
    for (int64_t c = 0; c < columns; ++c) to[c * rows + r] = m[r * columns + c];
}

// A matrix in memory, with a step for each axis.
struct View {
  const float* data;
  int64_t row_step, column_step;
};

// c[kRows, kStrip] = a b, plus c itself if kAdd, with the sums in registers.
template <int kRows, bool kAdd>
JGCN_AVX2 JGCN_INLINE void Tile(View a, const float* b, int64_t b_step, int64_t inner, float* c,
                                int64_t c_step) {
  __m256 low[kRows], high[kRows];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    low[r] = kAdd ? _mm256_loadu_ps(c + r * c_step) : _mm256_setzero_ps();
    high[r] = kAdd ? _mm256_loadu_ps(c + r * c_step + 8) : _mm256_setzero_ps();
  }
#pragma GCC unroll 2
  for (int64_t k = 0; k < inner; ++k, a.data += a.column_step, b += b_step) {
    const __m256 b_low = _mm256_loadu_ps(b), b_high = _mm256_loadu_ps(b + 8);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const __m256 value = _mm256_set1_ps(a.data[r * a.row_step]);
      low[r] = _mm256_fmadd_ps(value, b_low, low[r]);
      high[r] = _mm256_fmadd_ps(value, b_high, high[r]);
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    _mm256_storeu_ps(c + r * c_step, low[r]);
    _mm256_storeu_ps(c + r * c_step + 8, high[r]);
  }
}

// c[rows, columns] = a b. `rows` is even, and b's strips are `b.column_step` apart.
template <bool kAdd>
JGCN_AVX2 inline void Product(View a, View b, int64_t rows, int64_t inner, int64_t columns, float* c,
                              int64_t c_step) {
  for (int64_t j = 0; j < columns; j += kStrip, b.data += b.column_step) {
    for (int64_t r = 0; r < rows; r += 6) {
      const View part{a.data + r * a.row_step, a.row_step, a.column_step};
      float* to = c + r * c_step + j;
      if (rows - r >= 6) Tile<6, kAdd>(part, b.data, b.row_step, inner, to, c_step);
      else if (rows - r == 4) Tile<4, kAdd>(part, b.data, b.row_step, inner, to, c_step);
      else Tile<2, kAdd>(part, b.data, b.row_step, inner, to, c_step);
    }
  }
}

// c[columns] = a b, plus c itself if `add`, for a row `a` that is zero outside the set bits of
// `mask`. It costs a little more for each of those than Product does for any element.
JGCN_AVX2 inline void MaskedProduct(uint64_t mask, const float* a, int64_t a_step, const float* b,
                                    int64_t b_step, int64_t columns, bool add, float* c) {
  for (int64_t j = 0; j < columns; j += kWord) {
    __m256 sums[8];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) sums[i] = add ? _mm256_loadu_ps(c + j + 8 * i) : __m256{};
    for (uint64_t left = mask; left; left &= left - 1) {
      const int64_t k = __builtin_ctzll(left);
      const __m256 value = _mm256_set1_ps(a[k * a_step]);
      const float* row = b + k * b_step + j;
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) sums[i] += value * _mm256_loadu_ps(row + 8 * i);
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) _mm256_storeu_ps(c + j + 8 * i, sums[i]);
  }
}

}  // namespace jgcn::dense
