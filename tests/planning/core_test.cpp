#include <string>
#include <utility>
#include <vector>

#include "expect_error.hpp"

import snug.core;

namespace snug {
namespace {

TEST(Bytes, ParsesSizesAsPeopleWriteThem) {
  EXPECT_EQ(parse_bytes("4096"), 4096);
  EXPECT_EQ(parse_bytes("1.5 GiB"), 1536 * mib);
  EXPECT_EQ(parse_bytes("512MB"), 512'000'000);
  EXPECT_EQ(parse_bytes("512m"), 512 * mib);
  EXPECT_EQ(parse_bytes(" 2 K "), 2 * kib);
  EXPECT_EQ(parse_bytes("256Mi"), 256 * mib);
}

TEST(Bytes, RefusesWhatIsNoSize) {
  for (const char* text : {"", "MiB", "-1G", "1,5 GiB", "12 parsecs", "nan", "1 2"})
    EXPECT_ERROR(parse_bytes(text), "is not a size") << text;
  EXPECT_ERROR(parse_bytes("1e30 G"), "too large");
}

TEST(Bytes, ArithmeticRefusesOverflow) {
  EXPECT_ERROR((Shape{Index{1} << 40, Index{1} << 40}.elements()), "overflows");
  EXPECT_ERROR(align_up(INT64_MAX), "overflows");
  EXPECT_EQ(align_up(65), 128);
}

TEST(Names, SuggestsTheNearest) {
  const std::vector<std::string> valid{"budget", "reuse"};
  EXPECT_THAT(suggest("bugdet", valid), testing::StartsWith(R"(did you mean "budget"?)"));
}

TEST(Names, OnlyNearMissesAreSuggested) {
  const std::vector<std::string> valid{"mse", "adamw", "sgd", "lr", "warmup_steps", "ramp"};
  for (const auto& [typed, meant] : {std::pair{"MSE", "mse"},
                                     {"sdg", "sgd"},
                                     {"adam", "adamw"},
                                     {"rmap", "ramp"},
                                     {"warmup", "warmup_steps"}})
    EXPECT_THAT(suggest(typed, valid),
                testing::StartsWith(std::string("did you mean \"") + meant + "\"?"));
  for (const char* typed : {"dpo", "lion", "x", "", "l2", "adagrad", "learning_rate"})
    EXPECT_EQ(suggest(typed, valid), "valid: mse, adamw, sgd, lr, warmup_steps, ramp");
  EXPECT_THAT(suggest("dpo", std::vector<std::string>(20, "mse")), testing::EndsWith("and 4 more"));
}

TEST(Names, MatchesGlobs) {
  EXPECT_TRUE(matches_glob("*.bias", "3.layers.0.bias"));
  EXPECT_TRUE(matches_glob("h.?.*n*", "h.1.attn"));
  EXPECT_TRUE(matches_glob("*", ""));
  EXPECT_FALSE(matches_glob("0.*", "10.weight"));
  EXPECT_FALSE(matches_glob("*.bias", "0.bias.x"));
  EXPECT_TRUE(matches_glob("*", ".a/b"));
  EXPECT_TRUE(matches_glob(R"(head[0]\*)", R"(head[0]\bias)"));
  EXPECT_FALSE(matches_glob("[01].bias", "0.bias"));
}

}  // namespace
}  // namespace snug
