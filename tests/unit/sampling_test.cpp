#include <gtest/gtest.h>
#include <link.h>
#include <unistd.h>

#include "base/system.h"
#include "sampling/call_frames.h"
#include "sampling/family.h"
#include "sampling/pace.h"
#include "sampling/python_layout.h"
#include "sampling/subject.h"
#include "sampling/system_call.h"
#include "scratch_file.h"
#include "symbols/function_name.h"

namespace gpuwhy::sampling {

[[gnu::noinline]] uint64_t own_return_address() {
  return reinterpret_cast<uint64_t>(__builtin_return_address(0)) - _r_debug.r_map->l_addr;
}

[[gnu::noinline]] uint64_t address_in_a_known_function() {
  const volatile uint64_t address = own_return_address();
  return address - 1;
}

namespace {

using namespace std::string_view_literals;

std::string headline(const Stack& stack, const Activity& activity = {}) {
  const std::string text = describe(stack, activity);
  return text.substr(0, text.find('\n'));
}

TEST(Symbols, NamesReadAsTheirAuthorsWouldSayThem) {
  using symbols::function_name;
  EXPECT_EQ(function_name("_ZN12_GLOBAL__N_16Solver4stepEv.cold"), "Solver::step");
  EXPECT_EQ(function_name("_ZNKSt6vectorIiSaIiEE4sizeEv"), "std::vector::size");
  EXPECT_EQ(function_name("_Z6smoothIfEPT_St6vectorIS0_SaIS0_EE"), "smooth");
  EXPECT_EQ(function_name("_ZZ4mainENKUliE_clEi"), "main::{lambda#1}::operator()");
  EXPECT_EQ(function_name("_ZlsIiERSoS0_T_"), "operator<<");
  EXPECT_EQ(function_name("_Znwm"), "operator new");
  EXPECT_EQ(function_name("__solver_MOD_smooth.constprop.0"), "smooth");
  EXPECT_EQ(function_name("_Zbroken"), "_Zbroken");
}

TEST(Symbols, AModuleKnowsItsFunctionsAndTheirFrames) {
  symbols::Module module("/proc/self/exe");
  const uint64_t address = address_in_a_known_function();
  EXPECT_EQ(module.locate(address).function, "gpuwhy::sampling::address_in_a_known_function");
  EXPECT_EQ(module.locate(UINT64_MAX).function, "");
  EXPECT_EQ(CallFrames(*module.file()).step_at(address).value_or(Step{}).function + _r_debug.r_map->l_addr,
            reinterpret_cast<uint64_t>(&address_in_a_known_function));
}

TEST(Symbols, WhatIsNoModuleKnowsNothing) {
  const testing::ScratchFile cut(File::open_to_read("/proc/self/exe").read_at(0, 5000));
  for (const Path& path : {Path("/no/such/file"), Path("/dev/zero"), Path("/"), cut.path}) {
    symbols::Module module(path);
    EXPECT_EQ(module.locate(address_in_a_known_function()).function, "") << path;
    EXPECT_FALSE(module.find_exported("main"));
  }
}

TEST(Sampling, TheHeadlineIsTheUsersInnermostFrame) {
  const Frame copy{"memcpy", "libc.so.6"};
  const Frame decode{"decode", "image.py", 7, 5, Origin::package};
  const Frame load{"load", "data.py", 42, 40, Origin::own};
  const Frame top{"<module>", "train.py", 9, 1, Origin::own};
  EXPECT_EQ(describe({&decode, &load, &top}, {"read a*.jpg", "read /data/a1.jpg"}),
            "read a*.jpg, in load (data.py:42)\n<module> (train.py:9)\nload (data.py:42)\n"
            "decode (image.py:7)\nread /data/a1.jpg");
  EXPECT_EQ(headline({&decode, &load, &top}), "load (data.py:42)");
  EXPECT_EQ(headline({&copy, &load, &top}), "load (data.py:40)");
  EXPECT_EQ(headline({&copy, &top}), "<module> (train.py:9)");
  EXPECT_EQ(headline({&copy, &decode}), "decode (image.py:5)");
  EXPECT_EQ(headline({&copy}, {"open a\nb"}), "open a b, in memcpy (libc.so.6)");
}

TEST(Sampling, ADeepStackKeepsBothEndsAndItsHeadline) {
  const Frame inner{"recurse", "libx.so"};
  const Frame own{"solve", "app", 0, 0, Origin::own};
  Stack stack(200, &inner);
  stack[100] = &own;
  const std::string text = describe(stack, {});
  EXPECT_TRUE(text.starts_with("solve (app)\n"));
  EXPECT_EQ(std::ranges::count(text, '\n'), 65);
}

TEST(Sampling, OthersCodeIsToldFromTheUsers) {
  EXPECT_EQ(origin_of_script("/home/u/venv/lib/python3.12/site-packages/torch/nn.py"), Origin::package);
  EXPECT_EQ(origin_of_script("/home/u/venv/lib/python3.12/queue.py"), Origin::python_library);
  EXPECT_EQ(origin_of_script("/home/u/venv/bin/torchrun"), Origin::package);
  EXPECT_EQ(origin_of_script("/home/u/bin/train.py"), Origin::own);
  EXPECT_EQ(origin_of_library("/opt/rocm/lib/libamdhip64.so.6"), Origin::library);
  EXPECT_EQ(origin_of_library("/home/u/build/libcells.so"), Origin::own);
  EXPECT_EQ(origin_of_function("cudaMemcpy", ""), Origin::library);
  EXPECT_EQ(origin_of_function("cut_mesh", "mesh.c"), Origin::own);
}

TEST(Sampling, TheFilesOfADataSetAddUp) {
  EXPECT_EQ(file_pattern("data.bin"), "data.bin");
  EXPECT_EQ(file_pattern("n01440764_10026.JPEG"), "n*_*.JPEG");
  EXPECT_EQ(file_pattern("step12.h5"), "step*.h5");
  EXPECT_EQ(file_pattern("restart.0017"), "restart.*");
  EXPECT_EQ(file_pattern("3fa9c01be77d.npy"), "*.npy");
}

// The tables are CPython's own, for a function on line 1 whose statements are on lines 2 and 303.
TEST(Sampling, PythonLineTablesOfEachGeneration) {
  const auto table_9 = "\x00\x01\x08\x7f\x00\x7f\x00\x2f"sv;
  EXPECT_EQ(python_line(9, table_9, 1, 3), 2);
  EXPECT_EQ(python_line(9, table_9, 1, 4), 303);
  const auto table_10 = "\x08\x01\x00\x7f\x00\x7f\x04\x2f"sv;
  EXPECT_EQ(python_line(10, table_10, 1, 3), 2);
  EXPECT_EQ(python_line(10, table_10, 1, 4), 303);
  const auto table_12 = "\x80\x00\xd8\x01\x02\x80\x61\x81\x16\x80\x11\xf0\x5a\x09\x00\x09\x0a\x80\x18"sv;
  EXPECT_EQ(python_line(12, table_12, 1, 5), 2);
  EXPECT_EQ(python_line(12, table_12, 1, 6), 303);
}

TEST(Sampling, AnIdAloneFindsNoProcess) {
  EXPECT_FALSE(find_process(getppid(), "gpuwhy-session/1-2.segment"));
  EXPECT_FALSE(find_process(getpid(), "[stack]"));
}

TEST(Sampling, AThreadsSamplesWaitUntilItIsKnownToWork) {
  Subject subject(1, "", [] { return Glimpse{}; });
  const int64_t now = boot_time_ns();
  std::vector<Sample> samples = {{.when = {now, now}, .thread = 2, .matters = false},
                                 {.when = {now, now}, .thread = 3, .matters = false}};
  subject.add(samples);
  EXPECT_TRUE(subject.take_samples().empty());
  subject.note_worker(3);
  samples = subject.take_samples();
  ASSERT_EQ(samples.size(), 1U);
  EXPECT_EQ(samples[0].thread, 3U);
}

TEST(Sampling, CostlyStacksAreSampledLessOften) {
  Pace pace(std::nullopt);
  const int64_t wanted_ns = pace.period_ns();
  pace.account(100 * kMillisecond, 1);
  EXPECT_EQ(pace.period_ns(), wanted_ns);
  for (int round = 0; round < 1000; ++round) pace.account(2 * kMillisecond, 1);
  EXPECT_GT(pace.period_ns(), 100 * 2 * kMillisecond);
  for (int round = 0; round < 1000; ++round) pace.account(100 * kMicrosecond, 1);
  EXPECT_EQ(pace.period_ns(), wanted_ns);
}

}  // namespace
}  // namespace gpuwhy::sampling
