#include "driver/batch.hpp"

#include <algorithm>
#include <filesystem>
#include <future>
#include <map>
#include <mutex>

#include "driver/stamps.hpp"
#include "format/bundle.hpp"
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
      if ((format_of_path(name) || names_bundle(name)) && !name.starts_with("._")) found.push_back(entry.path());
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
      throw UsageError(cat(in_quotes(earlier->second->input), " and ", in_quotes(job.input),
                           " would both be written to ", in_quotes(job.output)));
  for (const BatchJob& job : jobs)
    if (const auto writer = writers.find(resolved(job.input)); writer != writers.end() && writer->second != &job)
      throw UsageError(
          cat(in_quotes(writer->second->input), " would be written over the input ", in_quotes(job.input)));
  for (const BatchJob& job : jobs)
    for (const std::string& data : onnx::data_files_of(job.input))
      if (const auto writer = writers.find(resolved(data)); writer != writers.end())
        throw UsageError(
            cat(in_quotes(writer->second->input), " would be written over the weights of ", in_quotes(job.input)));
}

Conversion run_job(const BatchJob& job, int threads) {
  ConvertOptions options = job.recipe->options;
  options.verification.samples_at_once = std::max(options.verification.samples_at_once / std::max(threads, 1), 1);
  std::error_code ignored;  // writing the file then fails, with the cause
  fs::create_directories(fs::path(job.output).parent_path(), ignored);
  if (job.recipe->resumes.empty() || job.input == "-" || !fs::is_regular_file(job.input, ignored))
    return try_convert_file(job.input, job.output, options);
  try {
    std::vector<std::string> read = onnx::data_files_of(job.input);
    read.push_back(job.input);
    const std::string sources = fingerprint(job.recipe->resumes, read);
    if (auto earlier = stamped_run(job.output, sources))
      return {.input = job.input, .output = job.output, .earlier = std::move(earlier)};
    Conversion conversion = try_convert_file(job.input, job.output, options);
    if (conversion.status == Status::done) stamp(conversion, sources);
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
    for (const fs::path& file : found) {
      const std::vector<std::string> inner = models_in_bundle(file);
      models.insert(models.end(), inner.begin(), inner.end());
      if (inner.empty()) models.push_back(file);
    }
  }
  return models;
}

std::vector<BatchJob> plan_batch(const std::vector<std::string>& inputs, const std::string& folder,
                                 const std::function<BatchRecipes(const std::string& input)>& recipes_for) {
  std::vector<BatchJob> jobs;
  const auto add = [&](const std::string& input, fs::path name) {
    const bool is_bundle = names_bundle(name.native());
    if (format_of_path(name.native())) name.replace_extension();
    for (const auto& recipe : recipes_for(input))
      jobs.push_back({input,
                      cat((fs::path(folder) / recipe->folder / name).native(),
                          is_bundle ? "" : extension_of(recipe->options.format)),
                      recipe});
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
  if (jobs.empty())
    throw UsageError("there is no .tflite, .lite, .circle, .onnx, .task or .litertlm file among the inputs");
  refuse_collisions(jobs);
  return jobs;
}

void run_batch(const std::vector<BatchJob>& jobs, int threads, const std::atomic<bool>& stop,
               const JobFinished& finished) {
  std::atomic<size_t> next = 0;
  std::mutex telling;
  const auto work = [&] {
    for (size_t job = next++; job < jobs.size() && !stop; job = next++) {
      const Conversion conversion = run_job(jobs[job], threads);
      const std::scoped_lock lock(telling);
      finished(job, conversion);
    }
  };
  std::vector<std::future<void>> workers(std::min<size_t>(threads, jobs.size()));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace opfit
