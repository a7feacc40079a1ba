#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/byte_size.h"
#include "base/float16.h"
#include "base/portable_math.h"

namespace tandem {
namespace {

TEST(PortableMath, AgreesWithLibmToItsStatedError) {
  std::mt19937 random(1);
  for (int i = 0; i < 20000; ++i) {
    const double x = std::uniform_real_distribution<>(-700, 700)(random) / (i % 2 == 0 ? 1 : 1e4);
    ASSERT_NEAR(portable::exp(x), std::exp(x), 1e-15 * std::exp(x)) << x;
    const double y = std::exp(x);
    ASSERT_NEAR(portable::log(y), std::log(y), 1e-15 * std::abs(std::log(y))) << y;
    ASSERT_NEAR(portable::sin(1000 * x), std::sin(1000 * x), 1e-15) << x;
    ASSERT_NEAR(portable::cos(x), std::cos(x), 1e-15) << x;
    const auto below = static_cast<float>(-std::abs(x) / 8.1);
    const double expected = std::exp(double{below});
    ASSERT_NEAR(portable::exp_below_zero(below), expected, 3e-7 * expected) << below;
  }
  EXPECT_EQ(portable::exp_below_zero(0), 1);
  EXPECT_EQ(portable::exp_below_zero(-1e30F), 0);
}

TEST(Float16, EveryValueSurvivesAndMidpointsRoundToEven) {
  EXPECT_EQ(f16_to_float(0x0001), 0x1p-24F);
  EXPECT_EQ(f16_to_float(0xFBFF), -65504.0F);
  for (uint16_t half = 0; half < 0x7BFF; ++half) {
    const float value = f16_to_float(half);
    const float midpoint = (value + f16_to_float(half + 1)) / 2;
    ASSERT_EQ(float_to_f16(-value), half | 0x8000);
    ASSERT_EQ(float_to_f16(midpoint), half + half % 2);
    ASSERT_EQ(float_to_f16(std::nextafter(midpoint, 0.0F)), half);
  }
  EXPECT_TRUE(std::isinf(f16_to_float(float_to_f16(65520.0F))));
  EXPECT_TRUE(std::isnan(f16_to_float(float_to_f16(std::nanf("")))));
  EXPECT_EQ(bf16_to_float(float_to_bf16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(bf16_to_float(float_to_bf16(1 + 0x3p-8F)), 1 + 0x1p-6F);
}

TEST(ByteSize, ReadsTheUsualSpellingsAndNothingElse) {
  EXPECT_EQ(parse_bytes("4096"), 4096);
  EXPECT_EQ(parse_bytes("512M"), 512 << 20);
  EXPECT_EQ(parse_bytes("1.5 GiB"), 3U << 29);
  EXPECT_EQ(parse_bytes("2kb"), 2000);
  for (const char* text : {"", "G", "-1", "1X", "1GiBs", "nan", "inf", "99999999999T"}) {
    EXPECT_EQ(parse_bytes(text), std::nullopt) << text;
  }
  EXPECT_EQ(format_bytes(3U << 29), "1.5 GiB");
}

}  // namespace
}  // namespace tandem
