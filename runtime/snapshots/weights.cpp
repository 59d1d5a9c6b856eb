module;
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.snapshots;

import snug.models;
import snug.streams;

namespace snug {
namespace {

bool belongs(const Graph::Tensor& tensor, Contents contents) {
  return tensor.stored || contents == Contents::WeightsAndOptimizer;
}

/// Calls `take(first, values)` for each chunk of a tensor, or of a tile, once it is checked.
template <class Take>
void read_checked(const Graph::Tensor& tensor, const std::vector<data::Array>& copies, Take take) {
  const auto fault = [&](const char* what) {
    return InputError(copies[0].name() + ": \"" + tensor.name + "\" " + what);
  };
  constexpr Index chunk = 4096;
  const Shape& shape = tensor.full_shape();
  const auto [skipped, count] = tensor.slice();
  const Index start =
      skipped + (tensor.tile ? tensor.first_row() * (shape.elements() / shape[0]) : 0);
  std::array<float, chunk> first_buffer;
  std::array<float, chunk> other_buffer;
  for (Index at = 0; at < count; at += chunk) {
    const auto first = std::span(first_buffer).first(std::min(chunk, count - at));
    const auto other = std::span(other_buffer).first(first.size());
    copies[0].read(start + at, first);
    if (tensor.type.dtype == DType::I64 && !(std::abs(first[0]) <= 0x1p53))
      throw fault("is no count");
    if (!std::ranges::all_of(first, [](float x) { return std::isfinite(x); }))
      throw fault("holds a value that is not finite");
    for (const data::Array& copy : std::span(copies).subspan(1)) {
      copy.read(start + at, other);
      if (!std::ranges::equal(first, other))
        throw fault(tensor.tile ? "differs from lm_head.weight, to which it is tied; set "
                                  "model.config.tie_word_embeddings to false"
                                : "is shared in the model, but its copies in the file differ");
    }
    take(at, first);
  }
}

void read_into(const Graph::Tensor& tensor, const std::vector<data::Array>& copies,
               const TensorView& value) {
  read_checked(tensor, copies, [&](Index at, std::span<const float> values) {
    if (traits_of(value.dtype).is_float) {
      encode(values, value, at);
    } else {  // batch norm's count, which a float may not hold
      double count = 0;
      copies[0].read(0, std::span(&count, 1));
      *value.as<std::int64_t>() = static_cast<std::int64_t>(count);
    }
  });
}

using Arrays = std::map<std::string, data::Array>;

/// Removes those that are the tensor under any of its names.
std::vector<data::Array> take_copies(Arrays& arrays, const Graph::Tensor& tensor) {
  std::vector<data::Array> copies;
  const auto take = [&](const std::string& name) {
    if (auto entry = arrays.extract(name)) copies.push_back(std::move(entry.mapped()));
  };
  take(tensor.name);
  std::ranges::for_each(tensor.aliases, take);
  return copies;
}

void require_shape(const std::vector<data::Array>& copies, const std::string& name,
                   const Shape& shape) {
  for (const data::Array& copy : copies)
    if (copy.shape() != shape)
      throw InputError(std::format(R"({} gives "{}" the shape {}, but the model needs {})",
                                   copy.name(), name, to_string(copy.shape()), to_string(shape)));
}

/// The tensors of the adapter that a model starts from, by the model's names for them.
Arrays open_adapter(const config::Model& model, const Arrays& base) {
  const auto* transformer = std::get_if<config::Transformer>(&model.family);
  Arrays arrays;
  if (transformer == nullptr || !transformer->adapter.start) return arrays;
  for (const auto& [key, array] : data::open_safetensors(*transformer->adapter.start).tensors)
    if (const auto name = nn::weight_of_peft(key)) arrays.emplace(*name, array);
  // A head that is untied, and not replaced, is the base's token table under any prefix.
  if (const auto& table = transformer->adapter.untied_table)
    for (const auto& [name, array] : base)
      if (table->ends_with(name)) arrays.emplace(nn::head_weight, array);
  return arrays;
}

using Stored = std::map<std::string, std::vector<data::Array>>;

std::set<std::string> frozen_names(const Program& program) {
  std::set<std::string> names;
  for (const TensorId id : program.graph.persistent_tensors())
    if (const Graph::Tensor& tensor = program.graph.tensors()[id];
        tensor.kind == TensorKind::Parameter)
      names.insert(tensor.name);
  for (const ParameterGradient& trained : program.gradients)
    names.erase(program.graph.tensors()[trained.parameter].name);
  return names;
}

std::set<std::string> frozen_bf16_of(const Program& program, const Stored& stored) {
  std::set<std::string> names = frozen_names(program);
  std::erase_if(names, [&](const std::string& name) {
    const auto found = stored.find(name);
    return found == stored.end() || found->second[0].shape().rank() != 2 ||
           !found->second[0].is_bf16();
  });
  return names;
}

void add_values(data::Checksum& checksum, const data::Array& array) {
  std::array<float, 4096> buffer;
  for (Index at = 0, count = array.shape().elements(); at < count; at += std::ssize(buffer)) {
    const auto values = std::span(buffer).first(std::min(std::ssize(buffer), count - at));
    array.read(at, values);
    checksum.add(std::as_bytes(values));
  }
}

/// PyTorch too accepts a file without batch norm's count, and LoRA starts from a model without
/// adapters.
bool may_be_absent(const Graph::Tensor& tensor, Contents contents) {
  return tensor.type.dtype == DType::I64 ||
         (contents == Contents::Weights && nn::is_adapter(tensor.name));
}

/// Without a shard's padding.
TensorView own_values(const Graph& graph, const Executor& executor, TensorId id) {
  TensorView value = executor.read(id);
  if (graph.tensors()[id].shard) value.shape = {graph.tensors()[id].slice().count};
  if (!all_finite(value))
    throw Error('"' + graph.tensors()[id].name +
                "\" is not finite after the last update, so nothing more was saved; try a lower "
                "optimizer.lr");
  return value;
}

/// Rank 0 asks for a slice by its tensor's id, and ends with this.
constexpr auto no_more = static_cast<TensorId>(UINT32_MAX);

void ask(Ranks& ranks, int rank, TensorId id) {
  ranks.send(std::as_bytes(std::span(&id, 1)), rank);
}

void put_other_slices(Ranks& ranks, TensorId id, const Shard& shard, const data::ByteSink& put) {
  for (RankInfo other{1, shard.rank_info.ranks}; other.rank < other.ranks; ++other.rank) {
    ask(ranks, other.rank, id);
    ranks.receive(other.slice_of(shard.whole.elements()).count * size_of(DType::F32), other.rank,
                  put);
  }
}

void serve_slices(Ranks& ranks, const Graph& graph, const Executor& executor) {
  for (TensorId id{};;) {
    ranks.receive(sizeof id, 0, [&](auto bytes) { std::memcpy(&id, bytes.data(), sizeof id); });
    if (id == no_more) return;
    const TensorView value = own_values(graph, executor, id);
    ranks.send(std::span(value.data, value.bytes()), 0);
  }
}

}  // namespace

bool all_finite(const TensorView& value) {
  return value.dtype != DType::F32 || std::all_of(value.floats(), value.floats() + value.elements(),
                                                  [](float x) { return std::isfinite(x); });
}

StartingWeights::StartingWeights(const Program& program, const config::Run& run,
                                 const std::optional<std::filesystem::path>& file,
                                 Contents contents)
    : seed_(run.seed) {
  const bool is_start = file == run.model.weights && contents == Contents::Weights;
  if (is_start && run.model.weights_fault) throw InputError(*run.model.weights_fault);
  auto [arrays, metadata] = file ? open_state(*file, contents) : data::Safetensors();
  Arrays adapter = is_start ? open_adapter(run.model, arrays) : Arrays();
  const auto fault = [&](const std::string& what) {
    return InputError(file->string() + " " + what);
  };
  const Graph& graph = program.graph;
  for (const auto& [shape, tiles] : graph.whole_tensors()) {
    const Graph::Tensor& tensor = graph.tensors()[tiles[0]];
    if (!belongs(tensor, contents)) continue;
    std::vector<data::Array> copies = take_copies(arrays, tensor);
    if (auto newer = take_copies(adapter, tensor); !newer.empty()) copies = std::move(newer);
    require_shape(copies, tensor.name, shape);
    if (!copies.empty())
      stored_[tensor.name] = std::move(copies);
    else if (file && !may_be_absent(tensor, contents))
      throw fault((tensor.stored ? "lacks the weight \"" : "lacks the optimizer state \"") +
                  tensor.name + '"');
  }
  frozen_bf16_ = frozen_bf16_of(program, stored_);
  for (const auto& [name, array] : arrays)
    if (!nn::is_derived_buffer(name))
      throw fault("holds \"" + name + "\", which the model does not have");
  if (file) provenance_ = provenance_in(metadata, program.format, *file);
}

std::string StartingWeights::checksum() const {
  data::Checksum checksum;
  for (const auto& [name, copies] : stored_) add_values(checksum, copies[0]);
  return checksum.text();
}

std::string StartingWeights::frozen_checksum(const Program& program) const {
  data::Checksum checksum;
  for (const std::string& name : frozen_names(program))
    if (stored_.contains(name) && !nn::is_adapter(name)) add_values(checksum, stored_.at(name)[0]);
  return checksum.text();
}

void StartingWeights::check(const Graph& graph) const {
  for (const TensorId id : graph.persistent_tensors())
    if (const auto found = stored_.find(graph.tensors()[id].name); found != stored_.end())
      read_checked(graph.tensors()[id], found->second, [](Index, std::span<const float>) {});
}

void StartingWeights::load(const Graph& graph, const Executor& executor) const {
  for (const TensorId id : graph.persistent_tensors())
    executor.write(id, [&](const TensorView& value) {
      const Graph::Tensor& tensor = graph.tensors()[id];
      if (const auto found = stored_.find(tensor.name); found != stored_.end())
        read_into(tensor, found->second, value);
      else
        nn::initialize(tensor, seed_, value);
    });
}

std::vector<data::NamedTensor> tensors_to_save(const Graph& graph, const Executor& executor,
                                               Contents contents, Ranks* ranks) {
  std::vector<data::NamedTensor> tensors;
  for (WholeTensor& whole : graph.whole_tensors()) {
    const Graph::Tensor& tensor = graph.tensors()[whole.tiles[0]];
    if (!belongs(tensor, contents)) continue;
    const auto write = [&graph, &executor, ranks,
                        tiles = std::move(whole.tiles)](const data::ByteSink& put) {
      for (const TensorId tile : tiles) {
        const TensorView value = own_values(graph, executor, tile);
        put(std::span(value.data, value.bytes()));
        if (const auto& shard = graph.tensors()[tile].shard)
          put_other_slices(*ranks, tile, *shard, put);
      }
    };
    tensors.push_back({tensor.name, whole.shape, tensor.type.dtype, write});
  }
  return tensors;
}

void save_on_first_rank(Ranks& ranks, const Graph& graph, const Executor& executor,
                        const std::function<void()>& save) {
  const auto is_shard = [&](TensorId id) { return graph.tensors()[id].shard != nullptr; };
  if (std::ranges::none_of(graph.persistent_tensors(), is_shard)) {
    if (ranks.leads()) save();
    return;
  }
  ranks.gather();
  ranks.in_lockstep([&] {
    if (!ranks.leads()) {
      serve_slices(ranks, graph, executor);
      return;
    }
    save();
    for (int rank = 1; rank < ranks.rank_info().ranks; ++rank) ask(ranks, rank, no_more);
  });
}

Bytes saving_bytes(const Graph& graph, const data::Metadata& metadata) {
  // An entry is listed, sorted and written as text, in containers that grow by doubling.
  constexpr Bytes per_entry = 896;
  constexpr Bytes per_letter = 6;
  Bytes bytes = per_entry * std::ssize(graph.persistent_tensors());
  for (const auto& [key, value] : metadata) bytes += per_entry + per_letter * std::ssize(value);
  Bytes adapter = 0;  // merging holds an adapter's two factors, and a row of the result
  for (const TensorId id : graph.persistent_tensors())
    if (nn::is_adapter(graph.tensors()[id].name))
      adapter = std::max(adapter, graph.type(id).bytes_for(1));
  return bytes + 3 * adapter;
}

}  // namespace snug
