// The result of `compare` as text, JSON and HTML.
#include <fmt/format.h>

#include <cmath>

#include "format/model_paths.hpp"
#include "report/graph_picture.hpp"
#include "report/html.hpp"
#include "report/html_parts.hpp"
#include "report/json.hpp"
#include "report/json_value.hpp"
#include "report/text.hpp"

namespace opfit {
namespace {

std::string decibels(const ErrorSums& sums) {
  return sums.count == 0 ? "-" : sums.noise == 0 ? "exact" : fmt::format("{:.1f}", sums.snr());
}

std::string percent(double share) { return share == 0 ? "-" : fmt::format("{:.2f}%", 100 * share); }

std::string layer_label(const TensorAccuracy& layer) { return cat(layer.op, " ", in_quotes(layer.name)); }

const std::vector<std::string> layer_headings{"SNR dB", "Added", "Inherited", "Cosine", "Largest", "Clipped"};

std::vector<std::string> layer_cells(const TensorAccuracy& layer) {
  return {decibels(layer.total),
          decibels(layer.added),
          decibels(layer.inherited),
          fmt::format("{:.5f}", layer.total.cosine()),
          fmt::format("{:.3g}", layer.total.largest),
          percent(layer.clipped_share())};
}

std::string accuracy_headline(const Accuracy& accuracy) {
  return cat(shown_path(accuracy.second), " against ", shown_path(accuracy.first), ", on ",
             count_of(accuracy.samples, "sample"));
}

std::vector<std::string> findings_of(const Accuracy& accuracy) {
  std::vector<std::string> lines;
  for (const TensorAccuracy& output : accuracy.outputs) {
    const ErrorSums& sums = output.total;
    lines.push_back(
        cat("output ", in_quotes(output.name), ": ",
            sums.noise == 0 ? "identical"
                            : fmt::format("SNR {:.1f} dB, cosine {:.5f}, largest error {:.3g}", sums.snr(),
                                          sums.cosine(), sums.largest),
            output.rows > 0 ? cat(", same top-1 on ", output.rows_with_same_top, " of ", output.rows) : ""));
  }
  if (accuracy.task.task > Task::classification || accuracy.task.labelled > 0) lines.push_back(cat(accuracy.task));
  for (const TensorAccuracy* layer : accuracy.worst_layers())
    lines.push_back(cat("adds most error, at ", decibels(layer->added), " dB: ", layer_label(*layer)));
  for (const TensorAccuracy* layer : accuracy.clipped_layers())
    lines.push_back(cat("clips ", percent(layer->clipped_share()), " of its values: ", layer_label(*layer)));
  for (const std::string& note : accuracy.notes) lines.push_back(cat("note: ", note));
  return lines;
}

Json accuracy_json(const TensorAccuracy& tensor, bool is_layer) {
  Json json{{"name", tensor.name},
            {"operator", tensor.op},
            {"snr_db", json_decibels(tensor.total.snr())},
            {"cosine", tensor.total.cosine()},
            {"largest_error", json_number(tensor.total.has_nan ? NAN : tensor.total.largest)}};
  if (is_layer)
    json.update({{"added_snr_db", json_decibels(tensor.added.snr())},
                 {"inherited_snr_db", json_decibels(tensor.inherited.snr())},
                 {"clipped", tensor.clipped_share()}});
  if (tensor.rows > 0)
    json["top1_agreement"] = static_cast<double>(tensor.rows_with_same_top) / static_cast<double>(tensor.rows);
  return json;
}

// A bar for the error that each layer adds, and a line for all the error so far. Higher is better.
std::string chart_of(const std::vector<TensorAccuracy>& layers) {
  constexpr double width = 1000, height = 240, margin = 44, top_db = 60;
  const auto y_of = [](double snr) { return 10 + height * (1 - (snr > 0 ? std::min(snr / top_db, 1.0) : 0)); };
  const double step = (width - margin) / static_cast<double>(layers.size());
  std::string svg =
      fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="SNR by layer">)", width, height + 20);
  for (int level = 0; level <= top_db; level += 10)
    svg += fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2}" y2="{2}"/><text x="0" y="{3}">{4} dB</text>)", margin, width,
                       y_of(level), y_of(level) + 4, level);
  std::string points;
  double x = margin;
  for (const TensorAccuracy& layer : layers) {
    const double top = std::min(y_of(layer.added.snr()), height + 7);
    svg += fmt::format(
        R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="#2b7bba" opacity=".6"><title>{}</title></rect>)",
        x, top, step * 0.85, height + 10 - top, escaped(layer_label(layer), ": ", decibels(layer.added)));
    points += fmt::format("{:.1f},{:.1f} ", x + step * 0.425, y_of(layer.total.snr()));
    x += step;
  }
  return cat(svg, R"(<polyline fill="none" stroke="#e2571e" stroke-width="2" points=")", points, "\"/></svg>\n");
}

}  // namespace

std::string describe(const Accuracy& accuracy) {
  const auto row = [](const std::vector<std::string>& cells, const std::string& label) {
    std::string text;
    for (const std::string& cell : cells) text += fmt::format("{:>10}", cell);
    return cat(text, "  ", label, "\n");
  };
  std::string text = accuracy.layers.empty() ? "" : row(layer_headings, "Layer");
  for (const TensorAccuracy& layer : accuracy.layers) text += row(layer_cells(layer), layer_label(layer));
  return cat(text, accuracy_headline(accuracy), "\n  ", join(findings_of(accuracy), "\n  "), "\n");
}

std::string to_json(const Accuracy& accuracy) {
  Json json{{"first", accuracy.first},       {"second", accuracy.second},      {"samples", accuracy.samples},
            {"notes", accuracy.notes},       {"outputs", Json::array()},       {"layers", Json::array()},
            {"worst_layers", Json::array()}, {"clipped_layers", Json::array()}};
  add_task(json, accuracy.task);
  for (const TensorAccuracy& output : accuracy.outputs) json["outputs"].push_back(accuracy_json(output, false));
  for (const TensorAccuracy& layer : accuracy.layers) json["layers"].push_back(accuracy_json(layer, true));
  for (const TensorAccuracy* layer : accuracy.worst_layers()) json["worst_layers"].push_back(layer->name);
  for (const TensorAccuracy* layer : accuracy.clipped_layers()) json["clipped_layers"].push_back(layer->name);
  return json_text(json);
}

std::string html_section(const Accuracy& accuracy, const std::vector<ListedOperator>& operators) {
  std::string html = cat("<h1>", escaped(accuracy_headline(accuracy)), "</h1>\n<ul>\n");
  for (const std::string& finding : findings_of(accuracy)) html += cat("<li>", escaped(finding), "</li>\n");
  if (accuracy.layers.empty()) return html + "</ul>\n";
  const auto with_label = [](std::string label, std::vector<std::string> cells) {
    cells.insert(cells.begin(), std::move(label));
    return cells;
  };
  std::string rows;
  for (const TensorAccuracy& layer : accuracy.layers)
    rows += html_row(with_label(escaped(layer_label(layer)), layer_cells(layer)));
  return cat(html,
             "</ul>\n<h2>Signal-to-noise ratio by layer</h2>\n<p>Higher is better. A bar is the error that the layer "
             "adds, and the "
             "line is all the error up to there.</p>\n",
             chart_of(accuracy.layers),
             graph_picture(operators, cat("g", std::hash<std::string>()(accuracy.second) % INT32_MAX)),
             "<h2>Error by layer</h2>\n", html_table(with_label("Layer", layer_headings), rows));
}

}  // namespace opfit
