// The kernels as XLA FFI calls. library.py registers them. An optional array is passed empty.

#include "csr.h"
#if defined(JGCN_SIMD)
#include "attention.h"
#include "dense.h"
#include "hops.h"
#include "power_mean.h"
#include "softmax.h"
#include "wide.h"
#endif

#define JGCN_EXPORT extern "C" __attribute__((visibility("default")))

namespace jgcn {
namespace {

using Floats = ffi::Buffer<ffi::F32>;
using Indices = ffi::Buffer<ffi::S32>;
using Unsigned = ffi::Buffer<ffi::U32>;
using Bytes = ffi::Buffer<ffi::U8>;
using ffi::Result;

template <typename Buffer>
auto* Optional(const Buffer& buffer) {
  return buffer.element_count() ? buffer.typed_data() : nullptr;
}

template <typename T>
csr::Product<T> Product(Indices starts, Indices columns, const T* values, const T* x, T* y,
                        ffi::AnyBuffer::Dimensions shape) {
  return {starts.typed_data(), columns.typed_data(), values, x, y,
          int64_t(starts.element_count()) - 1, shape[shape.size() - 2],
          int64_t(columns.element_count()), shape.back()};
}

// values [entries] or [..., entries], x [..., columns, width] -> y [..., rows, width]
ffi::Error Multiply(ffi::ThreadPool pool, Indices starts, Indices columns, ffi::AnyBuffer values,
                    ffi::AnyBuffer x, Result<ffi::AnyBuffer> y) {
  if (y->element_count() == 0) return ffi::Error::Success();
  const auto run = [&](auto* out) {
    using T = std::remove_pointer_t<decltype(out)>;
    const auto p = Product<T>(starts, columns, values.typed_data<T>(), x.typed_data<T>(), out, x.dimensions());
    csr::Multiply(pool, p, y->element_count() / (p.num_rows * p.width), values.dimensions().size() == 1);
    return ffi::Error::Success();
  };
  if (x.element_type() == ffi::F32) return run(y->typed_data<float>());
  if (x.element_type() == ffi::F64) return run(y->typed_data<double>());
  return ffi::Error::InvalidArgument("The CSR kernel takes float32 or float64.");
}

ffi::Error Mix(ffi::ThreadPool pool, Indices starts, Indices columns, Floats values, Floats x,
               Floats anchor, Floats scale, Indices hops, Indices limit, Indices order, Result<Floats> y) {
  auto p = Product(starts, columns, values.typed_data(), x.typed_data(), y->typed_data(), x.dimensions());
  p.scale = *scale.typed_data();
  p.anchor = Optional(anchor);
  p.reach = {Optional(hops), *limit.typed_data()};
  if (order.element_count()) csr::MultiplyInOrder(pool, p, order.typed_data(), order.element_count());
  else csr::Multiply(pool, p, 1, true);
  return ffi::Error::Success();
}

// Gives XLA an array that it does not fill first.
ffi::Error Unfilled(ffi::RemainingArgs, Result<ffi::AnyBuffer>, int32_t) { return ffi::Error::Success(); }

// A breadth-first search from `nodes` along the entries, which stops after `most` hops.
ffi::Error Hops(ffi::ThreadPool, Indices starts, Indices columns, Indices nodes,
                Result<Indices> result, int32_t most) {
  const uint32_t size = result->element_count();
  const auto start = [&](int64_t row) {
    return std::clamp<int64_t>(starts.typed_data()[row], 0, columns.element_count());
  };
  int32_t* const hops = result->typed_data();
  std::fill_n(hops, size, most);
  std::vector<uint32_t> queue;
  queue.reserve(size);
  const auto visit = [&](uint32_t node, int32_t distance) {
    if (node < size && hops[node] > distance) hops[node] = distance, queue.push_back(node);
  };
  for (size_t i = 0; i < nodes.element_count(); ++i) visit(nodes.typed_data()[i], 0);
  for (size_t i = 0; i < queue.size() && queue.size() < size && hops[queue[i]] + 1 < most; ++i)
    for (int64_t row = queue[i], e = start(row), end = start(row + 1); e < end; ++e)
      visit(columns.typed_data()[e], hops[row] + 1);
  return ffi::Error::Success();
}

#if defined(JGCN_SIMD)
dense::Layer Layer(Floats s, Floats side, Floats kernel, Floats bias, Floats norm, Floats keep_scale,
                   Indices hops, Indices limit, float epsilon, bool per_row) {
  const int64_t more = side.element_count() ? side.dimensions()[1] : 0;
  return {s.dimensions()[0], s.dimensions()[1] + more, bias.dimensions()[0], more, s.typed_data(),
          Optional(side), Optional(kernel), bias.typed_data(), per_row ? nullptr : Optional(norm),
          per_row ? norm.typed_data() : nullptr, epsilon, *keep_scale.typed_data(),
          {Optional(hops), *limit.typed_data()}};
}

dense::Dropout Dropout(Unsigned key, Unsigned dropped) {
  return {{key.typed_data()[0], key.typed_data()[key.element_count() - 1]}, *dropped.typed_data()};
}

ffi::Error PowerMean(ffi::ThreadPool pool, Indices starts, Indices columns, Floats values,
                     Indices x_starts, Indices x_nodes, Floats x_values, Unsigned key, Unsigned dropped,
                     Floats keep_scale, Result<Floats> y, int32_t steps) {
  const auto matrix = [&](Indices starts, Indices columns, Floats values) {
    return Product<float>(starts, columns, values.typed_data(), nullptr, nullptr, y->dimensions());
  };
  power_mean::Run(pool, matrix(starts, columns, values), matrix(x_starts, x_nodes, x_values), steps,
                  Dropout(key, dropped), *keep_scale.typed_data(), y->typed_data());
  return ffi::Error::Success();
}

ffi::Error Forward(ffi::ThreadPool pool, Floats s, Floats side, Floats kernel, Floats bias, Floats norm,
                   Floats keep_scale, Indices hops, Indices limit, Unsigned key, Unsigned dropped,
                   Result<Floats> out, Result<Floats> moments, Result<Bytes> mask, float epsilon,
                   int32_t per_row) {
  const auto layer = Layer(s, side, kernel, bias, norm, keep_scale, hops, limit, epsilon, per_row);
  const auto run = layer.IsRagged() ? dense::Forward<true> : dense::Forward<false>;
  run(pool, layer, Dropout(key, dropped), out->typed_data(), mask->typed_data(), moments->typed_data());
  return ffi::Error::Success();
}

ffi::Error Backward(ffi::ThreadPool pool, Floats s, Floats side, Floats kernel, Floats bias, Floats norm,
                    Floats keep_scale, Indices hops, Indices limit, Floats moments, Bytes mask,
                    Floats d_out, Result<Floats> d_s, Result<Floats> d_side, Result<Floats> d_kernel,
                    Result<Floats> d_bias, Result<Floats> d_norm, Result<Floats> scratch,
                    float epsilon, int32_t per_row) {
  const auto layer = Layer(s, side, kernel, bias, norm, keep_scale, hops, limit, epsilon, per_row);
  const auto run = layer.IsRagged() ? dense::Backward<true> : dense::Backward<false>;
  run(pool, layer, mask.typed_data(), moments.typed_data(),
      scratch->element_count() ? scratch->typed_data() : d_s->typed_data(),
      {d_out.typed_data(), Optional(*d_s), Optional(*d_side), d_kernel->typed_data(),
       d_bias->typed_data(), d_norm->typed_data()});
  return ffi::Error::Success();
}

dense::Layer Wide(Floats x, Floats other) {
  return {x.dimensions()[0], x.dimensions()[1], other.dimensions()[1], 0, x.typed_data(), nullptr,
          other.typed_data()};
}

ffi::Error WideForward(ffi::ThreadPool pool, Floats x, Floats kernel, Result<Floats> y) {
  wide::Forward(pool, Wide(x, kernel), y->typed_data());
  return ffi::Error::Success();
}

ffi::Error WideBackward(ffi::ThreadPool pool, Floats x, Floats d_y, Result<Floats> d_kernel) {
  wide::Backward(pool, Wide(x, d_y), d_y.typed_data(), d_kernel->typed_data());
  return ffi::Error::Success();
}

hops::Sum HopSum(Floats kernels, Floats table, Indices rows, Indices first, bool rectifies) {
  const auto stored = table.dimensions(), each = kernels.dimensions();
  return {table.typed_data(), rows.typed_data(), stored[0], stored[1], int64_t(rows.element_count()),
          *first.typed_data(), each[0], stored[2], each[2], rectifies};
}

ffi::Error HopsForward(ffi::ThreadPool pool, Floats kernels, Floats table, Indices rows, Indices first,
                       Result<Floats> out, Result<Bytes> masks, int32_t rectifies) {
  hops::Forward(pool, HopSum(kernels, table, rows, first, rectifies), kernels.typed_data(),
                out->typed_data(), masks->typed_data());
  return ffi::Error::Success();
}

ffi::Error HopsBackward(ffi::ThreadPool pool, Floats kernels, Floats table, Indices rows, Indices first,
                        Bytes masks, Floats d_out, Result<Floats> d_kernels) {
  hops::Backward(pool, HopSum(kernels, table, rows, first, true), masks.typed_data(), d_out.typed_data(),
                 d_kernels->typed_data());
  return ffi::Error::Success();
}

ffi::Error SoftmaxScores(ffi::ThreadPool pool, Floats logits, Indices labels, Result<Floats> losses,
                         Result<Indices> predicted, Result<Floats> largest, Result<Floats> log_totals) {
  softmax::Run(pool, logits.typed_data(), labels.typed_data(), labels.element_count(), logits.dimensions().back(),
               {losses->typed_data(), predicted->typed_data(), largest->typed_data(), log_totals->typed_data()});
  return ffi::Error::Success();
}

auto BindHops() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Floats>().Arg<Floats>().Arg<Indices>().Arg<Indices>();
}

auto BindWide() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Floats>().Arg<Floats>().Ret<Floats>(); }

