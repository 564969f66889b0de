// GAT's weighted sum and its gradient, in float32 with AVX2.
//
// out[r] = sum over r's entries of softmax(leaky_relu(source[c] + target[r])) z[c], for each head.
// The forward pass stores only each row's log-sum-exp, from which the backward pass gets the
// weights again. One thread sums each row, so the bits do not depend on the number of threads.
// A head's width is a multiple of 8.
#pragma once

#include <cmath>
#include <cstring>
#include <vector>

#include "products.h"

namespace jgcn::attention {

using dense::Total;

constexpr int64_t kTaskCost = 8192;          // rows plus entries in a task
constexpr int64_t kWorkPerThread = 1 << 20;  // multiply-adds that repay waking a thread
constexpr float kSlope = 0.2f;

struct Pattern {
  const int32_t *starts, *columns;
  int64_t rows, entries;

  int64_t Start(int64_t row) const { return std::clamp<int64_t>(starts[row], 0, entries); }
};

struct Problem {
  const float *z, *scores;  // [rows, width]; [rows, 2, heads], as a source and then as a target
  const float* weights;     // [entries]. An entry of weight 0 is no edge.
  int64_t width, heads;
  Reach reach;

  const float* Source(int64_t row) const { return scores + 2 * row * heads; }
  const float* Target(int64_t row) const { return Source(row) + heads; }
};

// Runs body(begin, end) over ranges of rows with about equally many entries.
template <typename Body>
void OverRows(ffi::ThreadPool& pool, const Pattern& m, int64_t width, Body body) {
  std::vector<int64_t> cuts{0};
  for (int64_t row = 1; row <= m.rows; ++row)
    if (row == m.rows || m.Start(row) - m.Start(cuts.back()) + row - cuts.back() >= kTaskCost)
      cuts.push_back(row);
  ParallelFor(pool, (m.rows + m.entries) * width / kWorkPerThread, cuts.size() - 1,
              [&](int64_t task) { body(cuts[task], cuts[task + 1]); });
}

// exp(x) for x up to about 0, as 2^n times a Taylor series of the rest. NaN passes.
JGCN_AVX2 JGCN_INLINE __m256 Exp(__m256 x) {
  x = _mm256_max_ps(_mm256_set1_ps(-80), x);
  const __m256 n = _mm256_round_ps(x * 1.44269504f, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
  const __m256 r = x - n * 0.693359375f + n * 2.12194440e-4f;
  __m256 sum = r * (1.f / 5040) + 1.f / 720;
  for (float term : {1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f}) sum = sum * r + term;
  const __m256i exponent = _mm256_add_epi32(_mm256_cvtps_epi32(n), _mm256_set1_epi32(127));
  return sum * __m256(_mm256_slli_epi32(exponent, 23));
}

JGCN_AVX2 JGCN_INLINE __m256 Leaky(__m256 x) { return _mm256_max_ps(x * kSlope, x); }

// A row's edges: the node at each one's other end, and arrays of [heads, padded] numbers.
struct Edges {
  std::vector<int32_t> nodes, entries;
  std::vector<float> numbers;
  int64_t count, padded, heads;

  template <typename Keep>
  void Collect(const Pattern& m, int64_t row, int64_t arrays, Keep keep) {
    const int64_t begin = m.Start(row), end = std::max(m.Start(row + 1), begin);
    if (int64_t(nodes.size()) < end - begin + 8) {
      nodes.resize(end - begin + 8), entries.resize(nodes.size());
      numbers.resize(arrays * heads * nodes.size());
    }
    count = 0;
    for (int64_t e = begin; e < end; ++e)
      if (uint32_t(m.columns[e]) < m.rows && keep(e)) nodes[count] = m.columns[e], entries[count++] = e;
    padded = (count + 7) / 8 * 8;
    std::fill(nodes.begin() + count, nodes.begin() + padded, count ? nodes[0] : 0);
  }

  float* Of(int64_t array, int64_t head) { return numbers.data() + (array * heads + head) * padded; }
};

// out[j] = sum of weights[head of j] x[node, j] over the edges, for kCount vectors from `offset`.
template <int kCount>
JGCN_AVX2 JGCN_INLINE void SumTile(Edges& edges, const float* x, int64_t width, int64_t offset, float* out) {
  __m256 sums[kCount] = {};
  const float* weights[kCount];
  for (int i = 0; i < kCount; ++i) weights[i] = edges.Of(0, (offset + 8 * i) * edges.heads / width);
  for (int64_t k = 0; k < edges.count; ++k) {
    const float* source = x + edges.nodes[k] * width + offset;
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) sums[i] += weights[i][k] * _mm256_loadu_ps(source + 8 * i);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) _mm256_storeu_ps(out + offset + 8 * i, sums[i]);
}

JGCN_AVX2 inline void Sum(Edges& edges, const float* x, int64_t width, float* out) {
  int64_t j = 0;
  for (; j + 64 <= width; j += 64) SumTile<8>(edges, x, width, j, out);
  for (; j + 32 <= width; j += 32) SumTile<4>(edges, x, width, j, out);
  for (; j < width; j += 8) SumTile<1>(edges, x, width, j, out);
}

JGCN_AVX2 inline void ForwardRows(const Pattern& m, const Problem& p, int64_t begin, int64_t end,
                                  float* out, float* log_sums) {
  Edges edges;
  edges.heads = p.heads;
  const __m256 lanes = _mm256_setr_ps(0, 1, 2, 3, 4, 5, 6, 7);
  for (int64_t row = begin; row < end; ++row) {
    const bool needed = p.reach.Has(row);
    edges.Collect(m, row, 1, [&](int64_t e) { return needed && p.weights[e] > 0; });
    for (int64_t k = 0; k < edges.padded; ++k)
      for (int64_t h = 0; h < p.heads; ++h) edges.Of(0, h)[k] = p.Source(edges.nodes[k])[h];
    for (int64_t h = 0; h < p.heads; ++h) {
      float* const weights = edges.Of(0, h);
      const float target = p.Target(row)[h];
      __m256 most = _mm256_set1_ps(-INFINITY), sum = {};
      for (int64_t k = 0; k < edges.padded; k += 8) most = _mm256_max_ps(most, _mm256_loadu_ps(weights + k));
      float top = most[0];
      for (int i = 1; i < 8; ++i) top = std::max(top, most[i]);
      top = Leaky(_mm256_set1_ps(top + target))[0];
      for (int64_t k = 0; k < edges.padded; k += 8) {
        const __m256 real = _mm256_cmp_ps(lanes, _mm256_set1_ps(edges.count - k), _CMP_LT_OQ);
        const __m256 e = _mm256_and_ps(real, Exp(Leaky(_mm256_loadu_ps(weights + k) + target) - top));
        _mm256_storeu_ps(weights + k, e), sum += e;
      }
      const float total = Total(sum), share = 1 / total;
      for (int64_t k = 0; k < edges.padded; k += 8)
        _mm256_storeu_ps(weights + k, _mm256_loadu_ps(weights + k) * share);
      log_sums[row * p.heads + h] = edges.count ? top + std::log(total) : 0;
    }
    Sum(edges, p.z, p.width, out + row * p.width);
  }
}

inline void Forward(ffi::ThreadPool& pool, const Pattern& m, const Problem& p, float* out, float* log_sums) {
  OverRows(pool, m, p.width, [&](int64_t begin, int64_t end) { ForwardRows(m, p, begin, end, out, log_sums); });
}

JGCN_AVX2 JGCN_INLINE __m256 Products(const float* a, const float* b, int64_t count) {
  __m256 sum = {};
  for (int64_t j = 0; j < count; j += 8) sum += _mm256_loadu_ps(a + j) * _mm256_loadu_ps(b + j);
  return sum;
}

struct Gradients {
  const float *out, *log_sums, *d_out;
  const int32_t* order;  // where each entry of the transpose is in the matrix
  float *z, *scores;
  float* entries;  // scratch, [entries, heads], in the order of the transpose
};

// For each row and head: the score as a target, the log-sum-exp, and d_out . out.
JGCN_AVX2 inline void RowFacts(const Problem& p, const Gradients& d, int64_t begin, int64_t end, float* facts) {
  const int64_t size = p.width / p.heads;
  for (int64_t i = begin * p.heads; i < end * p.heads; ++i) {
    facts[3 * i] = p.Target(i / p.heads)[i % p.heads];
    facts[3 * i + 1] = d.log_sums[i];
    facts[3 * i + 2] = Total(Products(d.d_out + i * size, d.out + i * size, size));
  }
}

// `m` is the transpose, so a row is a source and its edges lead to receivers.
JGCN_AVX2 inline void BackwardRows(const Pattern& m, const Problem& p, const Gradients& d,
                                   const float* facts, int64_t begin, int64_t end) {
  Edges edges;
  const int64_t heads = edges.heads = p.heads, size = p.width / heads;
  for (int64_t row = begin; row < end; ++row) {
    std::fill(d.entries + m.Start(row) * heads, d.entries + std::max(m.Start(row + 1), m.Start(row)) * heads, 0);
    edges.Collect(m, row, 3, [&](int64_t e) {
      return p.reach.Has(m.columns[e]) && uint32_t(d.order[e]) < m.entries && p.weights[d.order[e]] > 0;
    });
    for (int64_t k = 0; k < edges.padded; ++k)
      for (int64_t h = 0; h < heads; ++h)
        for (int i = 0; i < 3; ++i) edges.Of(i, h)[k] = facts[3 * (edges.nodes[k] * heads + h) + i];
    for (int64_t k = 0; k < edges.padded; k += 8) {
      for (int64_t h = 0; h < heads; ++h) {
        __m256 v[8];
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i)
          v[i] = Products(d.d_out + edges.nodes[k + i] * p.width + h * size, p.z + row * p.width + h * size, size);
        const __m256 low = _mm256_hadd_ps(_mm256_hadd_ps(v[0], v[1]), _mm256_hadd_ps(v[2], v[3]));
        const __m256 high = _mm256_hadd_ps(_mm256_hadd_ps(v[4], v[5]), _mm256_hadd_ps(v[6], v[7]));
        const __m256 dots = _mm256_permute2f128_ps(low, high, 0x20) + _mm256_permute2f128_ps(low, high, 0x31);
        const __m256 score = _mm256_loadu_ps(edges.Of(0, h) + k) + p.Source(row)[h];
        const __m256 weight = Exp(Leaky(score) - _mm256_loadu_ps(edges.Of(1, h) + k));
        const __m256 d_leaky = weight * (dots - _mm256_loadu_ps(edges.Of(2, h) + k));
        _mm256_storeu_ps(edges.Of(0, h) + k, weight);
        _mm256_storeu_ps(edges.Of(1, h) + k, _mm256_blendv_ps(d_leaky, d_leaky * kSlope, score));
      }
    }
    for (int64_t h = 0; h < heads; ++h) {
      float sum = 0;
      for (int64_t k = 0; k < edges.count; ++k) sum += d.entries[edges.entries[k] * heads + h] = edges.Of(1, h)[k];
      d.scores[2 * row * heads + h] = sum, d.scores[(2 * row + 1) * heads + h] = 0;
    }
    Sum(edges, d.d_out, p.width, d.z + row * p.width);
  }
}

inline void Backward(ffi::ThreadPool& pool, const Pattern& m, const Problem& p, const Gradients& d) {
  std::vector<float> facts(3 * m.rows * p.heads);
  OverRows(pool, m, p.width, [&](int64_t begin, int64_t end) { RowFacts(p, d, begin, end, facts.data()); });
  OverRows(pool, m, p.width, [&](int64_t begin, int64_t end) { BackwardRows(m, p, d, facts.data(), begin, end); });
  for (int64_t e = m.Start(0), end = m.Start(m.rows); e < end; ++e)
    if (const int64_t receiver = uint32_t(m.columns[e]); receiver < m.rows)
      for (int64_t h = 0; h < p.heads; ++h) d.scores[(2 * receiver + 1) * p.heads + h] += d.entries[e * p.heads + h];
}

}  // namespace jgcn::attention
