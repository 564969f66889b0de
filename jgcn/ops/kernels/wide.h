// y = x W and the gradient of W, for an x of any width that is far larger than the cache.
//
// x is read once, in place, and fetched behind the arithmetic.
#pragma once

#include "dense.h"

namespace jgcn::wide {

using namespace dense;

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

// The columns that are held of a result. Skipping zeros needs whole words, and still repays with a
// spare strip in the last of several, as for two kernels of width 50 side by side.
inline int64_t Held(int64_t out) {
  const int64_t more = Padded(out) + kStrip;
  return out % kStrip && out > kWord && more % kWord == 0 ? more : Padded(out);
}

// The strips of m[rows, out], with zeros in all the other columns that are held.
inline Floats HeldStrips(const float* m, int64_t rows, int64_t out) {
  Floats strips = Strips(m, rows, out, out, 1);
  strips.resize(rows * Held(out));
  return strips;
}

inline void Forward(ffi::ThreadPool& pool, const Layer& layer, float* y) {
  const int64_t in = layer.in, out = layer.out, held = Held(out);
  const auto strips = HeldStrips(layer.kernel, in, out);
  ForBlocks(pool, layer, 0, [&](int64_t row, int64_t count, Upcoming& upcoming, float*) {
    const float* x = layer.s + row * in;
    const View kernel{strips.data(), kStrip, kStrip * in};
    Floats block(held == out ? 0 : count * held);
    float* const to = block.empty() ? y + row * out : block.data();
    if (MostlyZeros(x, in, count, in, held)) {
      std::fill_n(to, count * held, 0);
      SkippingProduct(x, in, kernel, count, in, held, to, held, upcoming);
    } else {
      AnyProduct<false>({x, in, 1}, kernel, count, in, Padded(out), to, held, upcoming);
    }
    if (!block.empty()) Unpad(to, held, count, out, y + row * out);
  });
}

inline void Backward(ffi::ThreadPool& pool, const Layer& layer, const float* d_y, float* d_kernel) {
  const int64_t in = layer.in, out = layer.out, held = Held(out);
  const auto sums = ForBlocks(pool, layer, in * held, [&](int64_t row, int64_t count, Upcoming& upcoming, float* sums) {
    const auto strips = HeldStrips(d_y + row * out, count, out);
    const float* x = layer.s + row * in;
    const View g{strips.data(), kStrip, kStrip * count};
    if (MostlyZeros(x, in, count, in, held)) SkippingTransposed(x, in, g, count, in, held, sums, upcoming);
    else AnyProduct<true>({x, 1, in}, g, in, count, Padded(out), sums, held, upcoming);
  });
  Unpad(sums.data(), held, in, out, d_kernel);
}

}  // namespace jgcn::wide
