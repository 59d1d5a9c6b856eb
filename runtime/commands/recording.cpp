module;
#include <boost/json.hpp>
#include <exception>
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <utility>

module snug.commands;

import snug.charts;
import snug.executor;

namespace snug {
namespace {

/// Listens to a run beside the user's own listener.
class Recorder {
 public:
  Recorder(const config::Run& run, Recordings files, const Listener& user, bool trains)
      : files_(std::move(files)), title_(run.file.filename()), user_(user), trains_(trains) {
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
    both.writes_metrics = [this](const std::filesystem::path& file) { history_ = History(file); };
    both.updated = [this](const UpdateReport& update) {
      add(update);
      user_.updated(update);
    };
    if (files_.trace) both.timed = [this](const TimedOp& op) { add(op); };
    return both;
  }

  void finish(const PlanReport& plan) {
    add(plan);
    publish_page();
    publish_trace();
  }

  void finish(const TrainReport& report) {
    unless_it_fails(page_, "page", [&] {
      history_.catch_up(report.steps);
      page_->add("training", to_json(report));
      publish_page();
    });
    if (!has_trained_) trace_.reset();  // an empty one would replace the last run's
    unless_it_fails(trace_, "trace", [&] { publish_trace(); });
  }

  void finish(const std::exception& error) try {
    if (const auto* refusal = dynamic_cast<const BudgetError*>(&error)) {
      if (page_) page_->add("minimum", std::to_string(refusal->minimum));
      if (trains_) trace_.reset();
      finish(refusal->smallest);
    } else if (has_trained_) {
      if (page_) page_->add("failure", boost::json::serialize(boost::json::string(error.what())));
      publish_page();
      publish_trace();
    }
  } catch (const std::exception& second) {  // the run's own error is the one to report
    user_.notice(std::string("warning: ") + second.what());
  }

 private:
  // Any more make a file that is slow to open, and show nothing new.
  static constexpr Index most_traced_updates = 10;
  static constexpr Index most_traced_ops = 250'000;

  void start(const Layout& layout) {
    const MemoryMap map(layout.problem, layout.plan, layout.arena, layout.thread_scratch);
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
    unless_it_fails(trace_, "trace", [&] {
      trace_->add_op(op.name, op.phase, op.recomputed, op.start - *origin_, update_end_);
    });
  }

  void add(const UpdateReport& update) {
    has_trained_ = true;
    if (!page_ && !trace_) return;
    const Bytes resident = resident_bytes();
    if (page_) history_.add(update, resident);
    unless_it_fails(trace_, "trace", [&] {
      if (const auto start = std::exchange(update_start_, std::nullopt))
        trace_->add_update(update.step, *start, update_end_, resident);
      if (++traced_updates_ == most_traced_updates || traced_ops_ >= most_traced_ops)
        publish_trace();
    });
  }

  /// A full disk ends the `file`, and not the training.
  template <class Recording, class Write>
  void unless_it_fails(std::optional<Recording>& file, const char* name, const Write& write) {
    try {
      if (file) write();
    } catch (const std::exception& error) {
      file.reset();
      user_.notice(std::format("warning: going on without the {}: {}", name, error.what()));
    }
  }

  void publish_page() {
    if (!page_) return;
    if (trains_) page_->add("history", history_.json());
    page_->publish();
    user_.notice("wrote " + files_.page->string());
  }

  void publish_trace() {
    if (!trace_) return;
    trace_->publish();
    trace_.reset();
    user_.notice("wrote " + files_.trace->string());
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

}  // namespace

PlanReport plan_recorded(const config::Run& run, Ranks& ranks, const Recordings& files,
                         const Listener& listener) {
  Recorder recorder(run, ranks.leads() ? files : Recordings{}, listener, /*trains=*/false);
  return recorded(recorder, [&](const Listener& both) { return plan_run(run, ranks, both); });
}

TrainReport train_recorded(config::Run run, Ranks& ranks, TrainOptions options,
                           const Recordings& files, const Listener& listener) {
  Recorder recorder(run, ranks.leads() ? files : Recordings{}, listener, /*trains=*/true);
  return recorded(recorder, [&](const Listener& both) {
    return train_run(std::move(run), ranks, options, both);
  });
}

}  // namespace snug
