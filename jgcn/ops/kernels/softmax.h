// Each row's cross-entropy and predicted class, in one pass over the logits.
#pragma once

#include <cmath>
#include <vector>

#include "vectors.h"

namespace jgcn::softmax {

constexpr int64_t kTaskCells = 1 << 13;

struct Scores {
  float* losses;
  int32_t* predicted;
  float *largest, *log_totals;  // log softmax = logits - largest - log_totals
};

// `row` is padded to whole vectors with minus infinity.
JGCN_SIMD JGCN_INLINE void Score(const float* row, int64_t classes, int64_t label, Scores to, int64_t at) {
  Vector largest = Load(row), sum{};
  for (int64_t j = kLanes; j < classes; j += kLanes) largest = Max(largest, Load(row + j));
  float most = largest[0];
  for (int i = 1; i < kLanes; ++i) most = std::max<float>(most, largest[i]);
  int32_t best = 0;
  for (int64_t j = (classes - 1) / kLanes * kLanes; j >= 0; j -= kLanes) {
    const Vector shifted = Load(row + j) - Splat(most);
    const uint32_t ties = ToBits(~NotZero(shifted));
    best = ties ? j + __builtin_ctz(ties) : best;
    sum += Exp(shifted);
  }
  to.predicted[at] = best, to.largest[at] = most, to.log_totals[at] = std::log(Total(sum));
  to.losses[at] = to.log_totals[at] - (row[std::clamp<int64_t>(label, 0, classes - 1)] - most);
}

JGCN_SIMD inline void ScoreRows(const float* logits, const int32_t* labels, int64_t begin, int64_t end,
                                int64_t classes, Scores to) {
  const int64_t step = (classes + kLanes - 1) & -kLanes;
  std::vector<float> padded((end - begin) * step, -INFINITY);
  for (int64_t r = begin; r < end; ++r) std::copy_n(logits + r * classes, classes, &padded[(r - begin) * step]);
  for (int64_t r = begin; r < end; ++r) Score(&padded[(r - begin) * step], classes, labels[r], to, r);
}

inline void Run(ffi::ThreadPool& pool, const float* logits, const int32_t* labels, int64_t rows, int64_t classes,
                Scores to) {
  const int64_t each = std::max<int64_t>(kTaskCells / classes, 1), tasks = (rows + each - 1) / each;
  ParallelFor(pool, tasks / 8, tasks, [&](int64_t task) {
    ScoreRows(logits, labels, task * each, std::min((task + 1) * each, rows), classes, to);
  });
}

}  // namespace jgcn::softmax
