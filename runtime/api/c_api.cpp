#include <snug/snug.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <filesystem>
#include <format>
#include <functional>
#include <limits>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

import snug.accumulate;
import snug.commands;
import snug.embed;
import snug.sampling;

// NOLINTNEXTLINE(readability-identifier-naming): a C name.
struct snug_trainer : snug::Trainer {
  using Trainer::Trainer;

  std::string warning_lines;
};

namespace {

using namespace snug;

thread_local Failure last_failure;

snug_result fail(Failure failure) {
  last_failure = std::move(failure);
  return last_failure.status;
}

template <class Body>
snug_result guarded(Body body) noexcept {
  try {
    body();
    return SNUG_DONE;
  } catch (const std::exception& error) {
    return fail(failure_of(error));
  }
}

template <class T>
T* required(T* pointer, const char* name) {
  if (!pointer) throw InputError(std::string(name) + " is null");
  return pointer;
}

template <class T>
struct TypedArray {
  const snug_array& array;

  const T* data() const { return static_cast<const T*>(array.data); }
  std::span<const Index> shape() const { return {array.shape, array.shape + array.rank}; }
  std::vector<Index> strides() const {
    if (array.strides) return {array.strides, array.strides + array.rank};
    std::vector<Index> dense(array.rank, 1);
    for (int axis = array.rank - 1; axis > 0; --axis)
      dense[axis - 1] = checked_multiply(dense[axis], array.shape[axis]);
    return dense;
  }
};

Samples samples_of(const snug_array* given, const char* name) {
  const snug_array& array = *required(given, name);
  if (!array.data || !array.shape || array.rank < 1 || array.rank > Shape::max_rank)
    throw InputError(
        std::format("{} needs data, and a shape of 1 to {} axes", name, Shape::max_rank));
  switch (array.type) {
    case SNUG_FLOAT32:
      return TypedArray<float>{array};
    case SNUG_FLOAT64:
      return TypedArray<double>{array};
    case SNUG_INT32:
      return TypedArray<std::int32_t>{array};
    case SNUG_INT64:
      return TypedArray<std::int64_t>{array};
    case SNUG_UINT8:
      return TypedArray<std::uint8_t>{array};
    default:
      throw InputError(std::format("{} has the unknown type {}", name, array.type));
  }
}

snug_weight describe(const Weight& weight) {
  const auto& [values, shape] = weight.values;
  return {weight.name.c_str(), values.data(), std::ssize(values),
          static_cast<std::int32_t>(shape.size()), shape.data()};
}

template <class T>
std::span<T> span_of(T* first, Index count, const char* name) {
  if (count < 0) throw InputError(std::format("{} cannot have {} elements", name, count));
  return {count > 0 ? required(first, name) : first, static_cast<std::size_t>(count)};
}

RowSource rows_of(const snug_text_row* first, Index count) {
  return [rows = span_of(first, count, "rows")](Index index) {
    TextView row{.completion = required(rows[index].completion, "the completion")};
    if (rows[index].prompt) row.prompt = rows[index].prompt;
    return row;
  };
}

template <class Item>
const Item& weight_at(const std::vector<Item>& all, Index index) {
  if (index < 0 || index >= std::ssize(all))
    throw InputError(std::format("there is no weight {} among {}", index, all.size()));
  return all[index];
}

void give(const StepResult& result, double* loss) {
  if (loss) *loss = result.loss;
}

void give(const Evaluation& result, double* loss, double* accuracy = nullptr) {
  if (loss) *loss = result.loss;
  if (accuracy) *accuracy = result.accuracy.value_or(std::numeric_limits<double>::quiet_NaN());
}

Generation generate(Trainer& trainer, const char* prompt, const snug_generate_options& given) {
  if (given.struct_size < sizeof given)
    throw InputError("set struct_size to sizeof(snug_generate_options)");
  GenerateOptions options{.temperature = given.temperature};
  if (given.tokens != 0) options.tokens = given.tokens;
  if (given.top_k != 0) options.top_k = given.top_k;
  if (given.top_p != 0) options.top_p = given.top_p;
  if (given.seed) options.seed = *given.seed;
  return trainer.generate(prompt, options, [&](std::int32_t id, std::string_view text) {
    return !given.on_token || given.on_token(given.user, id, std::string(text).c_str()) != 0;
  });
}

/// Hands over the text that `make` returns, or else null.
template <class Make>
snug_result give_text(char** out, Make make) noexcept {
  return guarded([&] {
    *required(out, "the result") = nullptr;
    *out = strdup(make().c_str());
    if (!*out) throw std::bad_alloc();
  });
}

}  // namespace

