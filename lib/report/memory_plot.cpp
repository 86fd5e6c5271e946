#include "report/memory_plot.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/html_parts.hpp"

namespace opfit {
namespace {

constexpr double width = 1000, height = 150, left = 64, top = 14;

// One bar for each operator, above the bytes that are always taken.
class Chart {
 public:
  explicit Chart(size_t most_bytes) : most_bytes_(static_cast<double>(most_bytes)) {}

  void bars(const std::vector<size_t>& live, size_t base, const std::function<std::string(size_t)>& label) {
    const double step = (width - left) / static_cast<double>(std::max<size_t>(live.size(), 1));
    rectangle(left, width - left, 0, base, "#aab4bd", cat("records and gaps: ", base, " bytes"));
    for (size_t i = 0; i < live.size(); ++i)
      rectangle(left + step * static_cast<double>(i), step > 4 ? step - 1 : step, base, base + live[i], "#2b7bba",
                cat(label(i), ": ", live[i], " bytes live"));
  }

  void level(size_t bytes, std::string_view color, std::string_view caption) {
    svg_ += fmt::format(
        R"(<path d="M{0} {1:.1f}H{2}" stroke="{3}" stroke-dasharray="6 3"/><text x="0" y="{4:.1f}">{5}</text>)", left,
        y_of(bytes), width, color, y_of(bytes) + 4, caption);
  }

  std::string html(const std::string& caption) const {
    return fmt::format(R"(<h3>{0}</h3><svg viewBox="0 0 {1} {2}" role="img" aria-label="{0}">{3}</svg>)",
                       escaped(caption), width, top + height + 6, svg_) +
           "\n";
  }

 private:
  double y_of(size_t bytes) const { return top + height * (1 - static_cast<double>(bytes) / most_bytes_); }

  void rectangle(double x, double length, size_t from, size_t to, std::string_view color, const std::string& tip) {
    svg_ +=
        fmt::format(R"(<rect x="{:.2f}" y="{:.1f}" width="{:.2f}" height="{:.1f}" fill="{}"><title>{}</title></rect>)",
                    x, y_of(to), length, y_of(from) - y_of(to), color, escaped(tip));
  }

  double most_bytes_;
  std::string svg_;
};

}  // namespace

std::string memory_plot(const Conversion& conversion) {
  const Transformation& done = conversion.transformation;
  if (!done.arena || !done.after || !done.after->footprint) return "";
  const targets::Footprint& after = *done.after->footprint;
  const size_t budget = done.after->target->budgets.arena.value_or(targets::Budgets::least);
  const size_t most = std::max({done.arena->bytes_before, after.arena_bytes, std::min(budget, 2 * after.arena_bytes)});
  const auto chart = [&](std::string_view when, size_t arena, const std::vector<size_t>& live, const auto& label) {
    Chart drawn(most);
    drawn.bars(live, arena - std::min(arena, live.empty() ? 0 : std::ranges::max(live)), label);
    if (budget != targets::Budgets::least && budget <= most) drawn.level(budget, "#c53030", "budget");
    return drawn.html(cat(when, ": an arena of ", arena, " bytes, ", count_of(live.size(), "operator")));
  };
  return cat("<h2>Live memory by operator</h2>\n<p class=\"legend\"><i class=\"backend\"></i>live tensors",
             "<i class=\"load-time\"></i>the runtime's records, and gaps between tensors",
             budget != targets::Budgets::least ? cat(". The budget is ", budget, " bytes") : "", "</p>\n",
             chart("Before", done.arena->bytes_before, done.arena->live_bytes_before,
                   [](size_t i) { return cat("operator ", i); }),
             chart("After", after.arena_bytes, after.live_bytes, [&](size_t i) { return done.after->nodes[i].label; }));
}

}  // namespace opfit
