// Products that skip the zeros of their left factor: a ReLU's output, or binary features.
//
// They add the other terms in the order of Product, and so give the same bits.
#pragma once

#include "products.h"

namespace jgcn::dense {

constexpr int64_t kLinesPerRow = 4;  // of upcoming memory, fetched behind each row of a product

// c[columns] = a b, plus c itself if `add`, for a row `a` that is zero outside the set bits of
// `mask`. It costs a little more for each of those than Product does for any element.
JGCN_SIMD JGCN_INLINE void MaskedProduct(uint64_t mask, const float* a, int64_t a_step, View b,
                                         int64_t columns, bool add, float* c) {
  for (int64_t j = 0; j < columns; j += kWord) {
    Vector sums[8];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) sums[i] = add ? Load(c + j + 8 * i) : Vector{};
    for (uint64_t left = mask; left; left &= left - 1) {
      const int64_t k = __builtin_ctzll(left);
      const Vector value = Splat(a[k * a_step]);
      const float* row = b.At(k, j).data;
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) sums[i] = Fma(value, Load(row + i / 2 * b.column_step + i % 2 * 8), sums[i]);
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) Store(c + j + 8 * i, sums[i]);
  }
}

// A bit for each of at most kWord elements that is not zero.
JGCN_SIMD JGCN_INLINE uint64_t NonZeros(const float* a, int64_t count) {
  uint64_t mask = 0;
  int64_t i = 0;
#pragma GCC unroll 8
  for (; i < kWord && i + 8 <= count; i += 8) mask |= uint64_t(ToBits(NotZero(Load(a + i)))) << i;
  if (i < count) mask |= uint64_t(ToBits(NotZero(LoadFew(a + i, count - i)))) << i;
  return mask;
}

// Transposes a square of bits, by swapping ever smaller corners.
JGCN_SIMD inline void TransposeBits(uint64_t (&words)[kWord]) {
  uint64_t low = 0xFFFFFFFF;
  for (int size = kWord / 2; size; size /= 2, low ^= low << size) {
    for (int i = 0; i < kWord; i = (i + size + 1) & ~size) {
      const uint64_t change = (words[i] >> size ^ words[i + size]) & low;
      words[i] ^= change << size, words[i + size] ^= change;
    }
  }
}

// Skipping repays where under 60 % of the entries are left.
inline bool FewEnough(int64_t left, int64_t entries) { return 5 * left < 3 * entries; }

// Whether skipping repays, by a sample of a's rows. With AVX-512, Product is twice as fast.
JGCN_SIMD inline bool MostlyZeros(const float* a, int64_t a_step, int64_t rows, int64_t inner, int64_t columns) {
  if (columns % kWord || HasAvx512()) return false;
  int64_t found = 0, seen = 0;
  for (int64_t r = 0; r < rows; r += 8, seen += inner)
    for (int64_t k = 0; k < inner; k += kWord)
      found += __builtin_popcountll(NonZeros(a + r * a_step + k, std::min(kWord, inner - k)));
  return FewEnough(found, seen);
}

// c[rows, columns] += a b, for at most kWord rows of a[rows, inner].
JGCN_SIMD inline void SkippingProduct(const float* a, int64_t a_step, View b, int64_t rows, int64_t inner,
                                      int64_t columns, float* c, int64_t c_step, Upcoming& upcoming) {
  for (int64_t k = 0; k < inner; k += kWord) {
    uint64_t masks[kWord];
    for (int64_t r = 0; r < rows; ++r) masks[r] = NonZeros(a + r * a_step + k, std::min(kWord, inner - k));
    for (int64_t j = 0; j < columns; j += kWord)
      for (int64_t r = 0; r < rows; ++r) {
        upcoming.Fetch(kLinesPerRow);
        MaskedProduct(masks[r], a + r * a_step + k, 1, b.At(k, j), kWord, true, c + r * c_step + j);
      }
  }
}

// c[inner, columns] += a' b, for the same a.
JGCN_SIMD inline void SkippingTransposed(const float* a, int64_t a_step, View b, int64_t rows, int64_t inner,
                                         int64_t columns, float* c, Upcoming& upcoming) {
  for (int64_t k = 0; k < inner; k += kWord) {
    const int64_t count = std::min(kWord, inner - k);
    uint64_t masks[kWord] = {};
    for (int64_t r = 0; r < rows; ++r) masks[r] = NonZeros(a + r * a_step + k, count);
    TransposeBits(masks);
    for (int64_t j = 0; j < columns; j += kWord)
      for (int64_t i = 0; i < count; ++i) {
        upcoming.Fetch(kLinesPerRow);
        MaskedProduct(masks[i], a + k + i, a_step, b.At(0, j), kWord, true, c + (k + i) * columns + j);
      }
  }
}

}  // namespace jgcn::dense