const char* snug_last_error() { return last_failure.message.c_str(); }
int64_t snug_last_minimum_budget() { return last_failure.minimum; }

snug_result snug_create(const char* json, snug_trainer** trainer) {
  return snug_create_on_ranks(json, nullptr, trainer);
}

snug_result snug_create_on_ranks(const char* json, const void* communicator,
                                 snug_trainer** trainer) {
  return guarded([&] {
    *required(trainer, "trainer") = nullptr;
    const TrainerOptions options{.json = required(json, "json"), .communicator = communicator};
    *trainer = std::make_unique<snug_trainer>(options).release();
  });
}

snug_result snug_open(const char* run_file, snug_trainer** trainer) {
  return guarded([&] {
    *required(trainer, "trainer") = nullptr;
    const TrainerOptions options{.file = required(run_file, "run_file"), .read_data = true};
    *trainer = std::make_unique<snug_trainer>(options).release();
  });
}

void snug_destroy(snug_trainer* trainer) { delete trainer; }

const char* snug_warnings(snug_trainer* trainer) {
  const snug_result result = guarded([&] {
    required(trainer, "trainer")->warning_lines.clear();
    for (const std::string& line : trainer->warnings()) trainer->warning_lines += line + '\n';
  });
  return result == SNUG_DONE ? trainer->warning_lines.c_str() : "";
}

snug_result snug_step(snug_trainer* trainer, const snug_array* inputs, const snug_array* targets,
                      double* loss) {
  return guarded([&] {
    give(required(trainer, "trainer")
             ->step({samples_of(inputs, "inputs")}, samples_of(targets, "targets")),
         loss);
  });
}

snug_result snug_next_batch(snug_trainer* trainer, int64_t* samples) {
  return guarded(
      [&] { *required(samples, "samples") = required(trainer, "trainer")->next_batch(); });
}

snug_result snug_evaluate(snug_trainer* trainer, const snug_array* inputs,
                          const snug_array* targets, double* loss, double* accuracy) {
  return guarded([&] {
    give(required(trainer, "trainer")
             ->evaluate({samples_of(inputs, "inputs")}, samples_of(targets, "targets")),
         loss, accuracy);
  });
}

snug_result snug_step_text(snug_trainer* trainer, const snug_text_row* rows, int64_t count,
                           double* loss) {
  return guarded(
      [&] { give(required(trainer, "trainer")->step(count, rows_of(rows, count)), loss); });
}

snug_result snug_evaluate_text(snug_trainer* trainer, const snug_text_row* rows, int64_t count,
                               double* loss) {
  return guarded(
      [&] { give(required(trainer, "trainer")->evaluate(count, rows_of(rows, count)), loss); });
}

snug_result snug_step_data(snug_trainer* trainer, double* loss) {
  return guarded([&] { give(required(trainer, "trainer")->step(), loss); });
}

snug_result snug_evaluate_data(snug_trainer* trainer, double* loss, double* accuracy) {
  return guarded([&] { give(required(trainer, "trainer")->evaluate(), loss, accuracy); });
}

int32_t snug_finished(const snug_trainer* trainer) {
  return !trainer || trainer->finished() ? 1 : 0;
}

int64_t snug_output_size(const snug_trainer* trainer) {
  return trainer ? trainer->output_shape().elements() : 0;
}

snug_result snug_predict(snug_trainer* trainer, const snug_array* inputs, float* outputs,
                         int64_t capacity) {
  return guarded([&] {
    required(trainer, "trainer")
        ->predict({samples_of(inputs, "inputs")},
                  std::span(required(outputs, "outputs"), std::max<Index>(capacity, 0)));
  });
}

int64_t snug_weight_count(const snug_trainer* trainer) {
  return trainer ? std::ssize(trainer->weight_list()) : 0;
}

snug_result snug_weight_at(snug_trainer* trainer, int64_t index, snug_weight* weight) {
  return guarded([&] {
    *required(weight, "weight") =
        describe(weight_at(required(trainer, "trainer")->weights(), index));
  });
}

snug_result snug_find_weight(snug_trainer* trainer, const char* name, snug_weight* weight) {
  return guarded([&] {
    required(trainer, "trainer")->weight(required(name, "name"));  // it explains a wrong name
    *required(weight, "weight") =
        describe(*std::ranges::find(trainer->weights(), name, &Weight::name));
  });
}

