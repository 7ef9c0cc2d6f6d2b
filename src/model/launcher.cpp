#include "model/launcher.h"

#include <charconv>

namespace gpuwhy::model {
namespace {

struct Variables {
  Launcher launcher;
  const char* rank;
  const char* world_size;
};

// Each of these must be among the variables that agents keep (wire/variables.h).
constexpr Variables kInnermostFirst[] = {
    {Launcher::torchrun, "RANK", "WORLD_SIZE"},
    {Launcher::open_mpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {Launcher::pals, "PALS_RANKID", "PMI_SIZE"},
    {Launcher::flux, "FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
    {Launcher::pmi, "PMI_RANK", "PMI_SIZE"},
    {Launcher::pmix, "PMIX_RANK", "SLURM_STEP_NUM_TASKS"},
    {Launcher::slurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

// Slurm's batch, extern and interactive steps have negative ids, or ids just under 2^32.
std::optional<int64_t> small_number(const Environment& environment, const char* name) {
  const std::string text = value_of(environment, name);
  int32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || number < 0) return std::nullopt;
  return number;
}

}  // namespace

bool in_slurm_step(const Environment& environment) {
  return small_number(environment, "SLURM_STEP_ID") && environment.contains("SLURM_JOB_ID");
}

std::optional<RankLabel> rank_label(const Environment& environment) {
  for (const Variables& variables : kInnermostFirst) {
    const auto rank = small_number(environment, variables.rank);
    const auto world_size = small_number(environment, variables.world_size);
    if (!rank || (world_size && *rank >= *world_size)) continue;
    // RANK alone is too common a word to trust.
    if (variables.launcher == Launcher::torchrun && !world_size) continue;
    if (variables.launcher == Launcher::slurm && !in_slurm_step(environment)) continue;
    return RankLabel{variables.launcher, *rank, world_size};
  }
  return std::nullopt;
}

}  // namespace gpuwhy::model
