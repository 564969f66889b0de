// y = x W and the gradient of W, for an x of any width that is far larger than the cache.
//
// x is read once, in place, and fetched behind the arithmetic. W's columns are a multiple of kStrip.
#pragma once

#include "dense.h"

namespace jgcn::wide {

using namespace dense;

// As Product, for any number of rows. A last odd one is paired with itself.
template <bool kAdd>
JGCN_SIMD inline void AnyProduct(View a, View b, int64_t rows, int64_t inner, int64_t columns,
                                 float* c, Upcoming& upcoming) {
  Product<kAdd>(a, b, rows - rows % 2, inner, columns, c, columns, upcoming);
  if (rows % 2 == 0) return;
  const View last{a.data + (rows - 1) * a.row_step, 0, a.column_step};
  Product<kAdd>(last, b, 2, inner, columns, c + (rows - 1) * columns, 0, upcoming);
}

// Calls body(first row, rows, upcoming, the task's sums) for each block, and returns the totals.
template <typename Body>
auto ForBlocks(ffi::ThreadPool& pool, Layer layer, int64_t sums, Body body) {
  layer.most_tasks = sums ? 8 : layer.most_tasks;
  return SumOverTasks<float>(pool, layer, sums, [&](int64_t task, float* own) {
    const int64_t end = layer.rows * (task + 1) / layer.Tasks();
    for (int64_t row = layer.rows * task / layer.Tasks(); row < end; row += kBlock) {
      const int64_t count = std::min(kBlock, end - row);
      Upcoming upcoming;
      upcoming.Add(layer.s + (row + count) * layer.in, std::min(kBlock, end - row - count) * layer.in);
      body(row, count, upcoming, own);
    }
  });
}

inline void Forward(ffi::ThreadPool& pool, const Layer& layer, float* y) {
  const int64_t in = layer.in, out = layer.out;
  const auto strips = Strips(layer.kernel, in, out, out, 1);
  ForBlocks(pool, layer, 0, [&](int64_t row, int64_t count, Upcoming& upcoming, float*) {
    const float* x = layer.s + row * in;
    const View kernel{strips.data(), kStrip, kStrip * in};
    if (MostlyZeros(x, in, count, in, out)) {
      std::fill_n(y + row * out, count * out, 0);
      SkippingProduct(x, in, kernel, count, in, out, y + row * out, out, upcoming);
    } else {
      AnyProduct<false>({x, in, 1}, kernel, count, in, out, y + row * out, upcoming);
    }
  });
}

inline void Backward(ffi::ThreadPool& pool, const Layer& layer, const float* d_y, float* d_kernel) {
  const int64_t in = layer.in, out = layer.out;
  const auto sums = ForBlocks(pool, layer, in * out, [&](int64_t row, int64_t count, Upcoming& upcoming, float* sums) {
    const auto strips = Strips(d_y + row * out, count, out, out, 1);
    const float* x = layer.s + row * in;
    const View g{strips.data(), kStrip, kStrip * count};
    if (MostlyZeros(x, in, count, in, out)) SkippingTransposed(x, in, g, count, in, out, sums, upcoming);
    else AnyProduct<true>({x, 1, in}, g, in, count, out, sums, upcoming);
  });
  std::copy(sums.begin(), sums.end(), d_kernel);
}

}  // namespace jgcn::wide
