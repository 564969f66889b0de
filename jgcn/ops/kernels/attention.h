// GAT's weighted sum and its gradient, in float32.
//
// out[r] = sum over r's entries of softmax(leaky_relu(source[c] + target[r])) z[c], for each head.
// The forward pass stores only each row's log-sum-exp, from which the backward pass gets the
// weights again. One thread sums each row, so the bits do not depend on the number of threads.
// A head's width is a multiple of 8.
#pragma once

#include <cmath>
#include <cstring>
#include <vector>

#include "vectors.h"

namespace jgcn::attention {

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

JGCN_SIMD JGCN_INLINE Vector Leaky(Vector x) { return Max(x * kSlope, x); }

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
JGCN_SIMD JGCN_INLINE void SumTile(Edges& edges, const float* x, int64_t width, int64_t offset, float* out) {
  Vector sums[kCount] = {};
  const float* weights[kCount];
  for (int i = 0; i < kCount; ++i) weights[i] = edges.Of(0, (offset + 8 * i) * edges.heads / width);
  for (int64_t k = 0; k < edges.count; ++k) {
    const float* source = x + edges.nodes[k] * width + offset;
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) sums[i] += weights[i][k] * Load(source + 8 * i);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) Store(out + offset + 8 * i, sums[i]);
}

JGCN_SIMD inline void Sum(Edges& edges, const float* x, int64_t width, float* out) {
  int64_t j = 0;
  for (; j + 64 <= width; j += 64) SumTile<8>(edges, x, width, j, out);
  for (; j + 32 <= width; j += 32) SumTile<4>(edges, x, width, j, out);
  for (; j < width; j += 8) SumTile<1>(edges, x, width, j, out);
}

JGCN_SIMD inline void ForwardRows(const Pattern& m, const Problem& p, int64_t begin, int64_t end,
                                  float* out, float* log_sums) {
  Edges edges;
  edges.heads = p.heads;
  for (int64_t row = begin; row < end; ++row) {
    const bool needed = p.reach.Has(row);
    edges.Collect(m, row, 1, [&](int64_t e) { return needed && p.weights[e] > 0; });
    for (int64_t k = 0; k < edges.padded; ++k)
      for (int64_t h = 0; h < p.heads; ++h) edges.Of(0, h)[k] = p.Source(edges.nodes[k])[h];
    for (int64_t h = 0; h < p.heads; ++h) {
      float* const weights = edges.Of(0, h);
      const float target = p.Target(row)[h];
      Vector most = Splat(-INFINITY), sum = {};
      for (int64_t k = 0; k < edges.padded; k += 8) most = Max(most, Load(weights + k));
      float top = most[0];
      for (int i = 1; i < 8; ++i) top = std::max(top, most[i]);
      top = Leaky(Splat(top + target))[0];
      for (int64_t k = 0; k < edges.padded; k += 8) {
        const Words real = Below(LaneNumbers(), edges.count - k);
        const Vector e = Where(real, Exp(Leaky(Load(weights + k) + target) - top));
        Store(weights + k, e), sum += e;
      }
      const float total = Total(sum), share = 1 / total;
      for (int64_t k = 0; k < edges.padded; k += 8)
        Store(weights + k, Load(weights + k) * share);
      log_sums[row * p.heads + h] = edges.count ? top + std::log(total) : 0;
    }
    Sum(edges, p.z, p.width, out + row * p.width);
  }
}

inline void Forward(ffi::ThreadPool& pool, const Pattern& m, const Problem& p, float* out, float* log_sums) {
  OverRows(pool, m, p.width, [&](int64_t begin, int64_t end) { ForwardRows(m, p, begin, end, out, log_sums); });
}

JGCN_SIMD JGCN_INLINE Vector Products(const float* a, const float* b, int64_t count) {
  Vector sum = {};
  for (int64_t j = 0; j < count; j += 8) sum += Load(a + j) * Load(b + j);
  return sum;
}

struct Gradients {
  const float *out, *log_sums, *d_out;
  const int32_t* order;  // where each entry of the transpose is in the matrix
  float *z, *scores;
  float* entries;  // scratch, [entries, heads], in the order of the transpose
};

// For each row and head: the score as a target, the log-sum-exp, and d_out . out.
JGCN_SIMD inline void RowFacts(const Problem& p, const Gradients& d, int64_t begin, int64_t end, float* facts) {
  const int64_t size = p.width / p.heads;
  for (int64_t i = begin * p.heads; i < end * p.heads; ++i) {
    facts[3 * i] = p.Target(i / p.heads)[i % p.heads];
    facts[3 * i + 1] = d.log_sums[i];
    facts[3 * i + 2] = Total(Products(d.d_out + i * size, d.out + i * size, size));
  }
}

// `m` is the transpose, so a row is a source and its edges lead to receivers.
JGCN_SIMD inline void BackwardRows(const Pattern& m, const Problem& p, const Gradients& d,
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
        Vector v[8];
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i)
          v[i] = Products(d.d_out + edges.nodes[k + i] * p.width + h * size, p.z + row * p.width + h * size, size);
        const Vector dots = Totals(v);
        const Vector score = Load(edges.Of(0, h) + k) + p.Source(row)[h];
        const Vector weight = Exp(Leaky(score) - Load(edges.Of(1, h) + k));
        const Vector d_leaky = weight * (dots - Load(edges.Of(2, h) + k));
        Store(edges.Of(0, h) + k, weight);
        Store(edges.Of(1, h) + k, BySign(score, d_leaky, d_leaky * kSlope));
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
