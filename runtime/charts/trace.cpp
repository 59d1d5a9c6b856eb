module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <format>
#include <string>
#include <string_view>
#include <vector>

module snug.charts;

namespace snug {
namespace {

constexpr double microseconds = 1e6;

std::string counter(std::string_view name, double time, std::string_view values) {
  return std::format(R"("ph":"C","name":"{}","ts":{:.3f},"args":{{{}}})", name, time * microseconds,
                     values);
}

std::string by_kind(const MemoryMap::ByKind& bytes) {
  std::string values;
  for (std::size_t kind = 0; kind < bytes.size(); ++kind)
    values += std::format(R"({}"{}":{})", kind > 0 ? "," : "", kind_keys[kind], bytes[kind]);
  return values;
}

}  // namespace

Trace::Trace(const std::filesystem::path& path, std::string_view title)
    : document_(path, R"({"otherData":{"writer":"Snug"},)") {
  document_.write(R"("displayTimeUnit":"ms","traceEvents":[)");
  document_.write(std::format(R"({{"pid":1,"ph":"M","name":"process_name","args":{{"name":{}}}}})",
                              quoted_name(title)));
  for (const Track track : {Ops, Updates})
    add_event(std::format(R"("tid":{},"ph":"M","name":"thread_name","args":{{"name":"{}"}})",
                          static_cast<int>(track), track == Ops ? "ops" : "updates"));
}

void Trace::add_op(std::string_view name, Phase phase, bool recomputed, double start, double end) {
  constexpr std::array phases{"forward", "backward", "update"};
  add_slice(Ops, name, recomputed ? "recompute" : phases.at(static_cast<std::size_t>(phase)), start,
            end);
}

void Trace::add_update(Index step, double start, double end, Bytes resident) {
  add_slice(Updates, std::format("update {}", step), "batch", start, end);
  add_event(counter("resident", end, std::format(R"("bytes":{})", resident)));
}

void Trace::add_plan(const Problem& problem, const Plan& plan, const MemoryMap& map) {
  const std::vector<MemoryMap::ByKind> live = map.live_bytes();
  std::vector<double> times(map.steps.size() + 1);
  for (std::size_t step = 0; step < map.steps.size(); ++step) {
    const auto [op, recomputed] = map.steps[step];
    times[step + 1] = times[step] + op->cost;
    add_op(op->name, op->phase, recomputed, times[step], times[step + 1]);
    add_event(counter("bytes", times[step], by_kind(live[step])));
  }
  // Transfers overlap, so each is a pair of asynchronous events.
  for (Index id = 0; const Transfer& transfer : plan.offloading.transfers) {
    const Problem::Tensor& tensor = problem.tensors[transfer.tensor];
    const std::string fields =
        std::format(R"("tid":{},"cat":"offload","name":"{}","id2":{{"local":{}}},)"
                    R"("args":{{"tensor":{},"bytes":{}}})",
                    static_cast<int>(Ops), transfer.kind == Transfer::Kind::Load ? "load" : "store",
                    ++id, quoted_name(tensor.name), tensor.bytes);
    add_event(
        std::format(R"("ph":"b","ts":{:.3f},{})", times[transfer.start] * microseconds, fields));
    add_event(
        std::format(R"("ph":"e","ts":{:.3f},{})", times[transfer.wait] * microseconds, fields));
  }
}

void Trace::publish() {
  document_.write("\n]}\n");
  document_.publish();
}

void Trace::add_slice(Track track, std::string_view name, std::string_view category, double start,
                      double end) {
  // Rounded to nanoseconds, neighbours could overlap, and a viewer would drop one.
  constexpr double gap = 3e-9;
  add_event(std::format(R"("tid":{},"ph":"X","name":{},"cat":"{}","ts":{:.3f},"dur":{:.3f})",
                        static_cast<int>(track), quoted_name(name), category, start * microseconds,
                        std::max(end - start - gap, 0.0) * microseconds));
}

void Trace::add_event(std::string_view fields) {
  document_.write(std::format(",\n{{\"pid\":1,{}}}", fields));
}

}  // namespace snug
