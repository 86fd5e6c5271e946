// Prints, for each instruction set that this CPU can run, the speed of a matrix product on one thread beside that of
// the scalar kernel and the core's peak. All take turns and each keeps its best time, so a busy machine matters little.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include "kernels/convolution/convolution.hpp"
#include "kernels/cpu/dispatch.hpp"
#include "peak_loops.hpp"

namespace opfit::kernels {

OPFIT_DEFINE_DISPATCH(PeakLoops, peak_loops_of, peak_loops)

namespace {

constexpr size_t rows = 192, depth = 512, columns = 128;
constexpr int turns = 50;

// `work` returns how many products it added.
template <class Work>
double gmacs_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  const auto products = static_cast<double>(work());
  return products / std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

struct Candidate {
  Isa isa;
  std::unique_ptr<Convolution> product;
  double gemm = 0;
  double peak = 0;
};

template <class T>
void report(const char* type, Element element, size_t (*PeakLoops::*loop)()) {
  const ConvolutionSpec spec{.element = element,
                             .window = {.batch = rows},
                             .input_channels = depth,
                             .output_channels = columns,
                             .clamp = {-128, 127},
                             .requantization = {.scales = {0.01}}};
  const std::vector<T> input(rows * depth, 3), weights(columns * depth, 2);
  std::vector<T> output(rows * columns);
  std::vector<Candidate> candidates;
  for (const Isa isa : runnable_isas()) {
    candidates.push_back({isa, make_convolution(spec, convolution_kernels(isa))});
    candidates.back().product->set_weights(weights.data(), nullptr);
  }

  ThreadPool pool(1);
  for (int turn = 0; turn < turns; ++turn) {
    for (Candidate& candidate : candidates) {
      const auto multiply = [&] {
        candidate.product->run(input.data(), output.data(), pool);
        return rows * depth * columns;
      };
      multiply();  // Warms the caches.
      candidate.gemm = std::max(candidate.gemm, gmacs_of(multiply));
      const PeakLoops* loops = candidate.isa == Isa::amx ? nullptr : peak_loops_of(candidate.isa);
      if (loops) candidate.peak = std::max(candidate.peak, gmacs_of(loops->*loop));
    }
  }

  for (const auto& [isa, product, gemm, peak] : candidates) {
    std::printf("%-8s %-11s %7.1f %9.1fx", type, std::string(name_of(isa)).c_str(), gemm, gemm / candidates[0].gemm);
    if (peak > 0) std::printf(" %7.1f %7.0f%%", peak, 100 * gemm / peak);
    std::printf("\n");
  }
}

}  // namespace
}  // namespace opfit::kernels

int main() {
  using namespace opfit::kernels;
  std::printf("%zu x %zu by %zu x %zu on one thread, best of %d\n", rows, depth, depth, columns, turns);
  std::printf("%-8s %-11s %7s %10s %7s %8s\n", "type", "isa", "GMAC/s", "to scalar", "peak", "of peak");
  report<float>("float32", Element::float32, &PeakLoops::floats);
  report<int8_t>("int8", Element::int8, &PeakLoops::bytes);
}
