// out = the sum over l of relu(X[rows, first + l] W[l]), and the gradient of W, in float32.
//
// X is a table of precomputed hops, [stored rows, hops, in], far larger than the cache and perhaps
// mapped from a disk. It is read in place, a few rows at a time, and fetched behind the arithmetic.
#pragma once

#include "dense.h"

namespace jgcn::hops {

using namespace dense;

constexpr int64_t kRows = 96;      // whose sum stays in the cache while the hops pass
constexpr int64_t kFewRows = 12;   // of a product, between two rounds of fetching
constexpr int64_t kAhead = 24;     // between a row and the one that is fetched meanwhile
constexpr int64_t kTaskRows = 2048, kMostTasks = 64;  // of the gradient

struct Sum {
  const float* table;
  const int32_t* rows;
  int64_t stored_rows, stored_hops, count, first, hops, in, out;
  bool rectifies;

  const float* At(int64_t position, int64_t hop) const {
    const int64_t row = std::clamp<int64_t>(rows[std::clamp<int64_t>(position, 0, count - 1)], 0, stored_rows - 1);
    return table + (row * stored_hops + std::clamp<int64_t>(first + hop, 0, stored_hops - 1)) * in;
  }
  int64_t MaskAt(int64_t position, int64_t hop) const { return (hop * count + position) * (Padded(out) / 8); }
  int64_t Threads() const { return count * hops * in * Padded(out) / kWorkPerThread; }
};

JGCN_INLINE void Fetch(const float* from, int64_t count) {
  for (int64_t j = 0; j < count; j += kStrip) __builtin_prefetch(from + j, 0, 2);
  __builtin_prefetch(from + count - 1, 0, 2);
}

JGCN_SIMD inline void ForwardRows(const Sum& sum, const std::vector<Floats>& kernels, int64_t begin,
                                  int64_t end, float* out, uint8_t* masks) {
  const int64_t padded = Padded(sum.out), x_step = Padded(sum.in) + kStrip;
  Floats x(kFewRows * x_step), y(kFewRows * padded), total(kRows * padded);
  Upcoming nothing;
  for (int64_t hop = 0; hop < sum.hops; ++hop) {
    const View kernel{kernels[hop].data(), kStrip, kStrip * sum.in};
    const bool is_last = hop + 1 == sum.hops;
    for (int64_t at = begin; at < end; at += kFewRows) {
      const int64_t count = std::min(kFewRows, end - at);
      for (int64_t r = 0; r < count; ++r) {
        Copy(&x[r * x_step], sum.At(at + r, hop), sum.in);
        Fetch(is_last ? sum.At(at + r + kRows, 0) : sum.At(at + r, hop + 1), sum.in);
      }
      AnyProduct<false>({x.data(), x_step, 1}, kernel, count, sum.in, padded, y.data(), padded, nothing);
      for (int64_t r = 0; r < count; ++r) {
        float* const to = &total[(at + r - begin) * padded];
        const float* const from = &y[r * padded];
        uint8_t* const mask = masks + sum.MaskAt(at + r, hop);
        const Words rectified = FromBits(sum.rectifies ? 255 : 0);
        for (int64_t j = 0; j < padded; j += 8) {
          const Vector h = Load(from + j);
          const Words kept = ~(~AboveZero(h) & rectified);
          Store(to + j, Load(to + j) + Where(kept, h));
          mask[j / 8] = ToBits(kept);
        }
      }
    }
  }
  Unpad(total.data(), padded, end - begin, sum.out, out + begin * sum.out);
}

#if defined(JGCN_AVX512)
// As ForwardRows, with the same bits, for widths that fill its tiles. It copies no row, and
// rectifies the products while they are in registers.
JGCN_AVX512 inline void WideForwardRows(const Sum& given, const std::vector<Floats>& kernels, int64_t begin,
                                        int64_t end, float* out, uint8_t* masks) {
  const Sum sum = given;  // A copy, which no store can alias.
  constexpr int kTall = 6, kStrips = kWord / kStrip;
  const int64_t in = sum.in, width = sum.out;
  for (int64_t hop = 0; hop < sum.hops; ++hop) {
    for (int64_t at = begin; at < end; at += kTall) {
      const float *x[kTall], *next[kTall];
      for (int r = 0; r < kTall; ++r) {
        x[r] = sum.At(at + r, hop);
        next[r] = at + kAhead < end    ? sum.At(at + r + kAhead, hop)
                  : hop + 1 < sum.hops ? sum.At(at + r + kAhead - (end - begin), hop + 1)
                                       : sum.At(at + r + kAhead, 0);
      }
      for (int64_t j = 0; j < width; j += kWord) {
        const float* const kernel = &kernels[hop][j * in];
        __m512 sums[kTall][kStrips] = {};
        for (int64_t line = 0; line < in; line += kStrip) {
          for (int r = 0; r < kTall; ++r) __builtin_prefetch(next[r] + line + (j ? kStrip - 1 : 0), 0, 2);
          for (int64_t k = line, last = std::min(line + kStrip, in); k < last; ++k) {
            __m512 row[kStrips];
#pragma GCC unroll 4
            for (int s = 0; s < kStrips; ++s) row[s] = _mm512_loadu_ps(kernel + (s * in + k) * kStrip);
#pragma GCC unroll 24
            for (int i = 0; i < kTall * kStrips; ++i) {
              const int r = i / kStrips, s = i % kStrips;
              sums[r][s] = _mm512_fmadd_ps(_mm512_set1_ps(x[r][k]), row[s], sums[r][s]);
            }
          }
        }
#pragma GCC unroll 24
        for (int i = 0; i < kTall * kStrips; ++i) {
          const int64_t row = at + i / kStrips, column = j + i % kStrips * kStrip;
          if (row >= end) break;
          float* const to = out + row * width + column;
          const __m512 h = sums[i / kStrips][i % kStrips], total = hop ? _mm512_loadu_ps(to) : __m512{};
          const __mmask16 kept = sum.rectifies ? _mm512_cmp_ps_mask(h, __m512{}, _CMP_NLE_UQ) : 0xffff;
          _mm512_storeu_ps(to, _mm512_mask_add_ps(total, kept, total, h));
          std::memcpy(masks + sum.MaskAt(row, hop) + column / 8, &kept, sizeof kept);
        }
      }
    }
  }
}
#endif

inline void Forward(ffi::ThreadPool& pool, const Sum& sum, const float* kernels, float* out, uint8_t* masks) {
  std::vector<Floats> strips;
  for (int64_t hop = 0; hop < sum.hops; ++hop)
    strips.push_back(Strips(kernels + hop * sum.in * sum.out, sum.in, sum.out, sum.out, 1));
  auto* run = ForwardRows;
#if defined(JGCN_AVX512)
  if (HasAvx512() && sum.out % kWord == 0) run = WideForwardRows;
#endif
  ParallelFor(pool, sum.Threads(), (sum.count + kRows - 1) / kRows, [&](int64_t task) {
    run(sum, strips, task * kRows, std::min((task + 1) * kRows, sum.count), out, masks);
  });
}

// Adds these rows' share of one hop's gradient to `d_kernel` [in, padded].
JGCN_SIMD inline void BackwardRows(const Sum& sum, int64_t hop, int64_t begin, int64_t end,
                                   const uint8_t* masks, const float* d_out, float* d_kernel) {
  const int64_t padded = Padded(sum.out), x_step = Padded(sum.in) + kStrip, g_step = padded + kStrip;
  const int64_t rounds = (sum.in + kFewRows - 1) / kFewRows, width = sum.out;
  Floats x(kBlock * x_step), g(kBlock * g_step);
  Upcoming upcoming;
  for (int64_t at = begin; at < end; at += kBlock) {
    const int64_t count = std::min(kBlock, end - at), next = at + count;
    for (int64_t r = 0; r < count; ++r) {
      Copy(&x[r * x_step], sum.At(at + r, hop), sum.in);
      const uint8_t* const mask = masks + sum.MaskAt(at + r, hop);
      const float* const from = d_out + (at + r) * width;
      float* const to = &g[r * g_step];
      for (int64_t j = 0; j < width; j += 8)
        Store(to + j, Where(FromBits(mask[j / 8]), Load<true>(from + j, width - j)));
    }
    upcoming.Clear(), upcoming.Add(d_out + next * width, std::min(kBlock, end - next) * width);
    for (int64_t round = 0; round < rounds; ++round) {
      for (int64_t r = kBlock * round / rounds; r < kBlock * (round + 1) / rounds; ++r)
        Fetch(sum.At(next + r, hop), sum.in);
      const int64_t i = round * kFewRows;
      AnyProduct<true>({&x[i], 1, x_step}, {g.data(), g_step, kStrip}, std::min(kFewRows, sum.in - i),
                       count, padded, d_kernel + i * padded, padded, upcoming);
    }
  }
}

// The tasks depend on the shapes alone, so the result has the same bits on any number of threads.
inline void Backward(ffi::ThreadPool& pool, const Sum& sum, const uint8_t* masks, const float* d_out,
                     float* d_kernels) {
  const int64_t padded = Padded(sum.out), cells = sum.in * padded;
  const int64_t parts = std::clamp<int64_t>(sum.count / kTaskRows, 1, std::max<int64_t>(kMostTasks / sum.hops, 1));
  Floats sums(parts * sum.hops * cells);
  ParallelFor(pool, sum.Threads(), parts * sum.hops, [&](int64_t task) {
    const int64_t part = task / sum.hops;
    BackwardRows(sum, task % sum.hops, sum.count * part / parts, sum.count * (part + 1) / parts, masks,
                 d_out, &sums[task * cells]);
  });
  for (int64_t part = 1, size = sum.hops * cells; part < parts; ++part)
    for (int64_t i = 0; i < size; ++i) sums[i] += sums[part * size + i];
  Unpad(sums.data(), padded, sum.hops * sum.in, sum.out, d_kernels);
}

}  // namespace jgcn::hops
