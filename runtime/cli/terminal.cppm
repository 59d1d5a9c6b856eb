module;
#include <string>
#include <string_view>

module snug.cli:terminal;

namespace snug::cli {

/// Valid UTF-8 that cannot move the cursor, colour the screen or reverse a line: such characters
/// get JSON's escapes, so JSON means what it did.
std::string printable(std::string_view text);

/// Call it before anything is printed. Each text below then leaves in one write, as it must under
/// mpirun, which may join a part of a line to the other stream.
void buffer_output();

void show(std::string_view text);  ///< on standard output, and printable
void say(std::string_view text);   ///< on standard error, likewise
void notice(const std::string& message);

/// Standard output for results that a program may read. They are exact, unless a terminal gets
/// them.
class Results {
 public:
  Results();
  Results(const Results&) = delete;
  ~Results();

  /// A character may be split between two pieces.
  void write(std::string_view piece);

 private:
  bool terminal_;
  std::string unfinished_;
};

}  // namespace snug::cli
