#include "import/csv.h"

#include "base/error.h"
#include "import/formats.h"
#include "property.h"
#include "scratch_file.h"

namespace gpuwhy::import {
namespace {

using testing::Dice;
using testing::ScratchFile;
using Rows = std::vector<std::vector<std::string>>;

struct Table {
  Rows rows;
  int64_t skipped = 0;
};

Table read_table(const std::string& text) {
  const ScratchFile file(text);
  ByteStream source(file.path);
  const auto header = CsvHeader::find(source.head(), {"id", "name", "end"});
  if (!header) return {};
  CsvReader reader(source, *header, header->column("name"));
  Table table;
  while (reader.next()) {
    auto& row = table.rows.emplace_back();
    for (const char* column : {"id", "name", "end"}) row.emplace_back(reader[header->column(column)]);
  }
  table.skipped = reader.skipped();
  return table;
}

std::string text_from(Dice& dice, std::string_view letters) {
  std::string text(dice.between(0, 12), ' ');
  for (char& c : text) c = letters[dice.bits() % letters.size()];
  return text;
}

RC_GTEST_PROP(Csv, ReadsWhatRfc4180Writes, (uint64_t seed)) {
  Dice dice(seed);
  const std::string separator(1, ",;\t|"[dice.between(0, 3)]);
  const std::string line_end = dice.between(0, 1) == 0 ? "\n" : "\r\n";
  std::string text = "End" + separator + "\"NAME\"" + separator + "id" + line_end;
  Rows rows;
  // Now and then more than one buffer.
  for (int64_t left = dice.between(0, 50) == 0 ? 15'000 : dice.between(0, 9); left > 0; --left) {
    std::string name = text_from(dice, "ab <>,;\t|\"");
    if (dice.between(0, 9) == 0) name = "one\ntwo " + text_from(dice, "ab");
    rows.push_back({std::to_string(left), name, std::to_string(dice.bits())});
    text += rows.back()[2] + separator + '"';
    for (const char c : name) text.append(c == '"' ? 2 : 1, c);
    text.append("\"").append(separator).append(rows.back()[0]).append(line_end);
  }
  const Table table = read_table(text);
  RC_ASSERT(table.skipped == 0);
  RC_ASSERT(table.rows == rows);
}

RC_GTEST_PROP(Csv, KeepsTheOtherColumnsWhenQuotesAreNotEscaped, (uint64_t seed)) {
  Dice dice(seed);
  const std::string name = text_from(dice, "ab ,\"");
  const Table table = read_table("id,name,end\n1,\"" + name + "\",2\n3,\"next\",4\n");
  RC_ASSERT(table.rows.size() == 2U);
  RC_ASSERT(table.rows[0][0] == "1" && table.rows[0][2] == "2" && table.rows[1][1] == "next");
  // Two quotes in a row are one by the standard, and nothing tells which is meant.
  if (name.find("\"\"") == std::string::npos) RC_ASSERT(table.rows[0][1] == name);
}

RC_GTEST_PROP(Csv, ATornRowCostsOnlyItself, (uint64_t seed)) {
  Dice dice(seed);
  const std::string torn = std::string("2,\"f(int, int)\"").substr(0, dice.between(1, 15));
  const Table table = read_table("id,name,end\n1,\"a\",1\n" + torn + "\n3,\"c\",3\n");
  RC_ASSERT(table.skipped == 1);
  RC_ASSERT((table.rows == Rows{{"1", "a", "1"}, {"3", "c", "3"}}));
}

RC_GTEST_PROP(Csv, DamagedProfilesAreReadOrRefused, (uint64_t seed)) {
  Dice dice(seed);
  const char* samples[] = {
      "Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp,Grid_Size_X,Workgroup_Size_X\n"
      "\"Agent 1\",\"f(int, int)\",100,200,64,8\n\"GPU 0\",\"_Z1gv.kd\",300,400,64,8\n",
      "KernelName,gpu-id,pid,grd,wgr,DispatchNs,BeginNs,EndNs\n\"f(int, int)\",2,7,64,8,90,100,200\n",
      R"({"traceEvents":[{},{"ph":"X","pid":"2","args":{"BeginNs":"1000","EndNs":"9000","pid":"7","tid":"7",)"
      R"x("Name":"hipMemcpy","args":"( sizeBytes(8))"}},{"ph":"X","pid":"1","args":{"BeginNs":"5000",)x"
      R"("EndNs":"6000","pid":"7","tid":"7","dev-id":"2","Name":"CopyHostToDevice"}},)"
      R"({"ts":5,"ph":"s","pid":2,"tid":7},{"ts":5,"ph":"t","pid":1,"tid":0}]})"};
  const ScratchFile file(dice.mutated(samples[dice.between(0, 2)]));
  try {
    for (const model::Rank& rank : open_files({file.path}).parts.at(0)().ranks) {
      for (const model::Work& work : rank.processes.at(0).work)
        RC_ASSERT(model::plausible(work.start, work.end));
    }
  } catch (const Error& error) {
    RC_ASSERT(std::string_view(error.what()).starts_with(file.path.string()));
  }
}

TEST(Csv, RefusesARowBeyondTheLimit) {
  EXPECT_THROW(read_table("id,name,end\n1," + std::string(CsvReader::kLongestRow, 'x') + ",2\n"), Error);
}

TEST(Csv, WholeNumbers) {
  for (const char* text :
       {"1234567", "1,234,567", "1.234.567", "1 234 567", "1234567.0", "1.234567E+06", "1,234,567.00"}) {
    EXPECT_EQ(whole_number(text), 1234567) << text;
  }
  for (const char* text : {"", "-1", "1.5", "1,23,4", "8.1097E+14", "0x10", "99999999999999999999"}) {
    EXPECT_EQ(whole_number(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace gpuwhy::import
