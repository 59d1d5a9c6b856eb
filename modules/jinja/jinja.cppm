// The Jinja that chat templates use, as Transformers sets it up.
module;
#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

export module snug.jinja;

export import :limits;
export import :value;
export import snug.core;

namespace snug::jinja {
struct Tree;
}  // namespace snug::jinja

export namespace snug::jinja {

/// What one pass of a loop wrote for a dict that has a watched value as a member: that very value,
/// and not an equal one. The dict is the loop's item, or what the pass takes with its index.
struct Span {
  std::size_t watched = 0;  ///< its position among the watched
  std::size_t begin = 0;
  std::size_t end = 0;
};

struct Rendering {
  std::string text;
  /// None is empty. A span comes after those of the loops inside it. Text that went through a
  /// variable or a macro belongs to the pass that printed it.
  std::vector<Span> spans;
};

/// Copies share their tree, and any number of threads may render one. An InputError names the line.
class Template {
 public:
  explicit Template(std::string_view source);

  /// Of a repeated variable the last counts. `now` is what strftime_now formats.
  Rendering render(const Dict& variables, std::chrono::local_seconds now,
                   const List& watched = {}) const;

  /// Whether it calls strftime_now anywhere.
  bool reads_time() const;

 private:
  std::shared_ptr<const Tree> tree_;
};

}  // namespace snug::jinja
