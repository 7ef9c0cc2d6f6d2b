// Kokkos with known counts and bytes. It prints how often Kokkos has fenced.
#include <Kokkos_Core.hpp>
#include <cstdio>
#include <impl/Kokkos_ExecSpaceInitializer.hpp>
#include <impl/Kokkos_Profiling.hpp>

namespace {

int fences = 0;

// Kokkos fences every back end that has registered.
struct FenceCounter : Kokkos::Impl::ExecSpaceInitializerBase {
  void initialize(const Kokkos::InitArguments&) override {}
  void finalize(bool) override {}
  void fence() override { ++fences; }
  void print_configuration(std::ostream&, bool) override {}
};

double compute() {
  constexpr int kCount = 1000;
  const Kokkos::View<double*> x(Kokkos::view_alloc("x", Kokkos::WithoutInitializing), kCount);
  const Kokkos::View<double*> y(Kokkos::view_alloc("y", Kokkos::WithoutInitializing), kCount);
  Kokkos::parallel_scan("count", kCount, [=](int i, double& sum, bool last) {
    if (last) x(i) = sum;
    sum += 1;
  });
  Kokkos::deep_copy(y, x);
  uint32_t section = 0;
  Kokkos::Profiling::createProfileSection("steps", &section);
  Kokkos::Profiling::startSection(section);
  for (int step = 0; step < 20; ++step) {
    Kokkos::Profiling::pushRegion("step");
    Kokkos::parallel_for("axpy", kCount, [=](int i) { y(i) += 0.5 * x(i); });
    Kokkos::Profiling::popRegion();
  }
  Kokkos::Profiling::stopSection(section);
  Kokkos::Profiling::destroyProfileSection(section);
  Kokkos::Profiling::markEvent("done");
  double total = 0;
  Kokkos::parallel_reduce(
      "sum", kCount, [=](int i, double& sum) { sum += y(i); }, total);
  return total;
}

}  // namespace

int main(int count, char** words) {
  Kokkos::Impl::initialize_space_factory<FenceCounter>("900_FenceCounter");
  const Kokkos::ScopeGuard kokkos(count, words);
  const double total = compute();
  std::printf("%.1f after %d fences\n", total, fences);
}
