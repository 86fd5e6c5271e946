#include "report/graph_picture.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "report/html_parts.hpp"
#include "report/inspection.hpp"
#include "report/short_names.hpp"

namespace opfit {
namespace {

using Operators = std::vector<ListedOperator>;

constexpr int row_height = 34, box_width = 156, box_height = 20, lane_gap = 10;
constexpr size_t max_box_lanes = 3;

struct Block {
  size_t first = 0;
  size_t end = 0;
};

// Cuts where the fewest results are waiting for a reader, which in most networks is between two of their blocks.
std::vector<Block> blocks_of(const Operators& all) {
  constexpr size_t max_unfolded = 120, min_size = 24, max_size = 96;
  std::vector<size_t> last_reader(all.size());
  for (size_t i = 0; i < all.size(); ++i)
    for (const size_t source : all[i].sources) last_reader[source] = i;
  std::vector<int64_t> waiting(all.size() + 1);  // before each operator
  for (size_t i = 0; i < all.size(); ++i) {
    ++waiting[i + 1];
    --waiting[std::max(last_reader[i], i) + 1];
    waiting[i + 1] += waiting[i];
  }
  std::vector<Block> blocks;
  for (size_t first = 0, stop = 0; first < all.size(); first = blocks.back().end) {
    const bool starts_subgraph = stop == first;
    while (stop < all.size() && all[stop].subgraph == all[first].subgraph) ++stop;
    size_t end = stop;
    if (stop - first > (starts_subgraph ? max_unfolded : max_size)) {
      end = first + min_size;
      for (size_t i = end; i <= first + max_size; ++i)
        if (waiting[i] <= waiting[end]) end = i;
    }
    blocks.push_back({first, end});
  }
  return blocks;
}

// Error classes go from e0, for 40 dB or more, to e3, for under 20.
std::string classes_of(const ListedOperator& listed) {
  const double snr = listed.snr.value_or(NAN);
  return cat(!listed.placement.empty() ? listed.placement
             : listed.is_custom        ? "custom"
                                       : "builtin",
             !listed.snr ? ""
             : snr >= 40 ? " e0"
             : snr >= 30 ? " e1"
             : snr >= 20 ? " e2"
                         : " e3");
}

// Each operator has a row, and a lane that its result keeps until its last reader, so no edge passes behind a box.
// With many lanes, those are narrow and hold dots, and the boxes stand beside them.
class Drawing {
 public:
  Drawing(const Operators& all, Block block) : all_(all), block_(block) {
    std::map<size_t, size_t> last_reader;
    for (size_t i = block.first; i < block.end; ++i)
      for (const size_t source : all[i].sources) last_reader[source] = i;
    std::vector<size_t> busy_until;  // by lane
    for (const auto& [source, last] : last_reader)
      if (source < block.first) {
        lanes_[source] = busy_until.size();
        busy_until.push_back(SIZE_MAX);  // these stay narrow
      }
    widths_.assign(busy_until.size(), 0);
    for (size_t i = block.first; i < block.end; ++i) {
      size_t lane = std::ranges::find(busy_until, i) - busy_until.begin();
      if (lane == busy_until.size())
        lane = std::ranges::find_if(busy_until, [&](size_t last) { return last < i; }) - busy_until.begin();
      busy_until.resize(std::max(busy_until.size(), lane + 1));
      busy_until[lanes_[i] = lane] = std::max(last_reader[i], i);
    }
    is_wide_ = busy_until.size() > widths_.size() + max_box_lanes;
    widths_.resize(busy_until.size(), is_wide_ ? lane_gap / 2 : box_width);
    for (const int width : widths_) {
      centres_.push_back(width_ + (width + lane_gap) / 2);
      width_ += width + lane_gap;
    }
    if (is_wide_) width_ += box_width + lane_gap;
  }

  std::string svg() const {
    std::string edges, boxes;
    for (size_t i = block_.first; i < block_.end; ++i) {
      const ListedOperator& listed = all_[i];
      const int x = x_of(i), top = y_of(i) - box_height / 2,
                centre = is_wide_ ? width_ - (box_width + lane_gap) / 2 : x;
      const int end = is_wide_ ? y_of(i) : top, bend = is_wide_ ? y_of(i - 1) + 4 : y_of(i - 1) + box_height / 2;
      for (const size_t source : listed.sources)
        edges += fmt::format("M{0} {1}V{2}C{0} {3} {4} {3} {4} {5}", x_of(source),
                             source < block_.first ? 0 : y_of(source), bend, (bend + end) / 2, x, end);
      boxes += cat("<g class=\"", classes_of(listed), "\"><title>", escaped(listed.label), "</title>");
      if (is_wide_) boxes += fmt::format(R"(<rect x="{}" y="{}" width="10" height="10" rx="5"/>)", x - 5, y_of(i) - 5);
      boxes +=
          fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" rx="{}"/><text x="{}" y="{}">{}</text></g>)",
                      centre - box_width / 2, top, box_width, box_height, listed.ports.empty() ? 3 : box_height / 2,
                      centre, top + 14, escaped(listed.op.substr(0, 22)));
    }
    return fmt::format(R"(<svg width="{}" height="{}" role="img" aria-label="graph"><path d="{}"/>{}</svg>)", width_,
                       y_of(block_.end) - row_height / 2, edges, boxes);
  }

