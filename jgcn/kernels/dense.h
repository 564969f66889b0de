// out = dropout(relu(norm(s W + b))) and its gradient, in float32 with AVX2.
//
// Rows go through in blocks that stay in the cache from the product to the mask. All that the
// backward pass needs besides s is a bit per element. Sums over rows are taken per task and then
// in order, so the result has the same bits on any number of threads. Both widths are multiples
// of kStrip.
#pragma once

#include <immintrin.h>

#include <cmath>
#include <cstring>
#include <vector>

#include "parallel.h"

namespace jgcn::dense {

constexpr int64_t kStrip = 16;  // columns in a register tile
constexpr int64_t kBlock = 48;  // rows at a time
constexpr int64_t kWorkPerThread = 1 << 22;
constexpr uint32_t kGolden = 0x9E3779B9;

struct Layer {
  int64_t rows, in, out;
  const float *s, *kernel, *bias;
  const float* norm;  // [2, out]: batch norm's scale and offset, or none
  float epsilon, keep_scale;
  Reach reach;

  int64_t Tasks() const { return std::clamp<int64_t>(rows / 768, 1, 64); }
};

struct Dropout {
  uint32_t key[2], dropped;  // an element stays if the top 24 bits of its hash reach `dropped`
};

// The hash of hashing.py, for one word or a vector of them.
#define JGCN_MIX(h) \
  (h = (h ^ (h >> 16)) * 0x7FEB352Du, h = (h ^ (h >> 15)) * 0x846CA68Bu, h ^= h >> 16)

// A matrix's columns in strips, [columns / kStrip, rows, kStrip], as the tiles read them.
inline std::vector<float> Strips(const float* m, int64_t rows, int64_t columns, int64_t row_step,
                                 int64_t column_step) {
  std::vector<float> strips(rows * columns);
  float* next = strips.data();
  for (int64_t c = 0; c < columns; c += kStrip)
    for (int64_t r = 0; r < rows; ++r)
      for (int64_t i = c; i < c + kStrip; ++i) *next++ = m[r * row_step + i * column_step];
  return strips;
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

JGCN_AVX2 JGCN_INLINE void Copy(float* to, const float* from, int64_t count) {
  for (int64_t j = 0; j < count; j += 16) {
    _mm256_storeu_ps(to + j, _mm256_loadu_ps(from + j));
    _mm256_storeu_ps(to + j + 8, _mm256_loadu_ps(from + j + 8));
  }
}

// Walks a task's needed rows, a block at a time, with copies of their inputs in `s`.
struct Blocks {
  const Layer& layer;
  int64_t next, end, count = 0;
  int64_t rows[kBlock];
  // The steps are padded so that a column's elements fall into different cache sets.
  const int64_t s_step = layer.in + kStrip, y_step = layer.out + kStrip;
  std::vector<float> memory = std::vector<float>(kBlock * (s_step + y_step) + kStrip);
  float* const s = memory.data() + -(uintptr_t(memory.data()) / sizeof(float)) % kStrip;
  float* const y = s + kBlock * s_step;

  Blocks(const Layer& layer, int64_t task)
      : layer(layer),
        next(layer.rows * task / layer.Tasks()),
        end(layer.rows * (task + 1) / layer.Tasks()) {}

  // Moves to the next block. The rows that it skips are set to zero in `result`, if there is one.
  JGCN_AVX2 bool Next(float* result = nullptr, int64_t width = 0) {
    for (count = 0; count < kBlock && next < end; ++next) {
      if (layer.reach.Has(next)) {
        Copy(s + count * s_step, layer.s + next * layer.in, layer.in);
        rows[count++] = next;
      } else if (result) {
        std::memset(result + next * width, 0, width * sizeof(float));
      }
    }
    return count > 0;
  }

  int64_t EvenCount() const { return count + count % 2; }

  // y = s W, without the bias.
  JGCN_AVX2 void Multiply(const std::vector<float>& strips) {
    const View kernel{strips.data(), kStrip, kStrip * layer.in};
    Product<false>({s, s_step, 1}, kernel, EvenCount(), layer.in, layer.out, y, y_step);
  }
};

// Writes a row of dropout(relu(y gain + shift)), and its mask. Without `gain` that is 1.
JGCN_AVX2 inline void Activate(const Layer& layer, Dropout dropout, int64_t row, const float* y,
                               const float* gain, const float* shift, float* out, uint8_t* mask) {
  typedef uint32_t Words __attribute__((vector_size(32)));
  uint32_t by_row = uint32_t(row) + dropout.key[0];
  JGCN_MIX(by_row), by_row ^= dropout.key[1], JGCN_MIX(by_row);
  Words counters = by_row + Words{0, 1, 2, 3, 4, 5, 6, 7} * kGolden;
  const int64_t width = layer.out;
  const __m256 keep_scale = _mm256_set1_ps(layer.keep_scale);
  const __m256i dropped = _mm256_set1_epi32(dropout.dropped);
  for (int64_t j = 0; j < width; j += 8, counters += 8 * kGolden) {
    __m256 h = _mm256_loadu_ps(y + j);
    h = (gain ? h * _mm256_loadu_ps(gain + j) : h) + _mm256_loadu_ps(shift + j);
    __m256 kept = _mm256_cmp_ps(h, _mm256_setzero_ps(), _CMP_NLE_UQ);  // NaN passes, to be seen.
    if (dropout.dropped) {
      Words bits = counters;
      JGCN_MIX(bits);
      kept = _mm256_andnot_ps(__m256(_mm256_cmpgt_epi32(dropped, __m256i(bits >> 8))), kept);
    }
    _mm256_storeu_ps(out + j, _mm256_and_ps(kept, h * keep_scale));
    mask[j / 8] = _mm256_movemask_ps(kept);
  }
}

// Eight elements of the gradient before ReLU and dropout.
JGCN_AVX2 JGCN_INLINE __m256 Masked(const float* gradient, uint8_t mask, float keep_scale) {
  const __m256i bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
  const __m256i kept = _mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32(mask), bits), bits);
  return _mm256_and_ps(__m256(kept), _mm256_loadu_ps(gradient) * keep_scale);
}

