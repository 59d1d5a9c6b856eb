// The planning half of Snug for Python. It links no libtorch, so one wheel serves any PyTorch.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <bit>
#include <format>
#include <span>
#include <tuple>

#include "batches.hpp"
#include "chain.hpp"
#include "hash.hpp"
#include "tensor_pool.hpp"

import snug.options;
import snug.deadline;
import snug.pack;
import snug.solve;
import snug.torch;

namespace snug_torch {
namespace {

namespace nb = nanobind;

/// The errors are Python's own classes, which can be pickled and typed.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](const char* name, auto... arguments) {
    const nb::object type = nb::module_::import_("snug_torch._errors").attr(name);
    PyErr_SetObject(type.ptr(), type(arguments...).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const BudgetError& error) {
    raise("BudgetError", error.what(), error.minimum());
  } catch (const Error& error) {
    raise("Error", error.what());
  } catch (const snug::Error& error) {
    raise("Error", error.what());
  }
}

snug::Solution solve(const std::string& graph, const std::string& budget,
                     const std::optional<std::string>& strategy, double seconds) {
  snug::Solution solution = snug::solve_graph(snug::config::parse_graph(graph),
                                              {snug::parse_bytes(budget), strategy, seconds});
  if (!solution.fits) throw BudgetError(to_text(solution), solution.peak);
  return solution;
}

std::tuple<std::vector<std::int64_t>, std::int64_t, std::int64_t> pack(
    const std::vector<std::array<std::int64_t, 3>>& rows,
    const std::optional<std::string>& capacity, double seconds) {
  std::vector<snug::Buffer> buffers;
  buffers.reserve(rows.size());
  for (const auto [lower, upper, size] : rows) buffers.push_back({size, lower, upper});
  snug::PackOptions options{.effort = seconds, .deadline = snug::Deadline::after(seconds)};
  if (capacity) options.capacity = snug::parse_bytes(*capacity);
  const snug::Packing packing = snug::pack(buffers, options);
  if (packing.status != snug::Packing::Status::Fits)
    throw BudgetError(std::format("{} in {}; the lowest packing found is {}",
                                  packing.status == snug::Packing::Status::Impossible
                                      ? "it is proven impossible to fit the buffers"
                                      : "the search ended without a packing",
                                  *options.capacity, packing.height),
                      packing.height);
  return {packing.offsets, packing.height, snug::peak_of(buffers)};
}

using Sizes = std::vector<std::int64_t>;

/// Python has addresses only as numbers.
std::vector<std::uint64_t> hash_arrays_at(
    const std::vector<std::tuple<std::uintptr_t, Sizes, Sizes, std::int64_t>>& places,
    std::uintptr_t parallel_for) {
  std::vector<Array> arrays;
  arrays.reserve(places.size());
  for (const auto& [address, shape, strides, item_bytes] : places)
    arrays.push_back({std::bit_cast<const void*>(address), shape, strides, item_bytes});
  return hash_arrays(arrays, std::bit_cast<ParallelFor>(parallel_for));
}

void bind_measurements(nb::module_& module) {
  nb::class_<Block>(module, "Block")
      .def(nb::init<std::string, std::string>())
      .def_ro("name", &Block::name)
      .def_ro("type", &Block::type)
      .def_rw("forward_seconds", &Block::forward_seconds)
      .def_rw("product_seconds", &Block::product_seconds)
      .def_rw("backward_seconds", &Block::backward_seconds)
      .def_rw("output", &Block::output)
      .def_rw("saved", &Block::saved)
      .def_rw("products", &Block::products)
      .def_rw("saved_products", &Block::saved_products)
      .def_rw("gradient", &Block::gradient)
      .def_rw("saves_input", &Block::saves_input)
      .def_rw("saves_output", &Block::saves_output)
      .def_rw("products_suffice", &Block::products_suffice)
      .def_rw("forward_peak", &Block::forward_peak)
      .def_rw("backward_peak", &Block::backward_peak)
      .def_rw("held_forward", &Block::held_forward)
      .def_rw("held_backward", &Block::held_backward)
      .def_rw("lead_in_forward_peak", &Block::lead_in_forward_peak)
      .def_rw("lead_in_backward_peak", &Block::lead_in_backward_peak);
  nb::class_<Chain>(module, "Chain")
      .def(nb::init<std::vector<Block>, std::int64_t>())
      .def_ro("blocks", &Chain::blocks)
      .def_ro("turning_peak", &Chain::turning_peak)
      .def_prop_ro("plain_peak", &plain_peak);
}

void bind_plans(nb::module_& module) {
  nb::class_<BlockRun>(module, "BlockRun")
      .def_ro("block", &BlockRun::block)
      .def_ro("from_products", &BlockRun::from_products)
      .def_ro("keeps_input", &BlockRun::keeps_input)
      .def_ro("keeps_products", &BlockRun::keeps_products)
      .def_ro("keeps_saved", &BlockRun::keeps_saved)
      .def_ro("keeps_output", &BlockRun::keeps_output);
  nb::class_<BlockPlan>(module, "BlockPlan")
      .def_ro("first", &BlockPlan::first)
      .def_ro("before_backward", &BlockPlan::before_backward)
      .def_ro("repeats", &BlockPlan::repeats)
      .def_ro("repeats_from_products", &BlockPlan::repeats_from_products)
      .def_ro("plain", &BlockPlan::plain);
  nb::class_<Plan>(module, "Plan")
      .def_ro("budget_bytes", &Plan::budget_bytes)
      .def_ro("predicted_peak_bytes", &Plan::predicted_peak_bytes)
      .def_ro("plain_peak_bytes", &Plan::plain_peak_bytes)
      .def_ro("extra_compute", &Plan::extra_compute)
      .def_ro("strategy", &Plan::strategy)
      .def_ro("warnings", &Plan::warnings)
      .def_ro("text", &Plan::text);
  nb::class_<ChainPlan>(module, "ChainPlan")
      .def_ro("blocks", &ChainPlan::blocks)
      .def_ro("summary", &ChainPlan::summary);
  nb::class_<Planner>(module, "Planner")
      .def(nb::init<std::string>())
      .def_prop_ro("budget", &Planner::budget)
      .def_ro_static("full_effort", &Planner::full_effort)
      .def("plan", &Planner::plan, nb::call_guard<nb::gil_scoped_release>());
}

void bind_batches(nb::module_& module) {
  nb::class_<BatchTotals>(module, "BatchTotals")
      .def(nb::init<std::int64_t>())
      .def_rw("counted", &BatchTotals::counted)
      .def_rw("loss", &BatchTotals::loss)
      .def_rw("gradient_norm", &BatchTotals::gradient_norm)
      .def_rw("probe_counted", &BatchTotals::probe_counted)
      .def_rw("probe_gradient_norm", &BatchTotals::probe_gradient_norm);
  nb::class_<Batches>(module, "Batches")
      .def(nb::init<std::string>())
      .def_prop_ro("mean", &Batches::mean)
      .def_prop_ro("micro_batch", &Batches::micro_batch)
      .def_prop_ro("probe_samples", &Batches::probe_samples)
      .def("next_batch", &Batches::next_batch)
      .def("cut", &Batches::cut)
      .def("cut_for_batch_norm", &Batches::cut_for_batch_norm)
      .def("finish", &Batches::finish)
      .def("state",
           [](const Batches& batches) {
             const auto [update, bytes] = batches.state();
             return std::pair(update, nb::bytes(bytes.data(), bytes.size()));
           })
      .def("restore", [](Batches& batches, std::int64_t update, const nb::bytes& bytes) {
        batches.restore({update, {bytes.c_str(), bytes.size()}});
      });
  module.def("pick_micro_batch", &pick_micro_batch);
}

void bind_tools(nb::module_& module) {
  nb::class_<snug::Solution>(module, "Solution")
      .def_ro("schedule", &snug::Solution::schedule)
      .def_ro("peak", &snug::Solution::peak)
      .def_ro("cost", &snug::Solution::cost)
      .def_ro("baseline_peak", &snug::Solution::baseline_peak)
      .def_ro("baseline_cost", &snug::Solution::baseline_cost)
      .def_ro("strategy", &snug::Solution::strategy)
      .def_ro("warnings", &snug::Solution::warnings);
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def("solve", &solve, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), unlocked);
  module.def("pack", &pack, nb::arg(), nb::arg().none(), nb::arg(), unlocked);
}

}  // namespace
}  // namespace snug_torch

NB_MODULE(native, module) {
  nanobind::set_leak_warnings(false);  // a model's plans may well last until the exit
  nanobind::register_exception_translator(snug_torch::translate);
  snug_torch::bind_measurements(module);
  snug_torch::bind_plans(module);
  snug_torch::bind_batches(module);
  snug_torch::bind_tools(module);
  nanobind::class_<snug_torch::TensorPool>(module, "TensorPool")
      .def(nanobind::init<std::int64_t>());
  module.def("trim_heap", &snug_torch::trim_heap);
  module.def("hash_arrays", &snug_torch::hash_arrays_at,
             nanobind::call_guard<nanobind::gil_scoped_release>());
}
