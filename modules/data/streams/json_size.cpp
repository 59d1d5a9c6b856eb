module;
#include <string_view>

module snug.streams;

namespace snug::data {
namespace {

struct Counter final : JsonHandler {
  Index values = 0;

  void on_key(std::string_view /*part*/, bool /*last*/) override {}
  void on_string(std::string_view /*part*/, bool last) override { values += last ? 1 : 0; }
  void on_scalar(JsonKind /*kind*/, double /*number*/) override { ++values; }
  void on_open(JsonKind /*kind*/) override { ++values; }
  void on_close() override {}
};

}  // namespace

bool has_more_values(TextReader text, Index most) {
  Counter counter;
  JsonParser parser(counter, {.most_depth = 32, .comments = true, .non_finite = false});
  for (std::string_view piece; !(piece = text.peek()).empty(); text.skip(piece.size())) {
    parser.write(piece);
    if (counter.values > most) return true;
  }
  parser.finish();
  return counter.values > most;
}

}  // namespace snug::data
