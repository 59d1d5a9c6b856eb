module;
#include <filesystem>
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

module snug.tune;

import snug.datasets;
import :choices;
import :draft;
import :recipe;

namespace snug {
namespace {

namespace fs = std::filesystem;

/// The run file's paths start from the output folder, so that must exist. A refusal leaves none.
class OutputFolder {
 public:
  explicit OutputFolder(const fs::path& path) {
    if (fs::exists(path) && !fs::is_directory(path))
      throw InputError(std::format("--out is {}, which is no folder", path.string()));
    for (fs::path each = resolved(path); !fs::exists(each); each = each.parent_path())
      created_.push_back(each);
    File::create_folder(path);
  }
  OutputFolder(const OutputFolder&) = delete;
  ~OutputFolder() {
    std::error_code not_empty;
    for (const fs::path& folder : created_) fs::remove(folder, not_empty);
  }

 private:
  std::vector<fs::path> created_;  ///< the innermost first
};

/// Another file of that name may have been edited by hand, so it is kept.
void write_run_file(const fs::path& file, const std::string& text, const Notice& notice) {
  if (fs::exists(file)) {
    if (config::read_run_file(file) == text) return;
    fs::path earlier = file;
    for (int number = 1; fs::exists(earlier); ++number)
      earlier.replace_filename(std::format("run.old-{}.json", number));
    fs::copy_file(file, earlier);
    notice(std::format("the earlier {} is now {}", file.string(), earlier.string()));
  }
  File::replace(file, [&](File& target) { target.append(text); });
}

std::optional<Baseline> baseline_of(const config::Run& run, const DataReport& split) {
  if (!split.baseline) return std::nullopt;
  if (run.loss == config::Loss::Mse)
    return Baseline{true, *split.baseline, "always answering the mean"};
  return Baseline{false, *split.baseline,
                  run.model.has_task(config::ModelTask::Embed)
                      ? "choosing any text of the batch"
                      : "always answering the commonest class"};
}

TunePreview preview_of(const config::Run& run, Inspection data, const DataReport& split,
                       const PlanReport& plan) {
  // The plan's time is that of rows which are all as long as the longest.
  const double filled = data.tokens == 0
                            ? 1
                            : static_cast<double>(data.tokens) /
                                  static_cast<double>((data.samples + data.held_out) *
                                                      data.texts_per_row * (data.longest + 1));
  const double passes = data.texts_per_row > 1 ? 4.0 / 3 : 1;  // one more goes forward
  const double seconds =
      static_cast<double>(plan.disk.updates) * plan.estimated_seconds * filled * passes;
  data.samples = split.samples;
  data.held_out = split.held_out;
  return {.file = run.file,
          .data = std::move(data),
          .baseline = baseline_of(run, split),
          .has_lora = plan.adapter_weights > 0,
          .arithmetic = plan.arithmetic,
          .trained_weights = plan.trained_weights / size_of(DType::F32),
          .updates = plan.disk.updates,
          .seconds = seconds};
}

}  // namespace

TuneReport tune_run(const TuneOptions& options, Ranks& ranks, const Listener& listener,
                    const std::function<void(const TunePreview&)>& previewed) {
  if (!ranks.alone())
    throw InputError("tune is one process; pass --dry-run without mpirun, and train its run.json");
  const Bytes at_start = resident_bytes();
  const std::unique_ptr<Recipe> recipe = recipe_for(options);
  Draft draft = start_draft(options, *recipe);
  const OutputFolder folder(options.out);
  if (options.model != "mlp" && !resumes_file(options)) refuse_mixed_splits(provisional(draft));
  const Inspection data = resumes_file(options) ? inspect_quietly(provisional(draft))
                                                : recipe->complete(draft, listener.notice);
  // Reading a tokenizer comes before any plan, so no plan would refuse it.
  const Bytes for_tokenizer = peak_resident_bytes() - at_start;

  TuneReport report;
  config::Run run;
  Listener own = listener;
  std::set<std::string> said;  // a second plan repeats the notices of the first
  own.notice = [&](const std::string& message) {
    if (!report.preview.file.empty() || said.insert(message).second) listener.notice(message);
  };
  DataReport split;
  own.opened = [&](const DataReport& opened) {
    split = opened;
    if (split.unscored_classes > 0)
      own.notice(
          std::format("warning: {} of the classes have no held-out row, so the score says "
                      "nothing of them",
                      split.unscored_classes));
  };
  own.planned = [&](const PlanReport& plan) {
    if (options.training.new_data && plan.disk.updates == 0)
      throw InputError(
          std::format("the run in {0} is complete, so it would not learn the new data; to teach "
                      "that model more, run: snug tune {0} {1} --out OTHER",
                      shell_word(options.out.native()), shell_word(options.data.native())));
    write_run_file(run.file, draft.text(), listener.notice);
    report.preview = preview_of(run, data, split, plan);
    recipe->describe(run, report.preview);
    previewed(report.preview);
    listener.planned(plan);
  };
  TrainOptions training = options.training;
  training.validates_first = true;
  training.may_retry = !draft.is_given("memory.offload") && !memory_behind(options.out);
  const auto train = [&] {
    return train_recorded(run = draft.run(), ranks, training, options.recordings, own);
  };
  try {
    report.training = train();
  } catch (const BudgetError& refusal) {
    if (draft.is_given("memory.offload")) throw;
    if (const auto memory = memory_behind(options.out)) {
      listener.notice(std::format("{} is on {}, which is memory, so nothing can be offloaded there",
                                  options.out.string(), *memory));
      throw;
    }
    listener.notice(std::format("the run needs {} in memory alone, so it offloads to {}",
                                format_bytes(refusal.minimum), options.out.string()));
    draft.set_default("memory.offload.dir", R"(".")");
  }
  if (report.preview.file.empty()) report.training = train();
  if (training.only_plans || report.training.stopped) return report;

  try {
    recipe->demonstrate(run, report.training.plan.budget - for_tokenizer, report);
  } catch (const Error& error) {  // the model is saved
    const std::string why = error.what();
    listener.notice("warning: there is no answer to show: " + why.substr(0, why.find('\n')));
  }
  report.training.measured_peak = report.training.rank_peaks[0] = peak_resident_bytes();
  return report;
}

}  // namespace snug
