// OpenMP needs no variable: its runtime finds the preloaded agent.
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "collect/hooks/hooks.h"
#include "collect/source_lines.h"
#include "wire/directives.h"
#include "wire/variables.h"

namespace gpuwhy::collect {
namespace {

// Any number of tools can register.
void hook_openacc(const std::string& library, Environment& environment) {
  std::string& list = environment["ACC_PROFLIB"];
  if (!contains(list, wire::kDirectivesLibrary)) list += (list.empty() ? "" : ";") + library;
}

// Kokkos aborts if its old and new variables differ, even if the old one is empty.
void hook_kokkos(const Path& library, Environment& environment) {
  const auto old = environment.find("KOKKOS_PROFILE_LIBRARY");
  if (old == environment.end()) {
    take_variable(environment, "KOKKOS_TOOLS_LIBS", library, "Kokkos");
  } else if (Path(old->second).filename() != library.filename()) {
    say(fmt::format("Kokkos is not traced, because KOKKOS_PROFILE_LIBRARY is set, to '{}'", old->second));
  }
}

// Whether a pattern of --region could match "omp ..." or "acc ...".
bool may_select_constructs(const std::string& patterns) {
  constexpr size_t kPrefix = 4;
  for (size_t start = 0; start < patterns.size();
       start = std::min(patterns.find('\n', start), patterns.size()) + 1) {
    const std::string head = patterns.substr(start, kPrefix);
    if (head == "omp " || head == "acc " || head.find_first_of("*?[\\") != std::string::npos) return true;
  }
  return false;
}

}  // namespace

void hook_directives(uint32_t sources, const Path& agent, Environment& environment) {
  const std::string session = value_of(environment, wire::kSessionVariable);
  if ((sources & (wire::kOpenMp | wire::kOpenAcc)) != 0 && !session.empty() &&
      may_select_constructs(value_of(environment, wire::kRegionsVariable))) {
    serve_source_lines(session);
  }

  if ((sources & (wire::kOpenAcc | wire::kKokkos)) == 0) return;
  const Path library = agent.parent_path() / wire::kDirectivesLibrary;
  if (access(library.c_str(), R_OK) != 0 || contains(library.string(), ";")) {
    return say(fmt::format(
        "OpenACC and Kokkos are not traced, because {} is missing or has a semicolon in its path; "
        "install gpuwhy again",
        library.string()));
  }
  if ((sources & wire::kOpenAcc) != 0) hook_openacc(library, environment);
  if ((sources & wire::kKokkos) != 0) hook_kokkos(library, environment);
}

}  // namespace gpuwhy::collect