JGCN_AVX2 JGCN_INLINE void AddTo(double* sums, __m256 values) {
  for (int i = 0; i < 8; ++i) sums[i] += values[i];
}

// Adds a block's column sums and sums of squares. Squares are taken about the block's first row
// and moved in double precision, so that a mean far above the deviation does not cancel them.
JGCN_AVX2 inline void AddMoments(const Blocks& block, double* sums) {
  const int64_t width = block.layer.out;
  for (int64_t j = 0; j < width; j += 8) {
    const __m256 origin = _mm256_loadu_ps(block.y + j);
    __m256 sum = {}, squares = {};
    for (int64_t r = 1; r < block.count; ++r) {
      const __m256 d = _mm256_loadu_ps(block.y + r * block.y_step + j) - origin;
      sum += d, squares += d * d;
    }
    for (int i = 0; i < 8; ++i) {
      const double o = origin[i];
      sums[j + i] += sum[i] + block.count * o;
      sums[width + j + i] += squares[i] + o * (2.0 * sum[i] + block.count * o);
    }
  }
}

// Runs a body per task, each with `size` zeroed sums of its own, and returns their totals.
template <typename T, typename Body>
std::vector<T> SumOverTasks(ffi::ThreadPool& pool, const Layer& layer, int64_t size, Body body) {
  const int64_t tasks = layer.Tasks();
  std::vector<T> sums(tasks * size);
  ParallelFor(pool, layer.rows * layer.in * layer.out / kWorkPerThread, tasks,
              [&](int64_t task) { body(task, sums.data() + task * size); });
  for (int64_t task = 1; task < tasks; ++task)
    for (int64_t i = 0; i < size; ++i) sums[i] += sums[task * size + i];
  sums.resize(size);
  return sums;
}

// `moments` [2, out] gets the mean and the biased variance of s W, if the layer has a norm.
inline void Forward(ffi::ThreadPool& pool, const Layer& layer, Dropout dropout, float* out,
                    uint8_t* mask, float* moments) {
  const int64_t width = layer.out;
  const auto strips = Strips(layer.kernel, layer.in, width, width, 1);
  PreferHugePages(out, layer.rows * width * sizeof(float));
  const auto sums = SumOverTasks<double>(pool, layer, 2 * width, [&](int64_t task, double* sums) {
    for (Blocks block(layer, task); block.Next(out, width);) {
      block.Multiply(strips);
      if (layer.norm) AddMoments(block, sums);
      for (int64_t r = 0; r < block.count; ++r) {
        const int64_t row = block.rows[r], at = row * width;
        const float* y = block.y + r * block.y_step;
        if (layer.norm) std::memcpy(out + at, y, width * sizeof(float));
        else Activate(layer, dropout, row, y, nullptr, layer.bias, out + at, mask + at / 8);
      }
    }
  });
  for (int64_t j = 0; j < width; ++j) {
    const double mean = sums[j] / layer.rows;
    moments[j] = mean;
    moments[width + j] = std::max(sums[width + j] / layer.rows - mean * mean, 0.0);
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
      Activate(layer, dropout, row, out + at, gain.data(), shift.data(), out + at, mask + at / 8);
  });
}

struct Gradients {
  const float* out;
  float* s;  // none if it is not wanted
  float *kernel, *bias, *norm;
};

