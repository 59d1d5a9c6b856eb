module;
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

module snug.os;

namespace snug {

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

Index terminal_columns(std::FILE* stream) {
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace snug
