#include "report/html.hpp"

#include <map>
#include <sstream>

#include "format/model_paths.hpp"
#include "report/edit_text.hpp"
#include "report/graph_picture.hpp"
#include "report/html_parts.hpp"
#include "report/inspection.hpp"
#include "report/memory_plot.hpp"
#include "report/text.hpp"

namespace opfit {
namespace {

using targets::Placement;

constexpr std::string_view page_style = R"(
:root { color-scheme: light dark; --line: #8884; --good: #1a7f5a; --fair: #b7791f; --bad: #c53030; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 90rem; margin: 2rem auto; padding: 0 1rem; }
h1, .verdict { font-size: 1.4rem; font-weight: 600; border-left: .4rem solid; padding-left: .7rem; overflow-wrap: anywhere; }
summary.verdict { font-size: 1rem; margin-top: .5rem; }
.good { border-color: var(--good); } .fair { border-color: var(--fair); } .bad { border-color: var(--bad); }
h2 { font-size: 1.1rem; margin: 1.6rem 0 .4rem; } h3 { font-size: .95rem; font-weight: 400; margin: .8rem 0 .3rem; }
summary { cursor: pointer; } p, li { overflow-wrap: anywhere; }
table { border-collapse: collapse; width: 100%; margin: .3rem 0 .8rem; }
th, td { text-align: left; vertical-align: top; padding: .25rem .6rem; border-bottom: 1px solid var(--line); overflow-wrap: anywhere; }
th { white-space: nowrap; } td:first-child { width: 30%; }
.strip { display: flex; flex-wrap: wrap; gap: 2px; }
i { display: inline-block; box-sizing: border-box; width: 12px; height: 18px; border-radius: 2px; vertical-align: middle; }
i:hover { outline: 2px solid; }
i.backend, i.builtin { background: #2b7bba; } i.load-time { background: #aab4bd; } i.boundary { background: #e8c547; }
i.host, i.custom { background: repeating-linear-gradient(45deg, #e2571e 0 4px, #a8370a 4px 6px); }
i.new { border-bottom: 5px solid #14324d; }
svg { width: 100%; } svg text { font-size: 11px; fill: currentColor; } svg line { stroke: var(--line); }
.legend { font-size: .85rem; } .legend i { margin: 0 .3rem 0 .9rem; } .legend i:first-child { margin-left: 0; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; }
.graph :is(g, i) { --fill: #2b7bba; --ink: #fff; } .graph :is(.host, .custom) { --fill: #c8481a; }
.graph .load-time { --fill: #aab4bd; --ink: #000; } .graph .boundary { --fill: #e8c547; --ink: #000; }
.errors:checked ~ * :is(g, i) { --fill: #aab4bd; --ink: #000; } .errors:checked ~ * :is(g, i).e0 { --fill: #1a7f5a; --ink: #fff; }
.errors:checked ~ * :is(g, i).e1 { --fill: #9ccb6b; } .errors:checked ~ * :is(g, i).e2 { --fill: #f0b429; }
.errors:checked ~ * :is(g, i).e3 { --fill: #c53030; --ink: #fff; } .errors:not(:checked) ~ .scale { visibility: hidden; }
.graph i { background: var(--fill); } .graph summary i { width: 4px; height: 14px; border-radius: 0; }
.graph summary { font-size: .85rem; white-space: nowrap; overflow: hidden; padding: .15rem 0; border-bottom: 1px solid var(--line); }
.graph summary span { display: inline-block; min-width: 6rem; margin-right: 1rem; }
.graph summary span:nth-child(1) { min-width: 10.5rem; } .graph summary span:nth-child(2) { min-width: 24rem; }
.block { display: flex; align-items: flex-start; overflow-x: auto; } .block svg { width: auto; flex: none; }
.block path { fill: none; stroke: #888; stroke-width: 1.5; } .block rect { fill: var(--fill); }
.block svg text { fill: var(--ink); text-anchor: middle; font-size: 10.5px; }
.block table { border-collapse: separate; border-spacing: 0; margin: 0; font-size: 12.5px; }
.block :is(td, th) { box-sizing: border-box; width: auto; height: 34px; padding: 0 .5rem; vertical-align: middle; white-space: nowrap; }
.block td div { max-width: 17rem; overflow: hidden; text-overflow: ellipsis; } .block tr :nth-child(n+5) { text-align: right; }
)";

struct Verdict {
  std::string_view tone;
  std::string text;
};

Verdict verdict_of(const Conversion& conversion) {
  const auto& fit = conversion.transformation.after;
  const std::string left = fit ? count_of(fit->count(Placement::host), "operator") : "";
  if (!conversion.error.empty()) return {"bad", "Not written: the conversion failed"};
  if (conversion.earlier) return {"good", cat("Up to date", conversion.earlier->figures)};
  if (!conversion.parts.empty())
    return conversion.status == Status::done
               ? Verdict{"good", cat("Converted ", count_of(conversion.parts.size(), "model"))}
               : Verdict{"bad", cat("Not written: ", describe_refusal(conversion))};
  if (conversion.status == Status::results_differ)
    return {"bad", conversion.verification && !conversion.verification->agrees()
                       ? "Not written: outputs differ"
                       : cat("Not written: ", describe_refusal(conversion))};
  if (conversion.status == Status::does_not_fit) return {"bad", cat("Not written: ", describe_refusal(conversion))};
  const std::string checked =
      conversion.verification ? cat("outputs ", verdict_on(*conversion.verification)) : "not verified";
  if (!fit) return {conversion.transformation.warnings.empty() ? "good" : "fair", cat("Converted; ", checked)};
  if (fit->fits()) return {"good", cat("Fits ", fit->target->name, "; ", checked)};
  if (!fit->target->has_fallback || fit->worst_failure() != nullptr) return {"bad", cat("Converted, with ", *fit)};
  return {"fair", cat("Converted for ", fit->target->name, ", with ", left, " on the CPU; ", checked)};
}

std::string html_cell(std::string_view kind, bool is_new, const std::string& tip) {
  return cat("<i class=\"", kind, is_new ? " new" : "", "\" title=\"", escaped(tip), "\"></i>");
}

std::string html_strip(std::string_view caption, const std::string& cells) {
  return cat("<h3>", escaped(caption), "</h3>\n<div class=\"strip\">", cells, "</div>\n");
}

std::string placed_strip(std::string_view when, const targets::Assessment& assessment) {
  std::string cells;
  for (const targets::NodeVerdict& node : assessment.nodes)
    cells += html_cell(cat(node.placement), !node.origin.rewrite.empty(),
                       cat(node.label, ": ", node.call.empty() ? cat(node.placement) : node.call));
  return html_strip(cat(when, ": ", assessment), cells);
}

std::string plain_strip(std::string_view when, const std::vector<ListedOperator>& operators) {
  std::string cells;
  for (const ListedOperator& listed : operators)
    cells += html_cell(listed.is_custom ? "custom" : "builtin", listed.is_new, listed.label);
  return html_strip(cat(when, ": ", count_of(operators.size(), "operator")), cells);
}

std::string operators_picture(const Conversion& conversion) {
  const Transformation& done = conversion.transformation;
  const auto key = [](std::string_view kind, std::string_view meaning) {
    return cat("<i class=\"", kind, "\"></i>", meaning);
  };
  const std::string legend = done.after ? key("backend", "backend") + key("host", "CPU") +
                                              key("boundary", "last cast or reshape, on the CPU") +
                                              key("load-time", "folded at load")
                                        : key("builtin", "builtin") + key("custom", "custom");
  return cat("<h2>Operators in order</h2>\n<p class=\"legend\">", legend, key("builtin new", "made by a rewrite"),
             "</p>\n",
             done.after ? placed_strip("Before", *done.before) + placed_strip("After", *done.after)
                        : plain_strip("Before", conversion.transformation.listed_before) +
                              plain_strip("After", conversion.transformation.listed_after));
}

// Short lists stand open.
std::string html_fold(const std::string& heading, size_t items, const std::string& content) {
  return cat(items <= 8 ? "<details open><summary>" : "<details><summary>", heading, "</summary>\n", content,
             "</details>\n");
}

struct RowGroup {
  size_t count = 0;
  std::string rows;

  void add(const std::vector<std::string>& cells) {
    ++count;
    rows += html_row(cells);
  }
};

std::string leftovers_part(const targets::Assessment& assessment) {
  std::map<std::string, RowGroup> by_operator;
  for (const targets::NodeVerdict& node : assessment.nodes) {
    if (node.violations.empty()) continue;
    std::vector<std::string> reasons;
    if (node.placement == Placement::boundary) reasons.emplace_back("It only gives an output its type or shape.");
    for (const targets::Violation& violation : node.violations)
      reasons.push_back(escaped(violation, violation.remedy.empty() ? "" : ". Remedy: ", violation.remedy));
    if (!node.obstacle.empty()) reasons.push_back(escaped("Tried: ", node.obstacle));
    by_operator[node.op].add({escaped(node.label), join(reasons, "<br>")});
  }
  std::string html = by_operator.empty() ? "" : "<h2>Left on the CPU</h2>\n";
  for (const auto& [op, group] : by_operator)
    html += html_fold(escaped(group.count, " × ", op), group.count, html_table({"Operator", "Why"}, group.rows));
  return html;
}

std::string rewrites_part(const Transformation& done) {
  std::map<std::string, RowGroup> by_pattern;
  for (const Rewrite& rewrite : done.rewrites)
    by_pattern[cat("<b>", escaped(rewrite.pattern->name), "</b> (", rewrite.pattern->exactness,
                   "): ", escaped(rewrite.pattern->summary))]
        .add({escaped(rewrite.replaced), rewrite.made.empty() ? "nothing" : escaped(join(rewrite.made))});
  std::string html = by_pattern.empty() ? "<h2>Rewrites</h2>\n<p>None.</p>\n" : "<h2>Rewrites</h2>\n";
  for (const auto& [pattern, group] : by_pattern)
    html +=
        html_fold(cat(group.count, " × ", pattern), done.rewrites.size(), html_table({"Replaced", "By"}, group.rows));
  return html;
}

std::string verification_part(const Verification& verification) {
  std::string html = cat("<h2>Verification</h2>\n<p>On ", escaped(describe_inputs(verification)), ".</p>\n");
  if (!verification.failure.empty())
    return cat(html, "<p>The converted model fails: ", escaped(verification.failure), "</p>\n");
  for (const std::string& note : verification.notes) html += cat("<p><b>Note:</b> ", escaped(note), "</p>\n");
  std::string rows;
  for (const OutputVerdict& output : verification.outputs) rows += html_row({escaped(output.name), escaped(output)});
  html += html_table({"Output", "Result"}, rows);
  return verification.first_difference
             ? cat(html, "<p>The first difference is in ", escaped(*verification.first_difference), "</p>\n")
             : html;
}

std::string html_lines(const std::string& text) {
  std::istringstream lines(text);
  std::string html;
  for (std::string line; std::getline(lines, line);) html += escaped(line) + "\n";
  return cat("<pre>", html, "</pre>\n");
}

std::string graph_of(const Conversion& conversion) {
  std::vector<ListedOperator> operators = conversion.transformation.listed_after;
  if (const auto& fit = conversion.transformation.after; fit && fit->nodes.size() == operators.size())
    for (size_t i = 0; i < operators.size(); ++i) operators[i].placement = cat(fit->nodes[i].placement);
  return graph_picture(operators, cat("g", std::hash<std::string>()(conversion.output) % INT32_MAX));
}

std::string section_body(const Conversion& conversion) {
  std::string html = cat("<p>", escaped(shown_path(conversion.input), " → ", conversion.output), "</p>\n");
  if (!conversion.error.empty()) return cat(html, "<p>", escaped(conversion.error), "</p>\n");
  if (conversion.earlier) return html + html_lines(conversion.earlier->summary);
  if (const auto& origin = conversion.provenance)
    html += html_fold(
        "How it was made", SIZE_MAX,
        html_lines(cat("opfit ", origin->version, " on ", origin->isa, "\nflags: ", join(origin->flags, " "),
                       "\ninput XXH128: ", origin->input_xxh128, "\noutput XXH128: ", origin->output_xxh128)));
  for (const Conversion& part : conversion.parts) html += html_section(part, true);
  if (!conversion.parts.empty()) return html;
  const Transformation& done = conversion.transformation;
  for (const std::string& warning : done.warning_lines())
    html += cat("<p><b>Warning:</b> ", escaped(warning), "</p>\n");
  std::istringstream edits(describe_edits(done));
  for (std::string line; std::getline(edits, line);) html += cat("<p>", escaped(line), "</p>\n");
  if (!conversion.failed_pass.empty())
    html += cat("<p>The outputs first differ after the pass ", escaped(conversion.failed_pass), ".</p>\n");
  if (done.after && !done.after->violations.empty())
    html += cat("<p><b>The model does not fit:</b> ", escaped(join(done.after->violations)), "</p>\n");
  if (done.after)
    for (const auto& [remark, count] : done.after->remarks())
      html += cat("<p><b>Note</b> on ", escaped(count, " × ", remark), "</p>\n");
  return html + operators_picture(conversion) + memory_plot(conversion) +
         (conversion.verification ? verification_part(*conversion.verification) : "") +
         (done.after ? leftovers_part(*done.after) : "") + graph_of(conversion) + rewrites_part(done);
}

}  // namespace

std::string html_section(const Conversion& conversion, bool in_batch) {
  const auto [tone, verdict] = verdict_of(conversion);
  if (!in_batch) return cat("<h1 class=\"", tone, "\">", escaped(verdict), "</h1>\n", section_body(conversion));
  return cat(tone == "bad" ? "<details open>" : "<details>", "<summary class=\"verdict ", tone, "\">",
             escaped(shown_path(conversion.input), " — ", verdict), "</summary>\n", section_body(conversion),
             "</details>\n");
}

std::string html_section(const std::string& path, const Model& model) {
  return cat("<h1>", escaped(shown_path(path)), "</h1>\n",
             html_fold("Inputs, outputs and contents", model.subgraphs.size() * model.main().outputs().size(),
                       html_lines(inspection_text(model))),
             graph_picture(list_operators(model), "g"));
}

std::string html_batch_verdict(size_t done, size_t all) {
  return cat("<h1 class=\"", done == all ? "good" : "bad", "\">", done, " of ", count_of(all, "model"),
             " converted</h1>\n");
}

std::string html_page(const std::string& body) {
  return cat(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>opfit report</title><style>)",
             page_style, "</style></head>\n<body>\n", body, "</body></html>\n");
}

}  // namespace opfit
