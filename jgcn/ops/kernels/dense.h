// out = dropout(relu(norm([s, side] W + b))) and its gradient, in float32.
//
// Rows go through in blocks that stay in the cache from the product to the mask. All that the
// backward pass needs besides s is a bit per element. Sums over rows are taken per task and then
// in order, so the result has the same bits on any number of threads.
//
// The arrays may have any width. In a block, and in the mask, rows are padded to whole strips. The
// mask's padding is zero, and a block's reaches no result. kRagged is the layer's IsRagged().
#pragma once

#include <cmath>
#include <cstring>
#include <vector>

#include "zeros.h"

namespace jgcn::dense {

constexpr int64_t kBlock = 60;  // rows at a time; at most kWord
constexpr int64_t kWorkPerThread = 1 << 22;
constexpr uint32_t kGolden = 0x9E3779B9;

struct Layer {
  int64_t rows, in, out;   // `in` counts the columns of s and of side
  int64_t side_columns;
  const float *s, *side;
  const float* kernel;     // none is the identity
  const float* bias;
  const float* norm;       // [2, out]: batch norm's scale and offset, or none
  const float* row_norm;   // the same for layer norm
  float epsilon, keep_scale;
  Reach reach;
  int64_t most_tasks = 64;

  int64_t Tasks() const { return std::clamp<int64_t>(rows / 768, 1, most_tasks); }
  bool IsRagged() const { return out % kLanes; }
  int64_t MaskAt(int64_t row) const { return row * (Padded(out) / 8); }
};

// The hash of hashing.py, for one word or a vector of them.
#define JGCN_MIX(h) \
  (h = (h ^ (h >> 16)) * 0x7FEB352Du, h = (h ^ (h >> 15)) * 0x846CA68Bu, h ^= h >> 16)

struct Dropout {
  uint32_t key[2], dropped;  // an element stays if the top 24 bits of its hash reach `dropped`

  uint32_t OfRow(int64_t row) const {
    uint32_t h = uint32_t(row) + key[0];
    return JGCN_MIX(h), h ^= key[1], JGCN_MIX(h);
  }

  // A column's counter is OfRow(row) + column kGolden.
  JGCN_SIMD JGCN_INLINE Words Keeps(Words counters) const {
    JGCN_MIX(counters);
    return ~Below(counters >> 8, dropped);
  }
};

JGCN_SIMD JGCN_INLINE void Copy(float* to, const float* from, int64_t count) {
  int64_t j = 0;
  for (; j + 16 <= count; j += 16) Store(to + j, Load(from + j)), Store(to + j + 8, Load(from + j + 8));
  for (; j < count; j += 8) Store<true>(to + j, Load<true>(from + j, count - j), count - j);
}

// Walks a task's needed rows, a block at a time, with copies of their inputs in `s`.
struct Blocks {
  const Layer& layer;
  int64_t next, end, count = 0;
  int64_t rows[kBlock];
  Upcoming upcoming;
  // The steps are padded so that a column's elements fall into different cache sets.
  const int64_t s_step = Padded(layer.in) + kStrip, y_step = Padded(layer.out) + kStrip;
  Floats memory = Floats(kBlock * (s_step + y_step));
  float* const s = memory.data();
  float* const y = s + kBlock * s_step;

  Blocks(const Layer& layer, int64_t task)
      : layer(layer),
        next(layer.rows * task / layer.Tasks()),
        end(layer.rows * (task + 1) / layer.Tasks()) {}

  // Moves to the next block. The rows that it skips are set to zero in the results that are given.
  JGCN_SIMD bool Next(float* result = nullptr, int64_t width = 0, float* d_side = nullptr) {
    for (count = 0; count < kBlock && next < end; ++next) {
      if (layer.reach.Has(next)) {
        const int64_t side = layer.side_columns, own = layer.in - side;
        Copy(s + count * s_step, layer.s + next * own, own);
        if (side) Copy(s + count * s_step + own, layer.side + next * side, side);
        rows[count++] = next;
      } else {
        if (result) std::fill_n(result + next * width, width, 0);
        if (d_side) std::fill_n(d_side + next * layer.side_columns, layer.side_columns, 0);
      }
    }
    upcoming.Clear();
    return count > 0;
  }