snug_result snug_describe_weight(const snug_trainer* trainer, int64_t index, snug_weight* weight) {
  return guarded([&] {
    const auto& [name, shape, trained] =
        weight_at(required(trainer, "trainer")->weight_list(), index);
    *required(weight, "weight") = {name.c_str(), nullptr, shape.elements(), shape.rank(),
                                   shape.extents().data()};
  });
}

snug_result snug_read_weight(snug_trainer* trainer, const char* name, float* values,
                             int64_t count) {
  return guarded([&] {
    required(trainer, "trainer")
        ->read_weight(required(name, "name"), span_of(values, count, "values"));
  });
}

snug_result snug_write_weight(snug_trainer* trainer, const char* name, const float* values,
                              int64_t count) {
  return guarded([&] {
    required(trainer, "trainer")
        ->write_weight(required(name, "name"), span_of(values, count, "values"));
  });
}

snug_result snug_save(snug_trainer* trainer, const char* path) {
  return guarded([&] { required(trainer, "trainer")->save(required(path, "path")); });
}

snug_result snug_save_weights(snug_trainer* trainer, const char* path) {
  return guarded([&] { required(trainer, "trainer")->save_weights(required(path, "path")); });
}

snug_result snug_load(snug_trainer* trainer, const char* path) {
  return guarded([&] { required(trainer, "trainer")->load(required(path, "path")); });
}

snug_result snug_load_weights(snug_trainer* trainer, const char* path) {
  return guarded([&] { required(trainer, "trainer")->load_weights(required(path, "path")); });
}

snug_result snug_save_model(snug_trainer* trainer, const char* folder) {
  return guarded([&] { required(trainer, "trainer")->save_model(required(folder, "folder")); });
}

snug_result snug_save_adapter(snug_trainer* trainer, const char* folder) {
  return guarded([&] { required(trainer, "trainer")->save_adapter(required(folder, "folder")); });
}

snug_result snug_set_budget(snug_trainer* trainer, int64_t bytes) {
  return guarded([&] { required(trainer, "trainer")->set_budget(bytes); });
}

snug_result snug_encode(snug_trainer* trainer, const char* text, int32_t* ids, int64_t capacity,
                        int64_t* count) {
  return guarded([&] {
    const std::span room = span_of(ids, capacity, "ids");
    const std::vector<std::int32_t> all =
        required(trainer, "trainer")->encode(required(text, "text"));
    *required(count, "count") = std::ssize(all);
    std::copy_n(all.begin(), std::min(all.size(), room.size()), room.begin());
  });
}

snug_result snug_decode(snug_trainer* trainer, const int32_t* ids, int64_t count, char** text) {
  return give_text(
      text, [&] { return required(trainer, "trainer")->decode(span_of(ids, count, "ids")); });
}

snug_result snug_generate(snug_trainer* trainer, const char* prompt,
                          const snug_generate_options* options, char** text) {
  const auto make = [&] {
    constexpr snug_generate_options usual{sizeof usual};
    return generate(*required(trainer, "trainer"), required(prompt, "prompt"),
                    options ? *options : usual)
        .text;
  };
  return text ? give_text(text, make) : guarded(make);
}

snug_result snug_reserve_context(snug_trainer* trainer, int64_t tokens) {
  return guarded([&] { required(trainer, "trainer")->reserve_context(tokens); });
}

snug_result snug_plan(const snug_trainer* trainer, char** json) {
  return give_text(json, [&] { return to_json(required(trainer, "trainer")->plan()); });
}

snug_result snug_estimate(const char* run_json, char** json) {
  return give_text(json, [&] {
    return to_json(estimate(TrainerOptions{.json = required(run_json, "run_json")}));
  });
}

snug_result snug_solve(const char* problem_json, int64_t budget, const char* strategy,
                       double seconds, char** json) {
  Solution solution;
  const snug_result result = give_text(json, [&] {
    if (budget < 0 || seconds < 0 || !std::isfinite(seconds))
      throw InputError("the budget and the seconds must be at least 0");
    SolveOptions options{.budget = budget, .effort = seconds};
    if (strategy && std::strcmp(strategy, "auto") != 0) options.strategy = strategy;
    solution = solve_graph(config::parse_graph(required(problem_json, "problem_json")), options);
    return to_json(solution);
  });
  if (result != SNUG_DONE || solution.fits) return result;
  snug_free(std::exchange(*json, nullptr));
  return fail({DoesNotFit, to_text(solution), solution.peak});
}

void snug_free(char* text) { std::free(text); }
