// y = scale A x + (1 - scale) anchor, for a CSR matrix A and a dense x.
//
// Work is cut into tasks of equal cost (rows plus entries), so a hub's row is shared among
// threads. The cuts depend on the matrix alone, so the result has the same bits on any number
// of threads and in any batch. Indices are checked as they are read: an entry that points
// outside a buffer counts as zero.
#pragma once

#include <cstring>
#include <vector>

#include "parallel.h"

namespace jgcn::csr {

constexpr int64_t kTaskCost = 4096;             // rows plus entries in a task
constexpr int64_t kWorkPerThread = 1 << 20;     // multiply-adds that repay waking a thread
constexpr int64_t kPrefetchAboveBytes = 1 << 20;  // a smaller x stays in a core's own cache
constexpr int64_t kPrefetchEntries = 8;         // how far ahead to ask for rows of x
constexpr int kMaxVectors = 8;                  // sums held in registers at once
constexpr int64_t kStripBytes = 128;            // of each row of x, in one strip
constexpr int64_t kCacheBytes = 4 << 20;        // about what stays near a core
constexpr int64_t kReadsPerCopy = 24;           // of a row of x, that repay copying it to a strip

template <typename T>
struct Product {
  const int32_t* starts;
  const int32_t* columns;
  const T* values;
  const T* x;
  T* y;
  int64_t num_rows, num_columns, num_entries, width;
  T scale = 1;
  const T* anchor = nullptr;  // shaped like y; none counts as zero
  Reach reach;                // the other rows are set to zero
  int64_t stride = width;     // from row to row of y and the anchor

  int64_t Start(int64_t row) const { return std::clamp<int64_t>(starts[row], 0, num_entries); }
};

// A place in the matrix: the next entry to read, and the row it is added to.
struct Cut {
  int64_t row, entry;
};

// The place that is `cost` steps into the matrix, a step being an entry or the end of a row.
template <typename T>
Cut CutAt(const Product<T>& p, int64_t cost) {
  int64_t low = 0, high = p.num_rows;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (p.Start(middle + 1) + middle < cost) low = middle + 1; else high = middle;
  }
  return {low, std::clamp<int64_t>(cost - low, 0, p.num_entries)};
}

// Sums entries [begin, end) over kCount vectors of kBytes, starting at column `offset`. If
// kLast, the last of them ends with the row, where it may overlap the one before it.
template <typename T, int kBytes, int kCount, bool kPrefetch, bool kLast = false>
JGCN_INLINE void SumTile(const Product<T>& p, int64_t begin, int64_t end, int64_t offset,
                         const T* anchor, T* out) {
  typedef T Vector __attribute__((vector_size(kBytes), aligned(sizeof(T)), may_alias));
  constexpr int64_t kLanes = kBytes / sizeof(T);
  const int64_t last = kLast ? p.width - kLanes - offset : (kCount - 1) * kLanes;
  Vector sums[kCount] = {};
  for (int64_t e = begin; e < end; ++e) {
    if (kPrefetch) {
      const uint32_t ahead = p.columns[std::min(e + kPrefetchEntries, p.num_entries - 1)];
      const uintptr_t address = uintptr_t(p.x) + (ahead * p.width + offset) * sizeof(T);
#pragma GCC unroll 8
      for (int byte = 0; byte < kBytes * kCount; byte += 64)
        __builtin_prefetch(reinterpret_cast<const void*>(address + byte));
    }
    const uint32_t column = p.columns[e];
    if (column >= p.num_columns) continue;
    const T* source = p.x + column * p.width + offset;
    const T value = p.values[e];
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i)
      sums[i] += value * *reinterpret_cast<const Vector*>(source + (i < kCount - 1 ? i * kLanes : last));
  }
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) {
    const int64_t at = offset + (i < kCount - 1 ? i * kLanes : last);
    Vector sum = p.scale * sums[i];
    if (anchor) sum += (1 - p.scale) * *reinterpret_cast<const Vector*>(anchor + at);
    *reinterpret_cast<Vector*>(out + at) = sum;
  }
}

