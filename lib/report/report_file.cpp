#include "report/report_file.hpp"

#include <algorithm>

#include "report/html.hpp"
#include "report/json.hpp"

namespace opfit {

bool names_html(const std::string& path) {
  return lower_case(path).ends_with(".html") || lower_case(path).ends_with(".htm");
}

Report::Report(const std::string& path, size_t jobs, bool is_batch)
    : file_(path), is_html_(names_html(path)), is_batch_(is_batch), sections_(jobs), statuses_(jobs) {}

void Report::add(size_t job, const Conversion& conversion) {
  statuses_[job] = conversion.status;
  sections_[job] = is_html_ ? html_section(conversion, is_batch_) : to_json(conversion);
}

void Report::commit() {
  const size_t done = std::ranges::count(statuses_, Status::done);
  std::string text;
  if (is_html_)
    text = html_page(is_batch_ ? html_batch_verdict(done, sections_.size()) + join(sections_, "") : sections_[0]);
  else if (is_batch_)
    text = cat("{\n\"status\": ", static_cast<int>(std::ranges::max(statuses_)), ",\n\"converted\": ", done,
               ",\n\"failed\": ", sections_.size() - done, ",\n\"models\": [\n", join(sections_, ",\n"), "]\n}\n");
  else
    text = sections_[0];
  file_.write({Bytes::of(std::vector(text.begin(), text.end()))});
  file_.commit();
}

}  // namespace opfit
