#include "model/launcher.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "collect/identity.h"
#include "wire/variables.h"

namespace gpuwhy {
namespace {

Environment with(Environment environment, const Environment& more) {
  for (const auto& [name, value] : more) environment[name] = value;
  return environment;
}

const Environment kStep = {
    {"SLURM_JOB_ID", "7"}, {"SLURM_STEP_ID", "2"}, {"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "2"}};
const Environment kMpirun = {
    {"PMIX_NAMESPACE", "99"}, {"OMPI_COMM_WORLD_RANK", "5"}, {"OMPI_COMM_WORLD_SIZE", "8"}};

// As a reader sees it: through what an agent keeps.
int64_t rank_in(Environment environment) {
  std::erase_if(environment, [](const auto& variable) {
    return std::find(std::begin(wire::kKeptVariables), std::end(wire::kKeptVariables), variable.first) ==
           std::end(wire::kKeptVariables);
  });
  const auto label = model::rank_label(environment);
  return label ? label->rank : -1;
}

}  // namespace

TEST(RankLabel, TheInnermostLauncherWins) {
  EXPECT_EQ(rank_in(kStep), 1);
  EXPECT_EQ(rank_in(with(kStep, kMpirun)), 5);
  EXPECT_EQ(rank_in(with(kStep, {{"RANK", "12"}, {"WORLD_SIZE", "16"}})), 12);
  for (const char* name : {"PMI_RANK", "PMIX_RANK", "PALS_RANKID", "FLUX_TASK_RANK"}) {
    EXPECT_EQ(rank_in({{name, "3"}}), 3) << name;
  }
}

TEST(RankLabel, WhatOnlyLooksLikeARankIsNone) {
  EXPECT_EQ(rank_in({{"RANK", "3"}}), -1);
  EXPECT_EQ(rank_in({{"RANK", "-1"}, {"WORLD_SIZE", "1"}}), -1);
  EXPECT_EQ(rank_in({{"PMI_RANK", "3rd"}}), -1);
  EXPECT_EQ(rank_in({{"SLURM_JOB_ID", "7"}, {"SLURM_PROCID", "0"}}), -1);
  EXPECT_EQ(rank_in(with(kStep, {{"SLURM_STEP_ID", "4294967290"}})), -1);
}

TEST(RunId, ComesFromTheLauncher) {
  using collect::run_id_from;
  EXPECT_EQ(run_id_from(with(kStep, {{"GPUWHY_RUN_ID", "mine"}})), "mine");
  EXPECT_EQ(run_id_from(kStep), "slurm-7.2");
  EXPECT_EQ(run_id_from(with(kStep, {{"SLURM_RESTART_COUNT", "1"}})), "slurm-7.2-restart1");
  EXPECT_NE(run_id_from(kMpirun), run_id_from(with(kMpirun, {{"PMIX_NAMESPACE", "100"}})));
  // mpirun starts the ranks of its own node directly, and the others through a step.
  EXPECT_EQ(run_id_from(with(kStep, kMpirun)), run_id_from(with(kMpirun, {{"SLURM_JOB_ID", "7"}})));
}

}  // namespace gpuwhy
