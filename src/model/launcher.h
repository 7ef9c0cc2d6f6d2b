#pragma once

#include <optional>

#include "base/system.h"

namespace gpuwhy::model {

enum class Launcher { torchrun, open_mpi, pmix, pmi, pals, flux, slurm };

struct RankLabel {
  Launcher launcher;
  int64_t rank;
  std::optional<int64_t> world_size;
};

// Launchers nest and their variables are inherited, so the one that is usually innermost wins.
std::optional<RankLabel> rank_label(const Environment& environment);

// True in a task that srun started; false in a batch script or an interactive allocation.
bool in_slurm_step(const Environment& environment);

}  // namespace gpuwhy::model
