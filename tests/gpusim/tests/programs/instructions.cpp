// Instructions that only inline PTX reaches, against values worked out by hand or on the host.
#include <bit>

#include "check.hpp"
#include "team.hpp"

struct Nothing {};

// Checks that body(thread) returns wanted(thread) in each thread of a team.
template <class Shared = Nothing>
void expect_each(const char* what, int threads, auto body, auto wanted) {
  Array<uint32_t> out(threads, 0);
  run_team<Shared>(threads,
                   [body, y = out.data](Shared& shared, int thread) { y[thread] = body(shared, thread); });
  std::vector<uint32_t> values;
  for (int thread = 0; thread < threads; ++thread) values.push_back(wanted(thread));
  expect_close(what, out.download(), values, 0);
}

// The instruction's result is `r`. `h`, `f` and `p` are spare 16-bit, float and predicate registers.
#define EXPECT_RESULT(instruction, wanted)                                        \
  expect_each(                                                                    \
      instruction, 1,                                                             \
      [](Nothing&, int) {                                                         \
        uint32_t result = 0;                                                      \
        PTX("{ .reg .b32 r; .reg .b16 h; .reg .f32 f; .reg .pred p; " instruction \
            "; mov.b32 %0, r; }" : "=r"(result));                                 \
        return result;                                                            \
      },                                                                          \
      [](int) { return wanted; })

void single_values() {
  EXPECT_RESULT("cvt.rna.tf32.f32 r, 0f3f801000", 0x3f802000);
  EXPECT_RESULT("cvt.rn.bf16x2.f32 r, 0f3f808000, 0f3f818000", 0x3f803f82);
  EXPECT_RESULT("cvt.rn.f16x2.f32 r, 1.0, -65520.0", 0x3c00fc00);
  EXPECT_RESULT("cvt.rz.f16.f32 h, 1.0e+6; cvt.u32.u16 r, h", 0x7bff);
  EXPECT_RESULT("cvt.rni.s32.f32 r, 2.5", 2);
  EXPECT_RESULT("cvt.rmi.s32.f32 r, -2.25", -3);
  EXPECT_RESULT("cvt.rzi.s32.f32 r, 1.0e+20", INT32_MAX);
  EXPECT_RESULT("cvt.rzi.u32.f32 r, -5.0", 0);
  EXPECT_RESULT("cvt.rzi.s32.f32 r, 0f7fc00000", 0);
  EXPECT_RESULT("cvt.rp.f32.u32 r, 16777217", 0x4b800001);
  EXPECT_RESULT("add.rp.f32 r, 1.0, 1.0e-20", 0x3f800001);
  EXPECT_RESULT("add.sat.f32 r, 1.0, 1.0", 0x3f800000);
  EXPECT_RESULT("mul.f32 r, 0f00800000, 0.5", 0x00400000);
  EXPECT_RESULT("mul.ftz.f32 r, 0f00800000, 0.5", 0);
  EXPECT_RESULT("max.f32 r, 0f7fc00000, -1.0", 0xbf800000);
  EXPECT_RESULT("min.f32 r, 0.0, 0f80000000", 0x80000000);
  EXPECT_RESULT("max.NaN.f32 f, 0f7fc00000, 1.0; testp.notanumber.f32 p, f; selp.b32 r, 1, 0, p", 1);
  EXPECT_RESULT("tanh.approx.f32 r, 100.0", 0x3f800000);
  EXPECT_RESULT("lg2.approx.f32 r, 8.0", 0x40400000);
  EXPECT_RESULT("rsqrt.approx.f32 r, 4.0", 0x3f000000);
  EXPECT_RESULT("mov.b32 r, 0x40004200; fma.rn.f16x2 r, r, r, r", 0x46004a00);
  EXPECT_RESULT("mov.b32 r, 0x40004040; fma.rn.bf16x2 r, r, r, r", 0x40c04140);
  EXPECT_RESULT("prmt.b32 r, 0x33228100, 0x77665544, 0x7942", 0x77ff4422);
  EXPECT_RESULT("lop3.b32 r, 0xf0, 0xcc, 0xaa, 0x6a", 0x6a);
  EXPECT_RESULT("bfi.b32 r, 0xff, 0, 28, 8", 0xf0000000);
  EXPECT_RESULT("bfe.s32 r, 0x80, 4, 4", -8);
  EXPECT_RESULT("bfind.u32 r, 0x90", 7);
  EXPECT_RESULT("shl.b32 r, 1, 32", 0);
  EXPECT_RESULT("shr.s32 r, -8, 40", -1);
  EXPECT_RESULT("shf.r.clamp.b32 r, 1, 2, 40", 2);
}