// Computes s W again, stores it less its mean in `centred`, and adds the column sums of g and of
// g times that: what batch norm's gradient needs before it can start on any row.
JGCN_AVX2 inline void NormSums(Blocks& block, const float* mean, const uint8_t* mask,
                               const float* gradient, float* centred, double* sums) {
  const int64_t width = block.layer.out;
  const float keep_scale = block.layer.keep_scale;
  float* const plain = block.y + (kBlock - 1) * block.y_step;  // Reused once that row is read.
  for (int64_t r = 0; r < block.count; ++r)
    for (int64_t j = 0; j < width; j += 8)
      _mm256_storeu_ps(centred + block.rows[r] * width + j,
                       _mm256_loadu_ps(block.y + r * block.y_step + j) - _mm256_loadu_ps(mean + j));
  float* const weighted = block.y;
  std::memset(plain, 0, width * sizeof(float));
  std::memset(weighted, 0, width * sizeof(float));
  for (int64_t r = 0; r < block.count; ++r) {
    for (int64_t j = 0, at = block.rows[r] * width; j < width; j += 8, at += 8) {
      const __m256 g = Masked(gradient + at, mask[at / 8], keep_scale);
      _mm256_storeu_ps(plain + j, _mm256_loadu_ps(plain + j) + g);
      _mm256_storeu_ps(weighted + j, _mm256_loadu_ps(weighted + j) + g * _mm256_loadu_ps(centred + at));
    }
  }
  for (int64_t j = 0; j < width; j += 8) {
    AddTo(sums + j, _mm256_loadu_ps(plain + j));
    AddTo(sums + width + j, _mm256_loadu_ps(weighted + j));
  }
}

// Puts the gradient of s W into the block's y. With a norm that is `terms`[0] g + `terms`[1]
// centred + `terms`[2]; without, it is g, whose column sums go to `bias`.
JGCN_AVX2 inline void ProductGradient(Blocks& block, const uint8_t* mask, const float* gradient,
                                      const float* centred, const float* terms, float* bias) {
  const int64_t width = block.layer.out;
  const float keep_scale = block.layer.keep_scale;
  for (int64_t r = 0; r < block.count; ++r) {
    float* const y = block.y + r * block.y_step;
    for (int64_t j = 0, at = block.rows[r] * width; j < width; j += 8, at += 8) {
      __m256 g = Masked(gradient + at, mask[at / 8], keep_scale);
      if (terms) {
        g = g * _mm256_loadu_ps(terms + j) + _mm256_loadu_ps(terms + 2 * width + j) +
            _mm256_loadu_ps(centred + at) * _mm256_loadu_ps(terms + width + j);
      } else {
        _mm256_storeu_ps(bias + j, _mm256_loadu_ps(bias + j) + g);
      }
      _mm256_storeu_ps(y + j, g);
    }
  }
}

// `centred` [rows, out] is scratch for a layer with a norm. It may be the memory of `d.s`.
inline void Backward(ffi::ThreadPool& pool, const Layer& layer, const uint8_t* mask,
                     const float* moments, float* centred, const Gradients& d) {
  const int64_t in = layer.in, width = layer.out;
  if (d.s) PreferHugePages(d.s, layer.rows * in * sizeof(float));
  std::vector<float> terms(3 * width);
  if (layer.norm) {
    const auto strips = Strips(layer.kernel, in, width, width, 1);
    const auto sums = SumOverTasks<double>(pool, layer, 2 * width, [&](int64_t task, double* sums) {
      for (Blocks block(layer, task); block.Next();) {
        block.Multiply(strips);
        NormSums(block, moments, mask, d.out, centred, sums);
      }
    });
    for (int64_t j = 0; j < width; ++j) {
      const double inverse = 1 / std::sqrt(double(moments[width + j]) + layer.epsilon);
      d.norm[j] = sums[width + j] * inverse;
      d.norm[width + j] = sums[j];
      terms[j] = layer.norm[j] * inverse;
      terms[width + j] = -terms[j] * inverse * inverse * sums[width + j] / layer.rows;
      terms[2 * width + j] = -terms[j] * sums[j] / layer.rows;
    }
  }

  const auto transposed = d.s ? Strips(layer.kernel, width, in, 1, width) : std::vector<float>();
  const auto sums = SumOverTasks<float>(pool, layer, (in + 1) * width, [&](int64_t task, float* sums) {
    for (Blocks b(layer, task); b.Next(d.s, in);) {
      ProductGradient(b, mask, d.out, centred, layer.norm ? terms.data() : nullptr, sums + in * width);
      Product<true>({b.s, 1, b.s_step}, {b.y, b.y_step, kStrip}, in, b.count, width, sums, width);
      if (!d.s) continue;
      const View kernel{transposed.data(), kStrip, kStrip * width};
      Product<false>({b.y, b.y_step, 1}, kernel, b.EvenCount(), width, in, b.s, b.s_step);
      for (int64_t r = 0; r < b.count; ++r)
        std::memcpy(d.s + b.rows[r] * in, b.s + r * b.s_step, in * sizeof(float));
    }
  });
  std::copy_n(sums.data(), in * width, d.kernel);
  std::copy_n(sums.data() + in * width, width, d.bias);
}

}  // namespace jgcn::dense