  // Has the products fetch an array's rows of this block, or of the next one.
  void Fetch(const float* array, int64_t width) {
    if (array) upcoming.Add(array + rows[0] * width, count * width);
  }
  void FetchNext(const float* array, int64_t width) {
    if (array) upcoming.Add(array + next * width, std::min(kBlock, end - next) * width);
  }
  void FetchNextInputs() {
    FetchNext(layer.s, layer.in - layer.side_columns), FetchNext(layer.side, layer.side_columns);
  }

  int64_t EvenCount() const { return count + count % 2; }

  // The last columns of s, whose zeros are skipped. The side is often a layer's output as it is.
  JGCN_SIMD int64_t SkippingColumns() const {
    const int64_t side = layer.side_columns;
    return MostlyZeros(s + layer.in - side, s_step, count, side, Padded(layer.out)) ? side : 0;
  }

  // y = s W, without the bias.
  JGCN_SIMD void Multiply(const Floats& strips) {
    if (!layer.kernel) return Copy(y, s, count * s_step);
    const View kernel{strips.data(), kStrip, kStrip * layer.in};
    const int64_t skipping = SkippingColumns(), own = layer.in - skipping, padded = Padded(layer.out);
    Product<false>({s, s_step, 1}, kernel, EvenCount(), own, padded, y, y_step, upcoming);
    SkippingProduct(s + own, s_step, kernel.At(own, 0), count, skipping, padded, y, y_step, upcoming);
  }
};

// Replaces each row of the block's y by y + b, standardised. `inverses` gets 1 / each deviation.
template <bool kRagged>
JGCN_SIMD inline void StandardiseRows(Blocks& block, float* inverses) {
  const int64_t width = block.layer.out;
  float means[kBlock];
  for (int64_t r = 0; r < block.count; ++r) {
    float* const y = block.y + r * block.y_step;
    Vector sum = {};
    for (int64_t j = 0; j < width; j += 8) {
      const Vector v = First<kRagged>(Load(y + j), width - j) + Load<kRagged>(block.layer.bias + j, width - j);
      Store(y + j, v), sum += v;
    }
    means[r] = Total(sum) / width;
  }
  for (int64_t r = 0; r < block.count; ++r) {
    Vector squares = {};
    for (int64_t j = 0; j < width; j += 8) {
      const Vector v = First<kRagged>(Load(block.y + r * block.y_step + j) - means[r], width - j);
      squares += v * v;
    }
    inverses[r] = 1 / std::sqrt(Total(squares) / width + block.layer.epsilon);
  }
  for (int64_t r = 0; r < block.count; ++r)
    for (float *y = block.y + r * block.y_step, *end = y + width; y < end; y += 8)
      Store(y, (Load(y) - means[r]) * inverses[r]);
}

// Writes a row of dropout(relu(y gain + shift)), and its mask. Without `gain` that is 1.
template <bool kRagged>
JGCN_SIMD inline void Activate(const Layer& layer, Dropout dropout, int64_t row, const float* y,
                               const float* gain, const float* shift, float* out, uint8_t* masks) {
  uint8_t* const mask = masks + layer.MaskAt(row);
  Words counters = dropout.OfRow(row) + LaneNumbers() * kGolden;
  const int64_t width = layer.out;
  const Vector keep_scale = Splat(layer.keep_scale);
  if (kRagged || width % kStrip) mask[Padded(width) / 8 - 1] = 0;
  for (int64_t j = 0; j < width; j += 8, counters += 8 * kGolden) {
    Vector h = Load<kRagged>(y + j, width - j);
    h = (gain ? h * Load<kRagged>(gain + j, width - j) : h) + Load<kRagged>(shift + j, width - j);
    Words kept = AboveZero(h);  // NaN passes, to be seen.
    if (dropout.dropped) kept &= dropout.Keeps(counters);
    Store<kRagged>(out + j, Where(kept, h * keep_scale), width - j);
    mask[j / 8] = ToBits(kept);
  }
}

// A row of the gradient before ReLU and dropout.
template <bool kRagged>
struct Masked {
  const float* gradient;
  const uint8_t* mask;
  int64_t width;
  float keep_scale;

