// snug.lib.native: snug::Trainer for the package around it, which has the types and the manual.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

import snug.embed;
import snug.hub;
import snug.report;
import snug.sampling;

namespace {

namespace nb = nanobind;
using namespace snug;

using Array = nb::ndarray<nb::ro, nb::device::cpu>;
using Floats = nb::ndarray<nb::numpy, float>;
using Rows = std::vector<std::pair<std::optional<std::string>, std::string>>;
using Path = std::filesystem::path;

/// A message may quote a file's name, which need not be UTF-8.
nb::object text_of(const std::string& bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

template <class T>
struct TypedArray {
  const Array& array;

  const T* data() const { return static_cast<const T*>(array.data()); }
  std::span<const Index> shape() const { return {array.shape_ptr(), array.ndim()}; }
  std::span<const Index> strides() const { return {array.stride_ptr(), array.ndim()}; }
};

template <class T, class... Others>
Samples samples_among(const Array& array) {
  if (array.dtype() == nb::dtype<T>()) return TypedArray<T>{array};
  if constexpr (sizeof...(Others) > 0) return samples_among<Others...>(array);
  throw InputError("the array's elements are of an unknown type");
}

Samples samples_of(const Array& array) {
  if (array.ndim() < 1 || array.ndim() > Shape::max_rank)
    throw InputError("an array needs 1 to " + std::to_string(Shape::max_rank) +
                     " axes, of which the first is the samples");
  return samples_among<float, double, std::int32_t, std::int64_t, std::uint8_t>(array);
}

Floats to_numpy(OwnedArray array) {
  auto values = std::make_unique<std::vector<float>>(std::move(array.values));
  const std::vector<std::size_t> shape(array.shape.begin(), array.shape.end());
  float* first = values->data();
  const nb::capsule owner(
      values.release(), [](void* held) noexcept { delete static_cast<std::vector<float>*>(held); });
  return {first, shape.size(), shape.data(), owner};
}

RowSource source_of(const Rows& rows) {
  return [&rows](Index index) { return TextView{rows[index].first, rows[index].second}; };
}

/// Runs Python's signal handlers, and throws what they raise. A busy thread is slow to give up the
/// GIL, so it is seldom asked for.
class SignalCheck {
 public:
  bool operator()() {
    if (Clock::now() < next_) return false;
    const nb::gil_scoped_acquire gil;
    next_ = Clock::now() + std::chrono::milliseconds(50);
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return false;
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point next_;
};

/// Without the GIL, threads must take turns in another way.
class SharedTrainer {
 public:
  SharedTrainer(std::string json, Path file, std::optional<Bytes> budget, bool read_data) {
    const nb::gil_scoped_release no_gil;
    trainer_ = std::make_unique<Trainer>(
        TrainerOptions{.budget = budget,
                       .json = std::move(json),
                       .file = std::move(file),
                       .log = [this](const std::string& line) { log_.push_back(line); },
                       .cancelled = SignalCheck(),
                       .read_data = read_data});
  }

  SharedTrainer(const SharedTrainer&) = delete;

  // A forked child has none of the trainer's threads, so it could neither use nor join them.
  ~SharedTrainer() {
    if (getpid() != process_) std::ignore = trainer_.release();
  }

  /// The result is a copy, since another thread's turn may follow at once.
  template <class Call>
  auto with(const Call& call) {
    if (getpid() != process_)
      throw InputError("a forked process cannot use its parent's trainer; make one of its own");
    const nb::gil_scoped_release no_gil;
    const std::scoped_lock turn(mutex_);
    return std::invoke(call, *trainer_);
  }

  nb::list take_log() {
    nb::list lines;
    for (const std::string& line : with([&](Trainer&) { return std::exchange(log_, {}); }))
      lines.append(text_of(line));
    return lines;
  }

 private:
  std::recursive_mutex mutex_;  ///< a callback's own call is for the trainer to refuse
  std::vector<std::string> log_;
  std::unique_ptr<Trainer> trainer_;
  pid_t process_ = getpid();
};

/// A member of Trainer, as one of SharedTrainer.
template <class... Arguments>
auto shared(auto member) {
  return [member](SharedTrainer& self, Arguments... arguments) {
    return self.with([&](Trainer& trainer) { return std::invoke(member, trainer, arguments...); });
  };
}

nb::tuple fields_of(const StepResult& step) {
  return nb::make_tuple(step.loss, step.counted, step.learning_rate, step.gradient_norm);
}

nb::tuple fields_of(const Evaluation& result) {
  return nb::make_tuple(result.loss, result.samples, result.accuracy, result.perplexity,
                        result.rmse, result.r2);
}

nb::tuple fields_of(const PlanReport& plan) {
  return nb::make_tuple(text_of(summary(plan)), text_of(details(plan)), to_json(plan));
}

/// `call` takes arrays, rows or nothing, as `step` and `evaluate` do.
void bind_overloads(nb::class_<SharedTrainer>& type, const char* name, auto call) {
  type.def(name, [call](SharedTrainer& self) { return fields_of(self.with(call)); });
  type.def(name, [call](SharedTrainer& self, const Rows& rows) {
    return fields_of(self.with(
        [&](Trainer& trainer) { return call(trainer, std::ssize(rows), source_of(rows)); }));
  });
  type.def(name, [call](SharedTrainer& self, const Array& inputs, const Array& targets) {
    return fields_of(self.with([&](Trainer& trainer) {
      return call(trainer, Inputs{samples_of(inputs)}, samples_of(targets));
    }));
  });
}

void bind_computing(nb::class_<SharedTrainer>& type) {
  bind_overloads(type, "step",
                 [](Trainer& trainer, const auto&... batch) { return trainer.step(batch...); });
  bind_overloads(type, "evaluate",
                 [](Trainer& trainer, const auto&... batch) { return trainer.evaluate(batch...); });
  type.def("predict", [](SharedTrainer& self, const Array& inputs) {
    return to_numpy(
        self.with([&](Trainer& trainer) { return trainer.predict(Inputs{samples_of(inputs)}); }));
  });
  type.def("generate", [](SharedTrainer& self, std::string_view prompt,
                          const GenerateOptions& options, const nb::callable& on_text) {
    const auto on_token = [&](std::int32_t, std::string_view text) {
      const nb::gil_scoped_acquire gil;
      return !on_text(text).is(nb::bool_(false));
    };
    return self.with(
        [&](Trainer& trainer) { return trainer.generate(prompt, options, on_token).text; });
  });
  type.def("encode", shared<std::string_view>(&Trainer::encode));
  type.def("decode", shared<std::vector<std::int32_t>>(&Trainer::decode));
}

void bind_state(nb::class_<SharedTrainer>& type) {
  type.def("finished", shared(&Trainer::finished));
  type.def("next_batch", shared(&Trainer::next_batch));
  type.def("steps", shared([](const Trainer& trainer) { return trainer.statistics().steps; }));
  type.def("plan", [](SharedTrainer& self) { return fields_of(self.with(&Trainer::plan)); });
  type.def("set_budget", shared<Bytes>(&Trainer::set_budget));
  type.def("weight_shapes", shared([](const Trainer& trainer) {
             std::vector<std::pair<std::string, std::vector<Index>>> shapes;
             for (const auto& [name, shape, trained] : trainer.weight_list())
               shapes.emplace_back(name,
                                   std::vector(shape.extents().begin(), shape.extents().end()));
             return shapes;
           }));
  type.def("read_weight", [](SharedTrainer& self, std::string_view name) {
    return to_numpy(self.with([&](const Trainer& trainer) { return trainer.read_weight(name); }));
  });
  type.def("write_weight", [](SharedTrainer& self, std::string_view name,
                              const nb::ndarray<const float, nb::c_contig, nb::device::cpu>& all) {
    self.with([&](Trainer& trainer) { trainer.write_weight(name, {all.data(), all.size()}); });
  });
  type.def("save", shared<Path>(&Trainer::save));
  type.def("save_weights", shared<Path>(&Trainer::save_weights));
  type.def("save_model", shared<Path>(&Trainer::save_model));
  type.def("save_adapter", shared<Path>(&Trainer::save_adapter));
  type.def("load", shared<Path>(&Trainer::load));
  type.def("load_weights", shared<Path>(&Trainer::load_weights));
  type.def("take_log", &SharedTrainer::take_log);
}

/// Snug's own runner takes over SIGCHLD and leaves its child unreaped, which only a command may do.
// NOLINTBEGIN(performance-unnecessary-value-param): as hub::ToolRunner has them.
std::optional<ToolResult> run_from_python(std::vector<std::string> words,
                                          std::vector<std::string> settings, ToolOutput output) {
  const nb::gil_scoped_acquire gil;
  const auto ended = nb::cast<std::optional<std::pair<bool, std::string>>>(
      nb::module_::import_("snug._processes")
          .attr("run_tool")(words, settings, output == ToolOutput::Captured));
  if (!ended) return std::nullopt;
  return ToolResult{.succeeded = ended->first, .output = ended->second};
}
// NOLINTEND(performance-unnecessary-value-param)

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const auto [status, message, minimum] = failure_of(error);
    const nb::object raised = nb::module_::import_("snug._errors")
                                  .attr("error_for")(int{status}, text_of(message), minimum);
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own parameter.
NB_MODULE(native, module) {
  nb::set_leak_warnings(false);  // a daemon thread may hold a trainer to the end
  nb::register_exception_translator(translate);
  hub::allow_downloads(run_from_python);

  nb::class_<GenerateOptions>(module, "GenerateOptions")
      .def(nb::init<Index, double, std::optional<Index>, std::optional<std::uint64_t>,
                    std::optional<double>>(),
           nb::arg("tokens"), nb::arg("temperature"), nb::arg("top_k").none(),
           nb::arg("seed").none(), nb::arg("top_p").none());

  nb::class_<SharedTrainer> type(module, "Trainer");
  type.def(nb::init<std::string, Path, std::optional<Bytes>, bool>(), nb::arg("json"),
           nb::arg("file"), nb::arg("budget").none(), nb::arg("read_data"));
  bind_computing(type);
  bind_state(type);

  module.def(
      "estimate",
      [](const std::string& json, const Path& file, std::optional<Bytes> budget, bool read_data) {
        const PlanReport plan = [&] {
          const nb::gil_scoped_release no_gil;
          return estimate({.budget = budget, .json = json, .file = file, .read_data = read_data});
        }();
        return fields_of(plan);
      },
      nb::arg("json"), nb::arg("file"), nb::arg("budget").none(), nb::arg("read_data"));
  module.attr("__version__") = SNUG_VERSION;
  module.def("parse_bytes", [](std::string_view text) { return parse_bytes(text); });
  module.def("format_bytes", [](Bytes bytes) { return format_bytes(bytes); });
}
