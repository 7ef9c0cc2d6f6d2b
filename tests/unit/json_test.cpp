#include <fmt/core.h>

#include "import/foreign.h"
#include "import/json_stream.h"
#include "import/kineto/kineto.h"
#include "property.h"
#include "scratch_file.h"

namespace gpuwhy::testing {
namespace {

using namespace import;

// With text and nesting that look like the boundary between two events.
std::string awkward_event(Dice& dice, int64_t number) {
  const std::string space(dice.between(0, 2), " \n\t"[dice.between(0, 2)]);
  const char* names[] = {"k", R"(a},{\"ph\")", R"(\\)", "]}", R"(\u00e9)"};
  const char* extras[] = {"0", R"([{"a":1},{"b":[{},{}]}])", R"("},{")", "null", "[[],[[]]]"};
  return fmt::format(
      R"({{{0}"ph":"X","cat":{0}"kernel","name":"{1}","ts":{2}.25,"dur":1,"args":{{"x":{3},"pad":"{4}"}}{0}}}{0})",
      space, names[dice.between(0, 4)], number, extras[dice.between(0, 4)],
      std::string(dice.between(0, 900), 'p'));
}

std::string awkward_trace(Dice& dice, int64_t count, std::vector<size_t>* ends = nullptr) {
  std::string text = R"({"traceEvents":[)";
  for (int64_t number = 0; number < count; ++number) {
    text += (number > 0 ? "," : "") + awkward_event(dice, number);
    if (ends != nullptr) ends->push_back(text.rfind('}') + 1);
  }
  return text + R"(],"after":[{"ph":"X","cat":"kernel","name":"no event","ts":0,"dur":1},{}]})";
}

model::Part read(std::string_view text) {
  const ScratchFile file(text);
  ByteStream stream(file.path);
  return kineto::read(stream);
}

}  // namespace

TEST(ScaledInteger, IsExact) {
  EXPECT_EQ(scaled_integer("1712867402348256.789", 3), 1712867402348256789);
  EXPECT_EQ(scaled_integer("0.0015 ", 3), 2);
  EXPECT_EQ(scaled_integer("-2.5e-3", 3), -3);
  EXPECT_EQ(scaled_integer("1.7128674E+15", 3), 1712867400000000000);
  EXPECT_EQ(scaled_integer("1e-400", 3), 0);
  EXPECT_EQ(scaled_integer("\"25738\"", 0), 25738);
  for (const char* bad : {"", "null", "\"0x0\"", "1e", "1e19", "99999999999999999999", "\"1,5\""}) {
    EXPECT_EQ(scaled_integer(bad, 0), std::nullopt) << bad;
  }
}

RC_GTEST_PROP(ScaledInteger, ReadsAnyNanosecondCount, (uint64_t seed)) {
  Dice dice(seed);
  const int64_t ns = dice.between(0, int64_t{1} << dice.between(0, 62));
  RC_ASSERT(scaled_integer(fmt::format("{}.{:03}", ns / 1000, ns % 1000), 3).value_or(-1) == ns);
  RC_ASSERT(scaled_integer(fmt::format("{}e-3", ns), 3).value_or(-1) == ns);
}

RC_GTEST_PROP(Kineto, ReadsEachEventOnceWhereverBatchesEnd, (uint64_t seed)) {
  Dice dice(seed);
  const int64_t count = dice.between(1, 700);
  const model::Part part = read(awkward_trace(dice, count));
  const model::Process& process = part.ranks.at(0).processes.at(0);
  RC_ASSERT(part.warnings.empty());
  RC_ASSERT(static_cast<int64_t>(process.work.size()) == count);
  for (int64_t number = 0; number < count; ++number) {
    RC_ASSERT(process.work[number].start == number * 1000 + 250);
  }
}

RC_GTEST_PROP(Kineto, ACutGivesTheWholeEventsAndAWarning, (uint64_t seed)) {
  Dice dice(seed);
  std::vector<size_t> ends;
  const std::string text = awkward_trace(dice, 8, &ends);
  const size_t length = dice.between(static_cast<int64_t>(ends[0]), static_cast<int64_t>(text.size()) - 1);
  const model::Part part = read(text.substr(0, length));
  const size_t whole = std::upper_bound(ends.begin(), ends.end(), length) - ends.begin();
  RC_ASSERT(part.ranks.at(0).processes.at(0).work.size() == whole);
  RC_ASSERT(!part.warnings.empty());
}

RC_GTEST_PROP(Kineto, DamageGivesEventsOrACause, (uint64_t seed)) {
  Dice dice(seed);
  const std::string text = dice.mutated(awkward_trace(dice, 6));
  try {
    const model::Part part = read(text);
    for (const model::Work& work : part.ranks.at(0).processes.at(0).work) {
      RC_ASSERT(model::plausible(work.start, work.end));
    }
  } catch (const Foreign& error) {
    RC_ASSERT(std::string(error.what()).find("PyTorch profiler") != std::string::npos);
  }
}

}  // namespace gpuwhy::testing
