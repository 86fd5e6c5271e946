#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "report/text.hpp"

namespace opfit {
namespace {

std::string profile_table(const std::vector<ProfileRow>& rows, double total_ms, std::string_view heading) {
  std::string text =
      fmt::format("\n{:<24} {:>9} {:>6} {:>7}  {:<22} {}\n", "operator", "ms", "share", "GMAC/s", "kernel", heading);
  for (const ProfileRow& row : rows)
    text += fmt::format("{:<24} {:>9.4f} {:>5.1f}% {:>7}  {:<22} {}\n", row.op, row.median_ms,
                        100 * row.median_ms / total_ms,
                        row.macs > 0 ? fmt::format("{:.1f}", row.gmac_per_second()) : "", row.kernel, row.output);
  return text;
}

std::string describe_profile(const std::vector<ProfileRow>& rows) {
  std::map<std::pair<std::string, std::string>, std::pair<ProfileRow, size_t>> groups;
  double total_ms = 0;
  for (const ProfileRow& row : rows) {
    auto& [sum, count] = groups[{row.op, row.kernel}];
    sum = {row.op, "", cat(++count), row.kernel, sum.macs + row.macs, sum.median_ms + row.median_ms};
    total_ms += row.median_ms;
  }
  std::vector<ProfileRow> sums;
  for (const auto& group : groups) sums.push_back(group.second.first);
  std::ranges::sort(sums, std::greater(), &ProfileRow::median_ms);
  return profile_table(rows, total_ms, "output") + profile_table(sums, total_ms, "count");
}

}  // namespace

std::string describe(const Benchmark& benchmark) {
  const Timing& timing = benchmark.timing;
  return fmt::format(
      "median {:.4g} ms over {} (least {:.4g}, 80% within {:.4g} to {:.4g}) on {}, {}\nload {:.3g} ms, arena {:.1f} "
      "KiB\n{}",
      timing.median_ms, count_of(timing.runs, "run"), timing.min_ms, timing.p10_ms, timing.p90_ms, benchmark.isa,
      count_of(benchmark.threads, "thread"), benchmark.load_ms, static_cast<double>(benchmark.arena_bytes) / 1024,
      benchmark.profile.empty() ? "" : describe_profile(benchmark.profile));
}

}  // namespace opfit
