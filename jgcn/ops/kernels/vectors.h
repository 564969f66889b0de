// Eight floats or 32-bit words at a time, which is all that the fused kernels know of a processor.
//
// Both types have their arithmetic operators, with a scalar on either side. Code that uses them is
// marked JGCN_SIMD. A comparison gives Words whose lanes are all ones or all zeros.
#pragma once

#include <algorithm>
#include <cstdint>

#include "parallel.h"

#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

namespace jgcn {

constexpr int64_t kLanes = 8;

#define JGCN_OP JGCN_SIMD JGCN_INLINE

#if defined(__x86_64__)

constexpr int kRegisterBytes = 32;
using Vector = __m256;
typedef uint32_t Words __attribute__((vector_size(32)));

JGCN_OP Vector Splat(float x) { return _mm256_set1_ps(x); }
JGCN_OP Vector Load(const float* from) { return _mm256_loadu_ps(from); }
JGCN_OP void Store(float* to, Vector v) { _mm256_storeu_ps(to, v); }
JGCN_OP Words LaneNumbers() { return Words{0, 1, 2, 3, 4, 5, 6, 7}; }

// a b + c, rounded once.
JGCN_OP Vector Fma(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
// NaN where b is.
JGCN_OP Vector Max(Vector a, Vector b) { return _mm256_max_ps(a, b); }
JGCN_OP Vector Round(Vector v) { return _mm256_round_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
// 2^n, for whole numbers from -126 to 127.
JGCN_OP Vector PowerOfTwo(Vector n) { return Vector((Words(_mm256_cvtps_epi32(n)) + 127) << 23); }

// NaN counts as above zero, and as not zero.
JGCN_OP Words AboveZero(Vector v) { return Words(_mm256_cmp_ps(v, Vector{}, _CMP_NLE_UQ)); }
JGCN_OP Words NotZero(Vector v) { return Words(_mm256_cmp_ps(v, Vector{}, _CMP_NEQ_UQ)); }
// For numbers under 2^31.
JGCN_OP Words Below(Words w, uint32_t limit) {
  return Words(_mm256_cmpgt_epi32(_mm256_set1_epi32(limit), __m256i(w)));
}

// v in the lanes of the mask, and zero in the others.
JGCN_OP Vector Where(Words mask, Vector v) { return _mm256_and_ps(Vector(mask), v); }
JGCN_OP Vector BySign(Vector sign, Vector if_plus, Vector if_minus) {
  return _mm256_blendv_ps(if_plus, if_minus, sign);
}

// A mask as a bit per lane, and back.
JGCN_OP uint32_t ToBits(Words mask) { return _mm256_movemask_ps(Vector(mask)); }
JGCN_OP Words FromBits(uint32_t bits) {
  const Words each{1, 2, 4, 8, 16, 32, 64, 128};
  return Words((each & bits) == each);
}

JGCN_OP float Total(Vector v) {
  __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
  half += _mm_movehl_ps(half, half);
  return half[0] + half[1];
}

// The total of each vector, in its lane.
JGCN_OP Vector Totals(const Vector (&v)[kLanes]) {
  const Vector low = _mm256_hadd_ps(_mm256_hadd_ps(v[0], v[1]), _mm256_hadd_ps(v[2], v[3]));
  const Vector high = _mm256_hadd_ps(_mm256_hadd_ps(v[4], v[5]), _mm256_hadd_ps(v[6], v[7]));
  return _mm256_permute2f128_ps(low, high, 0x20) + _mm256_permute2f128_ps(low, high, 0x31);
}

// The first `count` lanes, which are fewer than all. The others are zero, and their memory is not read.
JGCN_OP Vector LoadFew(const float* from, int64_t count) {
  return _mm256_maskload_ps(from, __m256i(Below(LaneNumbers(), count)));
}

// In pieces, since AMD's masked store is slow.
JGCN_OP void StoreFew(float* to, Vector v, int64_t count) {
  __m128 rest = _mm256_castps256_ps128(v);
  if (count & 4) _mm_storeu_ps(to, rest), rest = _mm256_extractf128_ps(v, 1), to += 4;
  if (count & 2) _mm_storel_pi(reinterpret_cast<__m64*>(to), rest), rest = _mm_movehl_ps(rest, rest), to += 2;
  if (count & 1) *to = rest[0];
}

#else  // The same with NEON, in pairs of registers. GCC would keep one 32-byte vector in memory.

constexpr int kRegisterBytes = 16;

#define JGCN_OPERATOR(Type, op)                                                                       \
  friend JGCN_OP Type operator op(Type a, Type b) { return {a.low op b.low, a.high op b.high}; }      \
  friend JGCN_OP Type& operator op##=(Type& a, Type b) { return a = a op b; }

struct Vector {
  float32x4_t low, high;

  Vector() = default;
  JGCN_OP Vector(float32x4_t low, float32x4_t high) : low(low), high(high) {}
  JGCN_OP Vector(float x) : low(vdupq_n_f32(x)), high(low) {}
  JGCN_OP float operator[](int i) const { return i < 4 ? low[i] : high[i - 4]; }
  JGCN_OPERATOR(Vector, +)
  JGCN_OPERATOR(Vector, -)
  JGCN_OPERATOR(Vector, *)
};

struct Words {
  uint32x4_t low, high;

  JGCN_OP Words(uint32x4_t low, uint32x4_t high) : low(low), high(high) {}
  JGCN_OP Words(uint32_t x) : low(vdupq_n_u32(x)), high(low) {}
  JGCN_OP Words operator~() const { return {~low, ~high}; }
  JGCN_OPERATOR(Words, +)
  JGCN_OPERATOR(Words, *)
  JGCN_OPERATOR(Words, &)
  JGCN_OPERATOR(Words, ^)
  JGCN_OPERATOR(Words, >>)
};

#undef JGCN_OPERATOR

JGCN_OP Vector Splat(float x) { return x; }
JGCN_OP Vector Load(const float* from) { return {vld1q_f32(from), vld1q_f32(from + 4)}; }
JGCN_OP void Store(float* to, Vector v) { vst1q_f32(to, v.low), vst1q_f32(to + 4, v.high); }
JGCN_OP Words LaneNumbers() { return {uint32x4_t{0, 1, 2, 3}, uint32x4_t{4, 5, 6, 7}}; }

JGCN_OP Vector Fma(Vector a, Vector b, Vector c) {
  return {vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high)};
}
JGCN_OP Vector Max(Vector a, Vector b) { return {vmaxq_f32(a.low, b.low), vmaxq_f32(a.high, b.high)}; }
JGCN_OP Vector Round(Vector v) { return {vrndnq_f32(v.low), vrndnq_f32(v.high)}; }
JGCN_OP float32x4_t PowerOfTwo(float32x4_t n) {
  return vreinterpretq_f32_s32(vshlq_n_s32(vaddq_s32(vcvtq_s32_f32(n), vdupq_n_s32(127)), 23));
}
JGCN_OP Vector PowerOfTwo(Vector n) { return {PowerOfTwo(n.low), PowerOfTwo(n.high)}; }

JGCN_OP Words AboveZero(Vector v) { return ~Words{vclezq_f32(v.low), vclezq_f32(v.high)}; }
JGCN_OP Words NotZero(Vector v) { return ~Words{vceqzq_f32(v.low), vceqzq_f32(v.high)}; }
JGCN_OP Words Below(Words w, uint32_t limit) {
  return {vcltq_u32(w.low, vdupq_n_u32(limit)), vcltq_u32(w.high, vdupq_n_u32(limit))};
}

JGCN_OP Vector Where(Words mask, Vector v) {
  const Words kept = mask & Words{vreinterpretq_u32_f32(v.low), vreinterpretq_u32_f32(v.high)};
  return {vreinterpretq_f32_u32(kept.low), vreinterpretq_f32_u32(kept.high)};
}
JGCN_OP Vector BySign(Vector sign, Vector if_plus, Vector if_minus) {
  return {vbslq_f32(vcltzq_s32(vreinterpretq_s32_f32(sign.low)), if_minus.low, if_plus.low),
          vbslq_f32(vcltzq_s32(vreinterpretq_s32_f32(sign.high)), if_minus.high, if_plus.high)};
}

JGCN_OP Words LaneBits() { return {uint32x4_t{1, 2, 4, 8}, uint32x4_t{16, 32, 64, 128}}; }
JGCN_OP uint32_t ToBits(Words mask) {
  const Words bits = mask & LaneBits();
  return vaddvq_u32(bits.low | bits.high);
}
JGCN_OP Words FromBits(uint32_t bits) {
  return {vtstq_u32(vdupq_n_u32(bits), LaneBits().low), vtstq_u32(vdupq_n_u32(bits), LaneBits().high)};
}

JGCN_OP float Total(Vector v) {
  const float32x4_t half = v.low + v.high;
  return vaddv_f32(vget_low_f32(half) + vget_high_f32(half));
}

JGCN_OP float32x4_t FourTotals(Vector a, Vector b, Vector c, Vector d) {
  return vpaddq_f32(vpaddq_f32(a.low + a.high, b.low + b.high), vpaddq_f32(c.low + c.high, d.low + d.high));
}
JGCN_OP Vector Totals(const Vector (&v)[kLanes]) {
  return {FourTotals(v[0], v[1], v[2], v[3]), FourTotals(v[4], v[5], v[6], v[7])};
}

JGCN_OP Vector LoadFew(const float* from, int64_t count) {
  const float* last = from + (count & 4);
  float32x4_t rest = vdupq_n_f32(0);
  if (count & 2) rest = vcombine_f32(vld1_f32(last), vdup_n_f32(0));
  if (count & 1) rest = count & 2 ? vsetq_lane_f32(last[2], rest, 2) : vsetq_lane_f32(last[0], rest, 0);
  return count & 4 ? Vector{vld1q_f32(from), rest} : Vector{rest, vdupq_n_f32(0)};
}

JGCN_OP void StoreFew(float* to, Vector v, int64_t count) {
  float32x4_t rest = v.low;
  if (count & 4) vst1q_f32(to, rest), rest = v.high, to += 4;
  if (count & 2) vst1_f32(to, vget_low_f32(rest)), rest = vextq_f32(rest, rest, 2), to += 2;
  if (count & 1) *to = rest[0];
}

#endif

// For a row with `left` more elements, at least one. What lies past them is zero, and is not touched.
// Unless kRagged, the row is whole vectors, and nothing is tested.
template <bool kRagged>
JGCN_OP Vector Load(const float* from, int64_t left) {
  return kRagged && __builtin_expect(left < kLanes, 0) ? LoadFew(from, left) : Load(from);
}
template <bool kRagged>
JGCN_OP void Store(float* to, Vector v, int64_t left) {
  if (kRagged && __builtin_expect(left < kLanes, 0)) StoreFew(to, v, left); else Store(to, v);
}
template <bool kRagged>
JGCN_OP Vector First(Vector v, int64_t left) {
  return kRagged && __builtin_expect(left < kLanes, 0) ? Where(Below(LaneNumbers(), left), v) : v;
}

// exp(x) for x up to about 0, as 2^n times a Taylor series of the rest. NaN passes.
JGCN_OP Vector Exp(Vector x) {
  x = Max(Splat(-80), x);
  const Vector n = Round(x * 1.44269504f);
  const Vector r = x - n * 0.693359375f + n * 2.12194440e-4f;
  Vector sum = r * (1.f / 5040) + 1.f / 720;
  for (float term : {1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f}) sum = sum * r + term;
  return sum * PowerOfTwo(n);
}

#undef JGCN_OP

}  // namespace jgcn