void warps() {
  expect_each(
      "shfl", 64,
      [](Nothing&, int thread) {
        uint32_t up = 0, across = 0, picked = 0;
        PTX("shfl.sync.up.b32 %0, %1, 3, 0x1800, -1;" : "=r"(up) : "r"(thread));
        PTX("shfl.sync.bfly.b32 %0, %1, 5, 31, -1;" : "=r"(across) : "r"(thread));
        PTX("shfl.sync.idx.b32 %0, %1, 18, 0x101f, -1;" : "=r"(picked) : "r"(thread));
        return up | across << 8 | picked << 16;
      },
      [](int t) { return (t % 8 < 3 ? t : t - 3) | (t ^ 5) << 8 | (t / 16 * 16 + 2) << 16; });

  expect_each(
      "vote and redux", 32,
      [](Nothing&, int thread) {
        uint32_t ballot = 0, sum = 0;
        PTX("{ .reg .pred p; setp.eq.s32 p, %1, 0; vote.sync.ballot.b32 %0, !p, -1; }" : "=r"(ballot) : "r"(
            thread % 4));
        PTX("redux.sync.add.s32 %0, %1, %2;" : "=r"(sum) : "r"(thread),
            "r"(thread < 16 ? 0xffff : 0xffff0000));
        return ballot + sum;
      },
      [](int t) { return 0xeeeeeeee + (t < 16 ? 120 : 376); });

  expect_each(
      "lanes meet again after a loop", 32,
      [](Nothing&, int thread) {
        uint32_t inside = ~0u, after = 0;
        for (int i = 0; i < thread; ++i) PTX("activemask.b32 %0;" : "=r"(inside));
        PTX("activemask.b32 %0;" : "=r"(after));
        return inside ^ after;
      },
      [](int t) { return (1u << t) - 1; });

  expect_each<int[1]>(
      "named and counting barriers", 96,
      [](int(&box)[1], int thread) {
        uint32_t seen = 0, count = 0;
        if (thread == 95) box[0] = 1000;
        if (thread >= 64) PTX("bar.arrive 3, 64;" :: : "memory");
        if (thread < 32) PTX("bar.sync 3, 64;" :: : "memory");
        if (thread < 32) seen = box[0];
        PTX("{ .reg .pred p; setp.lt.s32 p, %1, 41; bar.red.popc.u32 %0, 0, p; }" : "=r"(count) : "r"(
            thread));
        return seen + count;
      },
      [](int t) { return t < 32 ? 1041 : 41; });
}

// Of two groups of copies, waiting for all but one lands only the first. The second reads 8 of its 16 bytes.
void copy_groups() {
  struct alignas(16) Shared {
    uint32_t first[4], second[4];
  };
  Array<uint32_t> in({1, 2, 3, 4}, 0);
  expect_each<Shared>(
      "cp.async groups", 1,
      [x = in.data](Shared& shared, int) {
        PTX("cp.async.ca.shared.global [%0], [%1+4], 4; cp.async.commit_group;" ::"r"(
                shared_address(shared.first)),
            "l"(x) : "memory");
        PTX("cp.async.cg.shared.global [%0], [%1], 16, 8; cp.async.commit_group;" ::"r"(
                shared_address(shared.second)),
            "l"(x) : "memory");
        PTX("cp.async.wait_group 1;" :: : "memory");
        const uint32_t early = shared.first[0] + 10 * (shared.second[1] == ~0u);
        PTX("cp.async.wait_group 0;" :: : "memory");
        return early + 100 * shared.second[1] + 1000 * shared.second[2];
      },
      [](int) { return 212; });
}

// Row-major A (16 x 16) times row-major B (16 x 8), both loaded with ldmatrix.
template <bool kBf16>
void product_of_halves() {
  struct alignas(16) Shared {
    uint16_t a[16][16], b[16][8];
  };
  const auto values = random_values<int>(16 * 24, -9, 9);
  std::vector<uint16_t> bits;
  for (float value : values)
    bits.push_back(kBf16 ? std::bit_cast<uint32_t>(value) >> 16 : std::bit_cast<uint16_t>(_Float16(value)));
  Array<uint16_t> in(bits, 0);
  Array<float> out(16 * 8, 0);
  run_team<Shared>(32, [x = in.data, y = out.data](Shared& shared, int lane) {
    for (int i = lane; i < 16 * 24; i += 32)
      (i < 256 ? shared.a[i / 16][i % 16] : shared.b[i / 8 - 32][i % 8]) = x[i];
    PTX("bar.warp.sync -1;" :: : "memory");
    [[maybe_unused]] uint32_t a[4], b[2];
    float c[4] = {0.5f, 0.5f, 0.5f, 0.5f};
    PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]),
        "=r"(a[3]) : "r"(shared_address(&shared.a[lane % 16][lane / 16 * 8])));
    PTX("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];" : "=r"(b[0]),
        "=r"(b[1]) : "r"(shared_address(shared.b[lane % 16])));
#define MULTIPLY(type)                                                      \
  PTX("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                \
      ".f32 "                                                               \
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" : "+f"(c[0]), \
      "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if constexpr (kBf16)
      MULTIPLY("bf16");
    else
      MULTIPLY("f16");
    for (int e = 0; e < 4; ++e) y[(lane / 4 + e / 2 * 8) * 8 + lane % 4 * 2 + e % 2] = c[e];
  });
  std::vector<float> wanted(16 * 8, 0.5f);
  for (int i = 0; i < 16 * 8; ++i)
    for (int k = 0; k < 16; ++k) wanted[i] += values[i / 8 * 16 + k] * values[256 + k * 8 + i % 8];
  expect_close(kBf16 ? "ldmatrix and BF16 mma" : "ldmatrix and F16 mma", out.download(), wanted, 0);
}

int main() {
  single_values();
  warps();
  copy_groups();
  product_of_halves<true>();
  product_of_halves<false>();
  return failures != 0;
}