  Masked(const Layer& layer, int64_t row, const float* gradient, const uint8_t* mask)
      : gradient(gradient + row * layer.out), mask(mask + layer.MaskAt(row)), width(layer.out),
        keep_scale(layer.keep_scale) {}

  // Eight elements, from column j on.
  JGCN_SIMD JGCN_INLINE Vector At(int64_t j) const {
    return Where(FromBits(mask[uint64_t(j) / 8]), Load<kRagged>(gradient + j, width - j) * keep_scale);
  }
};

// The kWord bits of a row's mask from column j on.
JGCN_INLINE uint64_t Word(const Layer& layer, const uint8_t* mask, int64_t row, int64_t j) {
  uint64_t word;
  std::memcpy(&word, mask + layer.MaskAt(row) + j / 8, sizeof word);
  return word;
}

JGCN_SIMD JGCN_INLINE void AddTo(double* sums, Vector values) {
  for (int i = 0; i < 8; ++i) sums[i] += values[i];
}

// Adds a block's column sums and sums of squares to `sums` [2, padded]. Squares are taken about its
// first row and moved in double precision, so that a mean far above the deviation does not cancel them.
JGCN_SIMD inline void AddMoments(const Blocks& block, double* sums) {
  const int64_t width = block.layer.out, padded = Padded(width);
  for (int64_t j = 0; j < width; j += 8) {
    const Vector origin = Load(block.y + j);
    Vector sum = {}, squares = {};
    for (int64_t r = 1; r < block.count; ++r) {
      const Vector d = Load(block.y + r * block.y_step + j) - origin;
      sum += d, squares += d * d;
    }
    for (int i = 0; i < 8; ++i) {
      const double o = origin[i];
      sums[j + i] += sum[i] + block.count * o;
      sums[padded + j + i] += squares[i] + o * (2.0 * sum[i] + block.count * o);
    }
  }
}

// Runs a body per task, each with `size` zeroed sums of its own, and returns their totals.
template <typename T, typename Body>
auto SumOverTasks(ffi::ThreadPool& pool, const Layer& layer, int64_t size, Body body) {
  const int64_t tasks = layer.Tasks();
  std::vector<T, LineAllocator<T>> sums(tasks * size);
  ParallelFor(pool, layer.rows * layer.in * Padded(layer.out) / kWorkPerThread, tasks,
              [&](int64_t task) { body(task, sums.data() + task * size); });
  for (int64_t task = 1; task < tasks; ++task)
    for (int64_t i = 0; i < size; ++i) sums[i] += sums[task * size + i];
  sums.resize(size);
  return sums;
}

// `moments` [2, out] gets the mean and the biased variance of s W, if the layer has a norm.
template <bool kRagged>
inline void Forward(ffi::ThreadPool& pool, const Layer& layer, Dropout dropout, float* out,
                    uint8_t* mask, float* moments) {
  const int64_t width = layer.out, padded = Padded(width);
  const auto strips = Strips(layer.kernel, layer.kernel ? layer.in : 0, width, width, 1);
  PreferHugePages(out, layer.rows * width * sizeof(float));
  const auto sums = SumOverTasks<double>(pool, layer, 2 * padded, [&](int64_t task, double* sums) {
    for (Blocks block(layer, task); block.Next(out, width);) {
      block.Fetch(out, width), block.FetchNextInputs();
      block.Multiply(strips);
      if (layer.norm) AddMoments(block, sums);
      if (float inverses[kBlock]; layer.row_norm) StandardiseRows<kRagged>(block, inverses);
      const float* shift = layer.row_norm ? layer.row_norm + width : layer.bias;
      for (int64_t r = 0; r < block.count; ++r) {
        const int64_t row = block.rows[r], at = row * width;
        const float* y = block.y + r * block.y_step;
        if (layer.norm) std::memcpy(out + at, y, width * sizeof(float));
        else Activate<kRagged>(layer, dropout, row, y, layer.row_norm, shift, out + at, mask);
      }
    }
  });
  for (int64_t j = 0; j < width; ++j) {
    const double mean = sums[j] / layer.rows;
    moments[j] = mean;
    moments[width + j] = std::max(sums[padded + j] / layer.rows - mean * mean, 0.0);
  }
  if (!layer.norm) return;

  std::vector<float> gain(width), shift(width);
  for (int64_t j = 0; j < width; ++j) {
    gain[j] = layer.norm[j] / std::sqrt(moments[width + j] + layer.epsilon);
    shift[j] = layer.norm[width + j] - moments[j] * gain[j];
  }
  SumOverTasks<float>(pool, layer, 0, [&](int64_t task, float*) {
    const int64_t end = layer.rows * (task + 1) / layer.Tasks();
    for (int64_t row = layer.rows * task / layer.Tasks(), at; at = row * width, row < end; ++row)
      Activate<kRagged>(layer, dropout, row, out + at, gain.data(), shift.data(), out + at, mask);
  });
}

struct Gradients {
  const float* out;
  float *s, *side;  // none if it is not wanted
  float *kernel, *bias, *norm;
};

// Computes s W again, stores it less its mean in `centred`, and adds the column sums of g and of
// g times that to `sums` [2, padded]: what batch norm's gradient needs before it can start on any row.
template <bool kRagged>
JGCN_SIMD inline void NormSums(Blocks& block, const float* mean, const uint8_t* mask,
                               const float* gradient, float* centred, double* sums) {
  const int64_t width = block.layer.out, padded = Padded(width);
  float* const plain = block.y + (kBlock - 1) * block.y_step;  // Reused once that row is read.
  for (int64_t r = 0; r < block.count; ++r) {
    const float* y = block.y + r * block.y_step;
    float* const to = centred + block.rows[r] * width;
    for (int64_t j = 0; j < width; j += 8)
      Store<kRagged>(to + j, Load(y + j) - Load<kRagged>(mean + j, width - j), width - j);
  }
  float* const weighted = block.y;
  std::memset(plain, 0, padded * sizeof(float));
  std::memset(weighted, 0, padded * sizeof(float));
  for (int64_t r = 0; r < block.count; ++r) {
    const Masked<kRagged> masked(block.layer, block.rows[r], gradient, mask);
    for (int64_t j = 0, at = block.rows[r] * width; j < width; j += 8, at += 8) {
      const Vector g = masked.At(j);
      Store(plain + j, Load(plain + j) + g);
      Store(weighted + j, Load(weighted + j) + g * Load<kRagged>(centred + at, width - j));
    }
  }
  for (int64_t j = 0; j < width; j += 8) {
    AddTo(sums + j, Load(plain + j));
    AddTo(sums + padded + j, Load(weighted + j));
  }
}

// Puts the gradient of s W into the block's y. With a norm that is `terms`[0] g + `terms`[1]
// centred + `terms`[2]; without, it is g, whose column sums go to `bias`. Both are padded.
template <bool kRagged>
JGCN_SIMD inline void ProductGradient(Blocks& block, const uint8_t* mask, const float* gradient,
                                      const float* centred, const float* terms, float* bias) {
  const int64_t width = block.layer.out, padded = Padded(width);
  for (int64_t r = 0; r < block.count; ++r) {
    float* const y = block.y + r * block.y_step;
    const Masked<kRagged> masked(block.layer, block.rows[r], gradient, mask);
    for (int64_t j = 0, at = block.rows[r] * width; j < width; j += 8, at += 8) {
      Vector g = masked.At(j);
      if (terms) {
        g = g * Load(terms + j) + Load(terms + 2 * padded + j) +
            Load<kRagged>(centred + at, width - j) * Load(terms + padded + j);
      } else {
        Store(bias + j, Load(bias + j) + g);
      }
      Store(y + j, g);
    }
  }
}

// The same with layer norm, from s W in the block's y. `sums` [3, padded] gets the gradients of the
// bias, the scale and the offset.
template <bool kRagged>
JGCN_SIMD inline void RowNormGradient(Blocks& block, const uint8_t* mask, const float* gradient, float* sums) {
  const int64_t width = block.layer.out, padded = Padded(width);
  const float* scale = block.layer.row_norm;
  float inverses[kBlock], plain[kBlock], weighted[kBlock];
  StandardiseRows<kRagged>(block, inverses);
  for (int64_t r = 0; r < block.count; ++r) {
    const float* y = block.y + r * block.y_step;
    const Masked<kRagged> masked(block.layer, block.rows[r], gradient, mask);
    Vector total = {}, along = {};
    for (int64_t j = 0; j < width; j += 8) {
      const Vector g = masked.At(j), gy = g * Load(y + j), gain = Load<kRagged>(scale + j, width - j);
      Store(sums + padded + j, Load(sums + padded + j) + gy);
      Store(sums + 2 * padded + j, Load(sums + 2 * padded + j) + g);
      total += g * gain, along += gy * gain;
    }
    plain[r] = Total(total) / width, weighted[r] = Total(along) / width;
  }
  for (int64_t r = 0; r < block.count; ++r) {
    float* const y = block.y + r * block.y_step;
    const Masked<kRagged> masked(block.layer, block.rows[r], gradient, mask);
    for (int64_t j = 0; j < width; j += 8) {
      const Vector g = masked.At(j) * Load<kRagged>(scale + j, width - j);
      const Vector d = (g - plain[r] - Load(y + j) * weighted[r]) * inverses[r];
      Store(y + j, d), Store(sums + j, Load(sums + j) + d);
    }
  }
}

// Whether so little of a block's gradient passes the mask that MaskedProduct is faster. After ReLU
// and a dropout of one half, a quarter does.
JGCN_SIMD inline bool MostlyMasked(const Blocks& block, const uint8_t* mask) {
  const Layer& layer = block.layer;
  if (layer.norm || layer.row_norm || layer.side || !layer.kernel) return false;
  if (Padded(layer.in) % kWord || Padded(layer.out) % kWord) return false;
  int64_t kept = 0;
  for (int64_t r = 0; r < block.count; ++r)
    for (int64_t j = 0; j < layer.out; j += kWord)
      kept += __builtin_popcountll(Word(layer, mask, block.rows[r], j));
  return FewEnough(kept, block.count * layer.out);
}

// With the gradient g in the block's y: adds g' s to `d_kernel` [out, padded], and writes g W' to
// `d_s`. It may overwrite the block's s.
JGCN_SIMD inline void MaskedGradients(Blocks& block, const uint8_t* mask, const float* transposed,
                                      float* d_kernel, float* d_s) {
  const Layer& layer = block.layer;
  const int64_t in = Padded(layer.in), width = layer.out;
  for (int64_t j = 0; j < width; j += kWord) {
    uint64_t words[kWord] = {};
    for (int64_t r = 0; r < block.count; ++r) words[r] = Word(layer, mask, block.rows[r], j);
    TransposeBits(words);
    for (int64_t k = 0; k < std::min(kWord, width - j); ++k)
      MaskedProduct(words[k], block.y + j + k, block.y_step, {block.s, block.s_step, kStrip}, in,
                    true, d_kernel + (j + k) * in);
  }
  if (!d_s) return;
  const bool ragged = in != layer.in;
  for (int64_t j = 0; j < width; j += kWord)
    for (int64_t r = 0; r < block.count; ++r)
      MaskedProduct(Word(layer, mask, block.rows[r], j), block.y + r * block.y_step + j, 1,
                    {transposed + j * in, in, kStrip}, in, j > 0,
                    ragged ? block.s + r * block.s_step : d_s + block.rows[r] * in);
  for (int64_t r = 0; ragged && r < block.count; ++r)
    Copy(d_s + block.rows[r] * layer.in, block.s + r * block.s_step, layer.in);
}

// The same for any g. With a side, `d_kernel` is [in, padded].
JGCN_SIMD inline void DenseGradients(Blocks& b, const Floats& strips, float* d_kernel, const Gradients& d) {
  const int64_t in = b.layer.in, width = b.layer.out, side = b.layer.side_columns, own = in - side;
  if (side) {
    const View g{b.y, b.y_step, kStrip};
    const int64_t skipping = b.SkippingColumns(), dense = in - skipping, padded = Padded(width);
    AnyProduct<true>({b.s, 1, b.s_step}, g, dense, b.count, padded, d_kernel, padded, b.upcoming);
    SkippingTransposed(b.s + dense, b.s_step, g, b.count, skipping, padded, d_kernel + dense * padded, b.upcoming);
  } else if (b.layer.kernel) {
    const View s{b.s, b.s_step, kStrip};
    AnyProduct<true>({b.y, 1, b.y_step}, s, width, b.count, Padded(in), d_kernel, Padded(in), b.upcoming);
  }
  if (!d.s && !d.side) return;
  const View kernel{strips.data(), kStrip, kStrip * width};
  if (b.layer.kernel)
    Product<false>({b.y, b.y_step, 1}, kernel, b.EvenCount(), width, Padded(in), b.s, b.s_step, b.upcoming);
  for (int64_t r = 0; r < b.count; ++r) {
    const float* row = (b.layer.kernel ? b.s : b.y) + r * b.s_step;
    if (d.s) Copy(d.s + b.rows[r] * own, row, own);
    if (d.side) Copy(d.side + b.rows[r] * side, row + own, side);
  }
}

// `centred` [rows, out] is scratch for a layer with a norm. It may be the memory of `d.s`.
template <bool kRagged>
inline void Backward(ffi::ThreadPool& pool, const Layer& layer, const uint8_t* mask,
                     const float* moments, float* centred, const Gradients& d) {
  const int64_t in = layer.kernel ? layer.in : 0, width = layer.out, own = layer.in - layer.side_columns;
  const int64_t padded = Padded(width), cells = Padded(in) * padded;
  if (d.s) PreferHugePages(d.s, layer.rows * own * sizeof(float));
  std::vector<float> terms(3 * padded);
  const auto forward = Strips(layer.kernel, layer.norm || layer.row_norm ? in : 0, width, width, 1);
  if (layer.norm) {
    const auto sums = SumOverTasks<double>(pool, layer, 2 * padded, [&](int64_t task, double* sums) {
      for (Blocks block(layer, task); block.Next();) {
        block.Fetch(d.out, width), block.Fetch(centred, width), block.FetchNextInputs();
        block.Multiply(forward);
        NormSums<kRagged>(block, moments, mask, d.out, centred, sums);
      }
    });
    for (int64_t j = 0; j < width; ++j) {
      const double inverse = 1 / std::sqrt(double(moments[width + j]) + layer.epsilon);
      d.norm[j] = sums[padded + j] * inverse;
      d.norm[width + j] = sums[j];
      terms[j] = layer.norm[j] * inverse;
      terms[padded + j] = -terms[j] * inverse * inverse * sums[padded + j] / layer.rows;
      terms[2 * padded + j] = -terms[j] * sums[j] / layer.rows;
    }
  }

  const auto strips = Strips(layer.kernel, width, in, 1, width);
  Floats transposed(cells);
  Transpose(layer.kernel, width, in, width, transposed.data(), Padded(in));
  const auto sums = SumOverTasks<float>(pool, layer, cells + 3 * padded, [&](int64_t task, float* sums) {
    const float* own_terms = layer.norm ? terms.data() : nullptr;
    for (Blocks block(layer, task); block.Next(d.s, own, d.side);) {
      block.FetchNextInputs(), block.FetchNext(d.out, width);
      if (layer.norm) block.FetchNext(centred, width);
      if (!layer.norm || d.s != centred) block.Fetch(d.s, own);
      block.Fetch(d.side, layer.side_columns);
      if (layer.row_norm) block.Multiply(forward), RowNormGradient<kRagged>(block, mask, d.out, sums + cells);
      else ProductGradient<kRagged>(block, mask, d.out, centred, own_terms, sums + cells);
      if (MostlyMasked(block, mask)) MaskedGradients(block, mask, transposed.data(), sums, d.s);
      else DenseGradients(block, strips, sums, d);
    }
  });
  if (layer.side) Unpad(sums.data(), padded, in, width, d.kernel);
  else Transpose(sums.data(), Padded(in), width, in, d.kernel, width);
  Unpad(sums.data() + cells, padded, 1, width, d.bias);
  if (layer.row_norm) Unpad(sums.data() + cells + padded, padded, 2, width, d.norm);
}

}  // namespace jgcn::dense