auto BindLayer() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Floats>().Arg<Floats>().Arg<Floats>()
      .Arg<Floats>().Arg<Floats>().Arg<Floats>().Arg<Indices>().Arg<Indices>();
}

attention::Pattern Pattern(Indices starts, Indices columns) {
  return {starts.typed_data(), columns.typed_data(), int64_t(starts.element_count()) - 1,
          int64_t(columns.element_count())};
}

attention::Problem Problem(Floats z, Floats scores, Floats weights, Indices hops, Indices limit) {
  return {z.typed_data(), scores.typed_data(), weights.typed_data(), z.dimensions()[1],
          scores.dimensions()[2], {Optional(hops), *limit.typed_data()}};
}

ffi::Error Attend(ffi::ThreadPool pool, Indices starts, Indices columns, Floats z, Floats scores,
                  Floats weights, Indices hops, Indices limit, Result<Floats> out,
                  Result<Floats> log_sums) {
  attention::Forward(pool, Pattern(starts, columns), Problem(z, scores, weights, hops, limit),
                     out->typed_data(), log_sums->typed_data());
  return ffi::Error::Success();
}

ffi::Error AttendBackward(ffi::ThreadPool pool, Indices starts, Indices columns, Floats z, Floats scores,
                          Floats weights, Indices hops, Indices limit, Indices order, Floats out,
                          Floats log_sums, Floats d_out, Result<Floats> d_z, Result<Floats> d_scores,
                          Result<Floats> scratch) {
  attention::Backward(pool, Pattern(starts, columns), Problem(z, scores, weights, hops, limit),
                      {out.typed_data(), log_sums.typed_data(), d_out.typed_data(), order.typed_data(),
                       d_z->typed_data(), d_scores->typed_data(), scratch->typed_data()});
  return ffi::Error::Success();
}
#endif