 private:
  int x_of(size_t i) const { return centres_[lanes_.at(i)]; }
  // The first row is the table's heading.
  int y_of(size_t i) const { return static_cast<int>(i + 1 - block_.first) * row_height + row_height / 2; }

  const Operators& all_;
  Block block_;
  std::map<size_t, size_t> lanes_;
  std::vector<int> widths_;
  std::vector<int> centres_;
  int width_ = 0;
  bool is_wide_ = false;
};

std::string amount(double count, std::string_view unit) { return count > 0 ? with_prefix(count, unit) : ""; }

std::string layer_table(std::span<const ListedOperator> rows, size_t first, bool has_errors) {
  const auto clipped = [](const std::string& text) {
    return cat("<div title=\"", escaped(text), "\">", escaped(text), "</div>");
  };
  std::vector<std::string> headings{"#", "Result", "Shape", "Options", "Work", "Weights", "Live"};
  if (has_errors) headings.emplace_back("SNR");
  std::string html;
  for (const ListedOperator& row : rows) {
    std::vector<std::string> cells{cat(first++),
                                   clipped(row.ports.empty() ? row.name : join(row.ports, "; ")),
                                   escaped(row.result),
                                   clipped(row.options),
                                   amount(row.macs, "MAC"),
                                   amount(static_cast<double>(row.weight_bytes), "B"),
                                   amount(static_cast<double>(row.live_bytes.value_or(0)), "B")};
    if (has_errors)
      cells.push_back(!row.snr ? "" : row.snr == INFINITY ? "exact" : fmt::format("{:.1f} dB", row.snr.value_or(0)));
    html += html_row(cells);
  }
  return html_table(headings, html);
}

std::string block_summary(std::span<const ListedOperator> rows, size_t first) {
  double macs = 0, weights = 0;
  std::string cells;
  for (const ListedOperator& row : rows) {
    macs += row.macs;
    weights += static_cast<double>(row.weight_bytes);
    cells += cat("<i class=\"", classes_of(row), "\"></i>");
  }
  const ListedOperator& heaviest = *std::ranges::max_element(rows, {}, &ListedOperator::macs);
  return cat("<summary><span>", rows[0].subgraph > 0 ? cat("subgraph ", rows[0].subgraph, ", ") : "", first, " to ",
             first + rows.size() - 1, "</span><span>", cells, "</span><span>", amount(macs, "MAC"), "</span><span>",
             amount(weights, "B"), "</span><span>", escaped(with_short_names(heaviest.label)), "</span></summary>\n");
}

}  // namespace

std::string graph_picture(const Operators& operators, const std::string& id) {
  if (operators.empty()) return "";
  const bool has_errors = std::ranges::any_of(operators, [](const ListedOperator& row) { return row.snr.has_value(); });
  std::string html = "<h2>Graph</h2>\n<div class=\"graph\">";
  if (has_errors)
    html += fmt::format(
        R"(Colour by <input type="radio" name="{0}" id="{0}p"><label for="{0}p">placement</label> )"
        R"(<input type="radio" name="{0}" id="{0}e" class="errors" checked><label for="{0}e">the error that a layer adds</label>)"
        R"(<p class="legend scale"><i class="e0"></i>40 dB or more<i class="e1"></i>30 to 40<i class="e2"></i>20 to 30)"
        R"(<i class="e3"></i>under 20<i></i>not measured</p>)",
        id);
  const std::vector<Block> blocks = blocks_of(operators);
  size_t subgraph_start = 0;
  for (const Block& block : blocks) {
    const std::span rows = std::span(operators).subspan(block.first, block.end - block.first);
    if (operators[subgraph_start].subgraph != rows[0].subgraph) subgraph_start = block.first;
    const std::string body = cat("<div class=\"block\">", Drawing(operators, block).svg(),
                                 layer_table(rows, block.first - subgraph_start, has_errors), "</div>\n");
    html += blocks.size() == 1
                ? body
                : cat("<details>", block_summary(rows, block.first - subgraph_start), body, "</details>\n");
  }
  return html + "</div>\n";
}

}  // namespace opfit
