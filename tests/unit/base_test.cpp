#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "property.h"

namespace gpuwhy::testing {

TEST(Units, ThreeDigitsInTheRightUnit) {
  EXPECT_EQ(format_duration(0), "0 ns");
  EXPECT_EQ(format_duration(999), "999 ns");
  EXPECT_EQ(format_duration(1250), "1.25 us");
  EXPECT_EQ(format_duration(999'900), "1.00 ms");
  EXPECT_EQ(format_duration(99'990'000), "100 ms");
  EXPECT_EQ(format_duration(3900 * kSecond), "1 h 05 min");
  EXPECT_EQ(format_bytes(16 * kMiB), "16.0 MiB");
  EXPECT_EQ(format_rate(3000, 1000), "3.00 GB/s");
  EXPECT_EQ(format_count(-1234567), "-1,234,567");
  EXPECT_EQ(format_count(-123), "-123");
}

TEST(Units, AShareNeverRoundsToNoneOrAll) {
  EXPECT_EQ(format_share(1, 1000), "<1%");
  EXPECT_EQ(format_share(999, 1000), ">99%");
  EXPECT_EQ(format_share(5, 5), "100%");
  EXPECT_EQ(format_share(0, 0), "-");
}

TEST(Units, Parsing) {
  EXPECT_EQ(parse_duration("1.5"), 1500 * kMillisecond);
  EXPECT_EQ(parse_duration("250ms"), 250 * kMillisecond);
  EXPECT_EQ(parse_duration("2 min"), 120 * kSecond);
  EXPECT_EQ(parse_size("64"), 64 * kMiB);
  EXPECT_EQ(parse_size("1G"), 1024 * kMiB);
  for (const char* bad : {"", "s", "-1", "nan", "inf", "1e30", "1,5", "1 day", "1:30"}) {
    EXPECT_THROW(parse_duration(bad), Error) << bad;
  }
}

TEST(Text, IllFormedUtf8IsReplacedByteByByte) {
  EXPECT_EQ(valid_utf8("é世😀"), "é世😀");
  EXPECT_EQ(valid_utf8("\xC0\xAF"), "\uFFFD\uFFFD");            // overlong
  EXPECT_EQ(valid_utf8("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");  // a surrogate
  EXPECT_EQ(valid_utf8("a\xE4\xB8"), "a\uFFFD\uFFFD");          // cut short
}

TEST(Text, ShellWords) {
  EXPECT_EQ(shell_command({"./a.out", "--n=3", "", "it's $x"}), R"(./a.out --n=3 '' 'it'\''s $x')");
}

RC_GTEST_PROP(Text, WhatIsShownIsValidAndFits, (uint64_t seed)) {
  Dice dice(seed);
  const std::string shown = printable(dice.bytes(60));
  RC_ASSERT(valid_utf8(shown) == shown);
  RC_ASSERT(std::none_of(shown.begin(), shown.end(), [](unsigned char c) { return c < ' ' || c == 0x7F; }));
  const size_t width = dice.between(4, 80);
  const std::string shortened = shorten_middle(shown, width);
  RC_ASSERT(text_width(shortened) == std::min(width, text_width(shown)));
  RC_ASSERT(valid_utf8(shortened) == shortened);
}

}  // namespace gpuwhy::testing
