#pragma once

#include "base/files.hpp"
#include "report/results.hpp"

namespace opfit {

bool names_html(const std::string& path);

// The report on one conversion or on a batch: HTML if the path says so, and otherwise JSON.
class Report {
 public:
  // Opens the file, so that a path that cannot be written is found before any work is done.
  Report(const std::string& path, size_t jobs, bool is_batch);

  void add(size_t job, const Conversion& conversion);
  void commit();

 private:
  OutputFile file_;
  bool is_html_;
  bool is_batch_;
  std::vector<std::string> sections_;  // by job
  std::vector<Status> statuses_;
};

}  // namespace opfit