auto BindMatrix() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Indices>().Arg<Indices>(); }

auto BindAttention() {
  return BindMatrix().Arg<Floats>().Arg<Floats>().Arg<Floats>().Arg<Indices>().Arg<Indices>();
}

}  // namespace

#define JGCN_HANDLER(name, function, binding)                \
  JGCN_EXPORT XLA_FFI_Error* name(XLA_FFI_CallFrame* frame) { \
    static auto* handler = binding.To(function).release();   \
    return handler->Call(frame);                             \
  }

JGCN_HANDLER(jgcn_csr_product, Multiply,
             BindMatrix().Arg<ffi::AnyBuffer>().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>())
JGCN_HANDLER(jgcn_csr_mix, Mix,
             BindMatrix().Arg<Floats>().Arg<Floats>().Arg<Floats>().Arg<Floats>().Arg<Indices>()
                 .Arg<Indices>().Arg<Indices>().Ret<Floats>())
JGCN_HANDLER(jgcn_csr_hops, Hops, BindMatrix().Arg<Indices>().Ret<Indices>().Attr<int32_t>("most"))
JGCN_HANDLER(jgcn_unfilled, Unfilled,
             ffi::Ffi::Bind().RemainingArgs().Ret<ffi::AnyBuffer>().Attr<int32_t>("index"))