// Sums entries [begin, end) over the whole width, which is at least one vector of kBytes.
template <typename T, int kBytes, bool kPrefetch>
JGCN_INLINE void SumRow(const Product<T>& p, int64_t begin, int64_t end, const T* anchor, T* out) {
  constexpr int64_t kLanes = kBytes / sizeof(T);
  int64_t offset = 0;
  for (; p.width - offset >= kMaxVectors * kLanes; offset += kMaxVectors * kLanes)
    SumTile<T, kBytes, kMaxVectors, kPrefetch>(p, begin, end, offset, anchor, out);
  if (offset == p.width) return;
  switch ((p.width - offset + kLanes - 1) / kLanes) {
    case 1: SumTile<T, kBytes, 1, kPrefetch, true>(p, begin, end, offset, anchor, out); break;
    case 2: SumTile<T, kBytes, 2, kPrefetch, true>(p, begin, end, offset, anchor, out); break;
    case 3: SumTile<T, kBytes, 3, kPrefetch, true>(p, begin, end, offset, anchor, out); break;
    case 4: SumTile<T, kBytes, 4, kPrefetch, true>(p, begin, end, offset, anchor, out); break;
    case 5: SumTile<T, kBytes, 5, kPrefetch, true>(p, begin, end, offset, anchor, out); break;
    case 6: SumTile<T, kBytes, 6, kPrefetch, true>(p, begin, end, offset, anchor, out); break;
    case 7: SumTile<T, kBytes, 7, kPrefetch, true>(p, begin, end, offset, anchor, out); break;
    case 8: SumTile<T, kBytes, 8, kPrefetch, true>(p, begin, end, offset, anchor, out); break;
  }
}

// Writes the rows that end between two cuts, and puts the share of the row left open in `open`.
template <typename T, int kBytes, bool kPrefetch>
JGCN_INLINE void SumRows(const Product<T> p, Cut from, Cut to, T* open) {
  int64_t begin = from.entry;
  for (int64_t row = from.row; row <= to.row; ++row) {
    const bool closed = row < to.row;
    const int64_t end = closed ? p.Start(row + 1) : to.entry;
    T* out = closed ? p.y + row * p.stride : open;
    const T* anchor = closed && p.anchor ? p.anchor + row * p.stride : nullptr;
    if (row < p.num_rows && p.reach.Has(row)) {
      SumRow<T, kBytes, kPrefetch>(p, begin, end, anchor, out);
    } else {
      std::memset(out, 0, p.width * sizeof(T));
    }
    begin = end;
  }
}

template <typename T, int kBytes>
JGCN_INLINE void RunTask(const Product<T>& p, Cut from, Cut to, T* open) {
  const int64_t row_bytes = p.width * sizeof(T);
  if (row_bytes < kBytes) {
    if constexpr (kBytes > sizeof(T)) RunTask<T, kBytes / 2>(p, from, to, open);
  } else if (kBytes >= 16 && row_bytes * p.num_columns > kPrefetchAboveBytes) {
    SumRows<T, kBytes, kBytes >= 16>(p, from, to, open);
  } else {
    SumRows<T, kBytes, false>(p, from, to, open);
  }
}

template <typename T>
using Task = void (*)(const Product<T>&, Cut, Cut, T*);

// 128-bit vectors: SSE2 on x86-64, NEON on Arm.
template <typename T>
void BaselineTask(const Product<T>& p, Cut from, Cut to, T* open) {
  RunTask<T, 16>(p, from, to, open);
}

#if defined(__x86_64__)
template <typename T>
JGCN_SIMD void Avx2Task(const Product<T>& p, Cut from, Cut to, T* open) {
  RunTask<T, 32>(p, from, to, open);
}
#endif

template <typename T>
Task<T> BestTask() {
#if defined(__x86_64__)
  if (HasSimd()) return Avx2Task<T>;
#endif
  return BaselineTask<T>;
}

// A wide x whose rows are read many times each, as with sparse features, is cut into strips of
// columns. A copy of one strip stays in the cache, where x does not.
template <typename T>
int64_t CountStrips(const Product<T>& p) {
  const int64_t strips = p.width * sizeof(T) / kStripBytes, bytes = p.num_columns * kStripBytes;
  const bool repays = p.num_entries >= kReadsPerCopy * std::max(p.num_columns, p.num_rows);
  return repays && strips >= 4 && bytes <= kCacheBytes && strips * bytes > kCacheBytes ? strips : 1;
}

// The product for `width` columns from `offset` on. It holds until this thread's next call.
template <typename T>
Product<T> Strip(Product<T> p, int64_t offset, int64_t width) {
  thread_local std::vector<T, LineAllocator<T>> memory;
  memory.resize(p.num_columns * width);
  T* copy = memory.data();
  for (int64_t row = 0; row < p.num_columns; ++row)
    std::copy_n(p.x + row * p.width + offset, width, copy + row * width);
  p.x = copy, p.width = width, p.y += offset;
  if (p.anchor) p.anchor += offset;
  return p;
}

