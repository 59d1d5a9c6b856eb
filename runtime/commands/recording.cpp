module;
#include <boost/json.hpp>
#include <exception>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

module snug.commands;

import snug.charts;
import snug.executor;
import :history;

namespace snug {
namespace {

namespace fs = std::filesystem;

/// Listens to a run beside the user's own listener.
class Recorder {
 public:
  Recorder(const config::Run& run, Recordings files, const Listener& user, bool trains)
      : files_(std::move(files)),
        title_(run.file.filename()),
        user_(user),
        trains_(trains),
        history_(run.output.dir ? std::optional(metrics_in(*run.output.dir)) : std::nullopt) {
    require_nothing_replaced(run, files_);
  }

  Listener listener() {
    Listener both = user_;
    if (!files_.page && !files_.trace) return both;
    both.laid_out = [this](const Layout& layout) { start(layout); };
    both.planned = [this](const PlanReport& plan) {
      add(plan);
      user_.planned(plan);
    };
    both.updated = [this](const UpdateReport& update) {
      add(update);
      user_.updated(update);
    };
    if (files_.trace) both.timed = [this](const TimedOp& op) { add(op); };
    return both;
  }

  void finish(const PlanReport& plan) {
    add(plan);
    publish();
  }

  void finish(const TrainReport& report) {
    if (page_) {
      history_.catch_up(report.steps);
      page_->add("training", to_json(report));
    }
    publish();
  }

  void finish(const std::exception& error) try {
    if (const auto* refusal = dynamic_cast<const BudgetError*>(&error)) {
      if (page_) page_->add("minimum", std::to_string(refusal->minimum));
      if (trains_) trace_.reset();
      finish(refusal->smallest);
    } else if (has_trained_) {
      if (page_) page_->add("failure", boost::json::serialize(boost::json::string(error.what())));
      publish();
    }
  } catch (const std::exception& second) {  // the run's own error is the one to report
    user_.notice(std::string("warning: ") + second.what());
  }

 private:
  // Any more make a file that is slow to open, and show nothing new.
  static constexpr Index most_traced_updates = 10;
  static constexpr Index most_traced_ops = 250'000;

  void start(const Layout& layout) {
    const MemoryMap map(layout.problem, layout.plan, layout.arena, layout.desks);
    if (files_.page) page_.emplace(*files_.page, title_).add(map);
    if (files_.trace)
      trace_.emplace(*files_.trace, title_ + (trains_ ? ", measured" : ", planned"));
    if (trace_ && !trains_) trace_->add_plan(layout.problem, layout.plan, map);
  }

  void add(const PlanReport& plan) {
    if (page_) page_->add("plan", to_json(plan));
    release_free_memory();
  }

  void add(const TimedOp& op) {
    if (!trace_ || ++traced_ops_ > most_traced_ops) return;
    if (!origin_) origin_ = op.start;
    if (!update_start_) update_start_ = op.start - *origin_;
    update_end_ = op.end - *origin_;
    go_on_tracing([&] {
      trace_->add_op(op.name, op.phase, op.recomputed, op.start - *origin_, update_end_);
    });
  }

  void add(const UpdateReport& update) {
    has_trained_ = true;
    if (!page_ && !trace_) return;
    const Bytes resident = resident_bytes();
    if (page_) history_.add(update, resident);
    if (!trace_) return;
    go_on_tracing([&] {
      if (const auto start = std::exchange(update_start_, std::nullopt))
        trace_->add_update(update.step, *start, update_end_, resident);
      if (++traced_updates_ < most_traced_updates && traced_ops_ < most_traced_ops) return;
      trace_->publish();
      trace_.reset();
    });
  }

  /// A full disk ends the trace, and not the run.
  template <class Write>
  void go_on_tracing(const Write& write) {
    try {
      write();
    } catch (const std::exception& error) {
      trace_.reset();
      user_.notice(std::string("warning: going on without the trace: ") + error.what());
    }
  }

  void publish() {
    if (page_ && trains_) page_->add("history", history_.json());
    if (page_) page_->publish();
    if (trace_) trace_->publish();
  }

  Recordings files_;
  std::string title_;
  const Listener& user_;
  bool trains_;
  bool has_trained_ = false;
  History history_;
  std::optional<Page> page_;
  std::optional<Trace> trace_;
  std::optional<double> origin_;
  std::optional<double> update_start_;
  double update_end_ = 0;
  Index traced_ops_ = 0;
  Index traced_updates_ = 0;
};

template <class Job>
auto recorded(Recorder& recorder, const Job& job) {
  std::optional<decltype(job(Listener{}))> report;
  try {
    report = job(recorder.listener());
  } catch (const std::exception& error) {
    recorder.finish(error);
    throw;
  }
  recorder.finish(*report);
  return *report;
}

std::vector<fs::path> files_of(const config::Run& run) {
  std::vector<fs::path> files{run.file, run.model.weights.value_or("")};
  for (const config::Source& source :
       {run.data.source, run.data.validation.value_or(config::Source{})}) {
    files.insert(files.end(), {source.inputs, source.targets});
    files.insert(files.end(), source.paths.begin(), source.paths.end());
  }
  if (run.output.dir)
    files.insert(files.end(), {weights_in(*run.output.dir), metrics_in(*run.output.dir)});
  return files;
}

bool same_place(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  const fs::path first = fs::weakly_canonical(fs::absolute(a, ignored), ignored);
  return !first.empty() && first == fs::weakly_canonical(fs::absolute(b, ignored), ignored);
}

}  // namespace

void require_nothing_replaced(const config::Run& run, const Recordings& files) {
  if (files.page && files.trace && same_place(*files.page, *files.trace))
    throw InputError("--report and --trace name one file");
  for (const fs::path& own : files_of(run))
    for (const auto& file : {files.page, files.trace})
      if (file && same_place(*file, own))
        throw InputError(file->string() + " is one of the run's own files; choose another name");
}

PlanReport plan_recorded(const config::Run& run, Ranks& ranks, const Recordings& files,
                         const Listener& listener) {
  Recorder recorder(run, ranks.leads() ? files : Recordings{}, listener, /*trains=*/false);
  return recorded(recorder, [&](const Listener& both) { return plan_run(run, ranks, both); });
}

TrainReport train_recorded(const config::Run& run, Ranks& ranks, TrainOptions options,
                           const Recordings& files, const Listener& listener) {
  Recorder recorder(run, ranks.leads() ? files : Recordings{}, listener, /*trains=*/true);
  return recorded(recorder,
                  [&](const Listener& both) { return train_run(run, ranks, options, both); });
}

}  // namespace snug