#if defined(JGCN_SIMD)
JGCN_HANDLER(jgcn_dense_forward, Forward,
             BindLayer().Arg<Unsigned>().Arg<Unsigned>().Ret<Floats>().Ret<Floats>().Ret<Bytes>()
                 .Attr<float>("epsilon").Attr<int32_t>("per_row"))
JGCN_HANDLER(jgcn_dense_backward, Backward,
             BindLayer().Arg<Floats>().Arg<Bytes>().Arg<Floats>().Ret<Floats>().Ret<Floats>()
                 .Ret<Floats>().Ret<Floats>().Ret<Floats>().Ret<Floats>().Attr<float>("epsilon")
                 .Attr<int32_t>("per_row"))
JGCN_HANDLER(jgcn_wide_forward, WideForward, BindWide())
JGCN_HANDLER(jgcn_wide_backward, WideBackward, BindWide())
JGCN_HANDLER(jgcn_hops_forward, HopsForward, BindHops().Ret<Floats>().Ret<Bytes>().Attr<int32_t>("rectifies"))
JGCN_HANDLER(jgcn_hops_backward, HopsBackward, BindHops().Arg<Bytes>().Arg<Floats>().Ret<Floats>())
JGCN_HANDLER(jgcn_softmax_scores, SoftmaxScores,
             ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Floats>().Arg<Indices>().Ret<Floats>().Ret<Indices>()
                 .Ret<Floats>().Ret<Floats>())
JGCN_HANDLER(jgcn_power_mean, PowerMean,
             BindMatrix().Arg<Floats>().Arg<Indices>().Arg<Indices>().Arg<Floats>().Arg<Unsigned>()
                 .Arg<Unsigned>().Arg<Floats>().Ret<Floats>().Attr<int32_t>("steps"))
JGCN_HANDLER(jgcn_attention_forward, Attend, BindAttention().Ret<Floats>().Ret<Floats>())
JGCN_HANDLER(jgcn_attention_backward, AttendBackward,
             BindAttention().Arg<Indices>().Arg<Floats>().Arg<Floats>().Arg<Floats>().Ret<Floats>()
                 .Ret<Floats>().Ret<Floats>())
#endif

JGCN_EXPORT int jgcn_has_simd() { return HasSimd(); }

JGCN_EXPORT void jgcn_add_running_programs(int count) { programs_running += count; }

// Lets the loader refuse a library that was built from other sources.
JGCN_EXPORT uint32_t jgcn_source_checksum() { return JGCN_SOURCE_CHECKSUM; }

}  // namespace jgcn
