// Products of small float32 matrices that are in the cache, with AVX2, AVX-512 or NEON.
#pragma once

#include <cstring>
#include <utility>
#include <vector>

#include "vectors.h"

namespace jgcn::dense {

constexpr int64_t kStrip = 16;  // columns in a register tile
constexpr int64_t kWord = 64;   // bits in a word of a mask, and columns in a masked tile
// Rows in a register tile. With NEON, the sums of six would leave too few registers.
constexpr int kTileRows = kRegisterBytes == 32 ? 6 : 4;

using Floats = std::vector<float, LineAllocator<float>>;

// The next width that is a whole number of strips.
constexpr int64_t Padded(int64_t columns) { return (columns + kStrip - 1) & -kStrip; }

// A matrix's columns in strips, [strips, rows, kStrip], as the tiles read them. Zeros fill the last.
inline Floats Strips(const float* m, int64_t rows, int64_t columns, int64_t row_step,
                                 int64_t column_step) {
  Floats strips(rows * Padded(columns));
  float* next = strips.data();
  for (int64_t c = 0; c < columns; c += kStrip) {
    const int64_t count = std::min(kStrip, columns - c);
    for (int64_t r = 0; r < rows; ++r, next += kStrip) {
      const float* from = m + r * row_step + c * column_step;
      if (count == kStrip && column_step == 1) std::memcpy(next, from, kStrip * sizeof(float));
      else for (int64_t i = 0; i < count; ++i) next[i] = from[i * column_step];
    }
  }
  return strips;
}

inline void Transpose(const float* m, int64_t m_step, int64_t rows, int64_t columns, float* to, int64_t to_step) {
  for (int64_t r = 0; r < rows; ++r)
    for (int64_t c = 0; c < columns; ++c) to[c * to_step + r] = m[r * m_step + c];
}

// Copies a matrix to one without gaps between its rows.
inline void Unpad(const float* m, int64_t m_step, int64_t rows, int64_t columns, float* to) {
  for (int64_t r = 0; r < rows; ++r) std::copy_n(m + r * m_step, columns, to + r * columns);
}

// A matrix in memory, with a step for each axis.
struct View {
  const float* data;
  int64_t row_step, column_step;

  // Of a right factor, whose `column_step` is from strip to strip.
  View At(int64_t row, int64_t column) const {
    return {data + row * row_step + column / kStrip * column_step, row_step, column_step};
  }
};

// Memory that will soon be needed. Products fetch a few cache lines of it at a time, so that the
// wait passes behind the arithmetic.
class Upcoming {
 public:
  void Add(const float* from, int64_t count) {
    if (next_ == size_) next_ = size_ = 0;
    if (from && count > 0 && size_ < kMost) ranges_[size_++] = {from, from + count};
  }
  void Clear() { next_ = size_ = 0; }

  // The start of the next so many lines, or null.
  const float* Take(int64_t lines) {
    if (next_ == size_) return nullptr;
    auto& [from, end] = ranges_[next_];
    const float* taken = from;
    if (end - from > lines * kStrip) from += lines * kStrip; else ++next_;
    return taken;
  }

  JGCN_INLINE void Fetch(int64_t lines) {
    if (const float* from = Take(lines))
      for (int64_t i = 0; i < lines; ++i) __builtin_prefetch(from + i * kStrip, 0, 2);
  }

 private:
  static constexpr int kMost = 8;
  std::pair<const float*, const float*> ranges_[kMost];
  int next_ = 0, size_ = 0;
};

// c[kRows, kStrip] = a b, plus c itself if kAdd, with the sums in registers.
template <int kRows, bool kAdd>
JGCN_SIMD JGCN_INLINE void Tile(View a, const float* b, int64_t b_step, int64_t inner, float* c,
                                int64_t c_step) {
  Vector low[kRows], high[kRows];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    low[r] = kAdd ? Load(c + r * c_step) : Vector{};
    high[r] = kAdd ? Load(c + r * c_step + 8) : Vector{};
  }
#pragma GCC unroll 2
  for (int64_t k = 0; k < inner; ++k, a.data += a.column_step, b += b_step) {
    const Vector b_low = Load(b), b_high = Load(b + 8);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const Vector value = Splat(a.data[r * a.row_step]);
      low[r] = Fma(value, b_low, low[r]);
      high[r] = Fma(value, b_high, high[r]);
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    Store(c + r * c_step, low[r]);
    Store(c + r * c_step + 8, high[r]);
  }
}