template <typename T>
void Multiply(ffi::ThreadPool& pool, const Product<T>& first, int64_t batch, bool shared_values) {
  static const Task<T> task = BestTask<T>();
  const int64_t cost = first.num_rows + first.num_entries, width = first.width;
  const int64_t tasks = (cost + kTaskCost - 1) / kTaskCost;
  std::vector<Cut> cuts(tasks + 1);
  for (int64_t t = 0; t <= tasks; ++t) cuts[t] = CutAt(first, std::min(t * kTaskCost, cost));

  std::vector<T> open(batch * tasks * width);
  PreferHugePages(first.y, batch * first.num_rows * width * sizeof(T));
  const auto member = [&](int64_t b) {
    Product<T> p = first;
    p.values += shared_values ? 0 : b * p.num_entries;
    p.x += b * p.num_columns * width;
    p.y += b * p.num_rows * width;
    return p;
  };
  const int64_t threads = batch * cost * width / kWorkPerThread, strips = CountStrips(first);
  if (strips == 1) {
    ParallelFor(pool, threads, batch * tasks, [&](int64_t i) {
      task(member(i / tasks), cuts[i % tasks], cuts[i % tasks + 1], &open[i * width]);
    });
  } else {
    ParallelFor(pool, threads, batch * strips, [&](int64_t i) {
      const int64_t b = i / strips, step = kStripBytes / sizeof(T), offset = i % strips * step;
      const bool is_last = i % strips == strips - 1;
      const Product<T> p = Strip(member(b), offset, is_last ? width - offset : step);
      for (int64_t t = 0; t < tasks; ++t)
        task(p, cuts[t], cuts[t + 1], &open[(b * tasks + t) * width + offset]);
    });
  }

  for (int64_t i = 0; i < batch * tasks; ++i) {
    const int64_t row = cuts[i % tasks + 1].row;
    if (row == first.num_rows) continue;
    T* out = first.y + (i / tasks * first.num_rows + row) * width;
    for (int64_t w = 0; w < width; ++w) out[w] += open[i * width + w];
  }
}

// The same, taking whole rows in this order. If rows with the same columns follow each other, those
// rows of x are in the cache. `order` has each row once, among numbers that are out of range.
template <typename T>
void MultiplyInOrder(ffi::ThreadPool& pool, const Product<T>& p, const int32_t* order, int64_t length) {
  static const Task<T> task = BestTask<T>();
  constexpr int64_t kRows = 256, kRowsAhead = 2;
  const auto at = [&](int64_t i) -> uint32_t { return i < length ? order[i] : -1; };
  PreferHugePages(p.y, p.num_rows * p.width * sizeof(T));
  ParallelFor(pool, p.num_entries * p.width / kWorkPerThread, (length + kRows - 1) / kRows, [&](int64_t t) {
    std::vector<T> nothing(p.width);
    for (int64_t i = t * kRows; i < (t + 1) * kRows; ++i) {
      if (const int64_t later = at(i + 2 * kRowsAhead); later < p.num_rows) __builtin_prefetch(p.starts + later);
      if (const int64_t next = at(i + kRowsAhead); next < p.num_rows) {
        for (int64_t e = p.Start(next), end = std::min(p.Start(next + 1), e + 64); e < end; e += 16)
          __builtin_prefetch(p.columns + e), __builtin_prefetch(p.values + e);
        for (int64_t j = 0; j < p.width; j += 16) {
          __builtin_prefetch(p.y + next * p.stride + j, 1);
          if (p.anchor) __builtin_prefetch(p.anchor + next * p.stride + j);
        }
      }
      if (const int64_t next = at(i + 1); next < p.num_rows)
        for (int64_t e = p.Start(next), end = std::min(p.Start(next + 1), e + kPrefetchEntries); e < end; ++e)
          for (int64_t j = 0; j < std::min<int64_t>(p.width, 64); j += 16)
            __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(p.x + j) + uint32_t(p.columns[e]) * p.width * sizeof(T)));
      if (const int64_t row = at(i); row < p.num_rows) {
        Product<T> own = p;
        own.num_entries = p.Start(row + 1);  // So that it fetches nothing for the row that follows in memory.
        task(own, {row, p.Start(row)}, {row + 1, own.num_entries}, nothing.data());
      }
    }
  });
}

}  // namespace jgcn::csr
