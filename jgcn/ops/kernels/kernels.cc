// The kernels as XLA FFI calls. library.py registers them. An optional array is passed empty.

#include "csr.h"
#if defined(__x86_64__)
#include "dense.h"
#endif

#define JGCN_EXPORT extern "C" __attribute__((visibility("default")))

namespace jgcn {
namespace {

using Floats = ffi::Buffer<ffi::F32>;
using Indices = ffi::Buffer<ffi::S32>;
using Words = ffi::Buffer<ffi::U32>;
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
               Floats anchor, Floats scale, Indices hops, Indices limit, Result<Floats> y) {
  auto p = Product(starts, columns, values.typed_data(), x.typed_data(), y->typed_data(), x.dimensions());
  p.scale = *scale.typed_data();
  p.anchor = Optional(anchor);
  p.reach = {Optional(hops), *limit.typed_data()};
  csr::Multiply(pool, p, 1, true);
  return ffi::Error::Success();
}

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

#if defined(__x86_64__)
dense::Layer Layer(Floats s, Floats kernel, Floats bias, Floats norm, Floats keep_scale,
                   Indices hops, Indices limit, float epsilon) {
  return {s.dimensions()[0], s.dimensions()[1], kernel.dimensions()[1], s.typed_data(),
          kernel.typed_data(), bias.typed_data(), Optional(norm), epsilon, *keep_scale.typed_data(),
          {Optional(hops), *limit.typed_data()}};
}

ffi::Error Forward(ffi::ThreadPool pool, Floats s, Floats kernel, Floats bias, Floats norm,
                   Floats keep_scale, Indices hops, Indices limit, Words key, Words dropped,
                   Result<Floats> out, Result<Bytes> mask, Result<Floats> moments, float epsilon) {
  dense::Forward(pool, Layer(s, kernel, bias, norm, keep_scale, hops, limit, epsilon),
                 {{key.typed_data()[0], key.typed_data()[key.element_count() - 1]}, *dropped.typed_data()},
                 out->typed_data(), mask->typed_data(), moments->typed_data());
  return ffi::Error::Success();
}

ffi::Error Backward(ffi::ThreadPool pool, Floats s, Floats kernel, Floats bias, Floats norm,
                    Floats keep_scale, Indices hops, Indices limit, Bytes mask, Floats moments,
                    Floats d_out, Result<Floats> d_s, Result<Floats> d_kernel, Result<Floats> d_bias,
                    Result<Floats> d_norm, Result<Floats> scratch, float epsilon) {
  dense::Backward(pool, Layer(s, kernel, bias, norm, keep_scale, hops, limit, epsilon),
                  mask.typed_data(), moments.typed_data(),
                  scratch->element_count() ? scratch->typed_data() : d_s->typed_data(),
                  {d_out.typed_data(), Optional(*d_s), d_kernel->typed_data(), d_bias->typed_data(),
                   d_norm->typed_data()});
  return ffi::Error::Success();
}

auto BindLayer() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Floats>().Arg<Floats>().Arg<Floats>()
      .Arg<Floats>().Arg<Floats>().Arg<Indices>().Arg<Indices>();
}
#endif

auto BindMatrix() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Indices>().Arg<Indices>(); }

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
                 .Arg<Indices>().Ret<Floats>())
JGCN_HANDLER(jgcn_csr_hops, Hops, BindMatrix().Arg<Indices>().Ret<Indices>().Attr<int32_t>("most"))
#if defined(__x86_64__)
JGCN_HANDLER(jgcn_dense_forward, Forward,
             BindLayer().Arg<Words>().Arg<Words>().Ret<Floats>().Ret<Bytes>().Ret<Floats>()
                 .Attr<float>("epsilon"))
JGCN_HANDLER(jgcn_dense_backward, Backward,
             BindLayer().Arg<Bytes>().Arg<Floats>().Arg<Floats>().Ret<Floats>().Ret<Floats>()
                 .Ret<Floats>().Ret<Floats>().Ret<Floats>().Attr<float>("epsilon"))
#endif

JGCN_EXPORT int jgcn_has_avx2() { return HasAvx2(); }

JGCN_EXPORT void jgcn_add_running_programs(int count) { programs_running += count; }

// Lets the loader refuse a library that was built from other sources.
JGCN_EXPORT uint32_t jgcn_source_checksum() { return JGCN_SOURCE_CHECKSUM; }

}  // namespace jgcn