#if defined(JGCN_AVX512)
// As Tile, for kStrips strips at once.
template <int kRows, int kStrips, bool kAdd>
JGCN_AVX512 JGCN_INLINE void WideTile(View a, View b, int64_t inner, float* c, int64_t c_step,
                                      const float* fetched) {
  const int64_t fetch_step = fetched ? kStrip : 0;
  if (!fetched) fetched = c;
  __m512 sums[kRows][kStrips];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kStrips; ++i) {
    const int r = i / kStrips, s = i % kStrips;
    sums[r][s] = kAdd ? _mm512_loadu_ps(c + r * c_step + s * kStrip) : _mm512_setzero_ps();
  }
  for (int64_t k = 0; k < inner; ++k, a.data += a.column_step, b.data += b.row_step) {
    __builtin_prefetch(fetched + k * fetch_step, 0, 2);
    __m512 row[kStrips];
#pragma GCC unroll 4
    for (int s = 0; s < kStrips; ++s) row[s] = _mm512_loadu_ps(b.data + s * b.column_step);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const __m512 value = _mm512_set1_ps(a.data[r * a.row_step]);
#pragma GCC unroll 4
      for (int s = 0; s < kStrips; ++s) sums[r][s] = _mm512_fmadd_ps(value, row[s], sums[r][s]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kStrips; ++i)
    _mm512_storeu_ps(c + i / kStrips * c_step + i % kStrips * kStrip, sums[i / kStrips][i % kStrips]);
}

// Does the columns from `j` on that fill tiles of kStrips, and returns the first that is left.
template <int kStrips, bool kAdd>
JGCN_AVX512 inline int64_t WideProduct(View a, View b, int64_t rows, int64_t inner, int64_t j,
                                       int64_t columns, float* c, int64_t c_step, Upcoming& upcoming) {
  for (; j + kStrips * kStrip <= columns; j += kStrips * kStrip) {
    for (int64_t r = 0; r < rows; r += 6) {
      const View part{a.data + r * a.row_step, a.row_step, a.column_step};
      float* to = c + r * c_step + j;
      const float* fetched = upcoming.Take(inner);
      if (rows - r >= 6) WideTile<6, kStrips, kAdd>(part, b.At(0, j), inner, to, c_step, fetched);
      else if (rows - r == 4) WideTile<4, kStrips, kAdd>(part, b.At(0, j), inner, to, c_step, fetched);
      else WideTile<2, kStrips, kAdd>(part, b.At(0, j), inner, to, c_step, fetched);
    }
  }
  return j;
}
#endif

// c[rows, columns] = a b. `rows` is even, `columns` is padded, and b's strips are `b.column_step` apart.
template <bool kAdd>
JGCN_SIMD inline void Product(View a, View b, int64_t rows, int64_t inner, int64_t columns, float* c,
                              int64_t c_step, Upcoming& upcoming) {
  int64_t j = 0;
#if defined(JGCN_AVX512)
  if (HasAvx512()) {
    j = WideProduct<4, kAdd>(a, b, rows, inner, j, columns, c, c_step, upcoming);
    j = WideProduct<2, kAdd>(a, b, rows, inner, j, columns, c, c_step, upcoming);
  }
#endif
  for (; j < columns; j += kStrip) {
    const float* strip = b.At(0, j).data;
    for (int64_t r = 0; r < rows; r += kTileRows) {
      const View part{a.data + r * a.row_step, a.row_step, a.column_step};
      float* to = c + r * c_step + j;
      upcoming.Fetch(inner / 4);
      if (rows - r >= kTileRows) Tile<kTileRows, kAdd>(part, strip, b.row_step, inner, to, c_step);
      else if (rows - r == 4) Tile<4, kAdd>(part, strip, b.row_step, inner, to, c_step);
      else Tile<2, kAdd>(part, strip, b.row_step, inner, to, c_step);
    }
  }
}

// The same for any number of rows. A last odd one is paired with itself.
template <bool kAdd>
JGCN_SIMD inline void AnyProduct(View a, View b, int64_t rows, int64_t inner, int64_t columns, float* c,
                                 int64_t c_step, Upcoming& upcoming) {
  Product<kAdd>(a, b, rows - rows % 2, inner, columns, c, c_step, upcoming);
  if (rows % 2 == 0) return;
  const View last{a.data + (rows - 1) * a.row_step, 0, a.column_step};
  Product<kAdd>(last, b, 2, inner, columns, c + (rows - 1) * c_step, 0, upcoming);
}

}  // namespace jgcn::dense
