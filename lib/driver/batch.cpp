#include "driver/batch.hpp"

#include <algorithm>
#include <filesystem>
#include <future>
#include <map>
#include <mutex>

#include "driver/stamps.hpp"
#include "format/model_paths.hpp"
#include "format/onnx/summary.hpp"

namespace opfit {
namespace {

namespace fs = std::filesystem;

// Earlier outputs are passed over, and so are the "._" companions that macOS leaves in archives.
void find_models(const fs::path& folder, const fs::path& outputs, std::vector<fs::path>& found) {
  std::error_code problem;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, problem)) {
    std::error_code ignored;
    if (!entry.is_directory(ignored)) {
      const std::string name = entry.path().filename();
      if (format_of_path(name) && !name.starts_with("._")) found.push_back(entry.path());
    } else if (!entry.is_symlink(ignored) && !fs::equivalent(entry.path(), outputs, ignored)) {
      find_models(entry.path(), outputs, found);
    }
  }
  if (problem) found.push_back(folder);  // as a job, it fails with the cause, and stops nothing else
}

fs::path resolved(const fs::path& path) {
  std::error_code problem;
  const fs::path canonical = fs::weakly_canonical(fs::absolute(path), problem);
  return problem ? path : canonical;
}

void refuse_collisions(const std::vector<BatchJob>& jobs) {
  std::map<std::string, const BatchJob*> writers;
  for (const BatchJob& job : jobs)
    if (const auto [earlier, is_new] = writers.try_emplace(resolved(job.output), &job); !is_new)
      fail(in_quotes(earlier->second->input), " and ", in_quotes(job.input), " would both be written to ",
           in_quotes(job.output));
  for (const BatchJob& job : jobs)
    if (const auto writer = writers.find(resolved(job.input)); writer != writers.end() && writer->second != &job)
      fail(in_quotes(writer->second->input), " would be written over the input ", in_quotes(job.input));
  for (const BatchJob& job : jobs)
    for (const std::string& data : onnx::data_files_of(job.input))
      if (const auto writer = writers.find(resolved(data)); writer != writers.end())
        fail(in_quotes(writer->second->input), " would be written over the weights of ", in_quotes(job.input));
}

Conversion run_job(const BatchJob& job, const ConvertOptions& options) {
  std::error_code ignored;  // writing the file then fails, with the cause
  fs::create_directories(fs::path(job.output).parent_path(), ignored);
  if (job.resumes.empty() || job.input == "-" || !fs::is_regular_file(job.input, ignored))
    return try_convert_file(job.input, job.output, options);
  try {
    std::vector<std::string> read = onnx::data_files_of(job.input);
    read.push_back(job.input);
    const std::string sources = fingerprint(job.resumes, read);
    if (is_stamped(job.output, sources)) return {.input = job.input, .output = job.output, .was_up_to_date = true};
    Conversion conversion = try_convert_file(job.input, job.output, options);
    if (conversion.status == Status::done) stamp(job.output, sources);
    return conversion;
  } catch (const Error& error) {
    return {job.input, job.output, Status::bad_input, error.what()};
  }
}

}  // namespace

std::vector<std::string> models_in(const std::vector<std::string>& paths) {
  std::vector<std::string> models;
  for (const std::string& path : paths) {
    std::vector<fs::path> found;
    if (std::error_code ignored; fs::is_directory(path, ignored)) find_models(path, {}, found);
    std::ranges::sort(found);
    if (found.empty()) found.emplace_back(path);
    models.insert(models.end(), found.begin(), found.end());
  }
  return models;
}

std::vector<BatchJob> plan_batch(const std::vector<std::string>& inputs, const std::string& folder, FileFormat format) {
  std::vector<BatchJob> jobs;
  const auto add = [&](const std::string& input, fs::path name) {
    if (format_of_path(name.native())) name.replace_extension();
    jobs.push_back({input, cat((folder / name).native(), extension_of(format))});
  };
  for (const std::string& input : inputs) {
    if (std::error_code ignored; !fs::is_directory(input, ignored)) {
      add(input, input == "-" ? "stdin" : fs::path(input).filename());
      continue;
    }
    std::vector<fs::path> found;
    find_models(input, folder, found);
    std::ranges::sort(found);
    for (const fs::path& model : found) add(model, model.lexically_relative(input));
  }
  require(!jobs.empty(), "there is no .tflite, .lite, .circle or .onnx file among the inputs");
  refuse_collisions(jobs);
  return jobs;
}

void run_batch(const std::vector<BatchJob>& jobs, const ConvertOptions& options, int threads,
               const std::atomic<bool>& stop, const JobFinished& finished) {
  std::atomic<size_t> next = 0;
  std::mutex telling;
  ConvertOptions shared = options;  // the jobs share the cores
  shared.verification.samples_at_once = std::max(options.verification.samples_at_once / std::max(threads, 1), 1);
  const auto work = [&] {
    for (size_t job = next++; job < jobs.size() && !stop; job = next++) {
      const Conversion conversion = run_job(jobs[job], shared);
      const std::scoped_lock lock(telling);
      finished(job, conversion);
    }
  };
  std::vector<std::future<void>> workers(std::min<size_t>(threads, jobs.size()));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace opfit
