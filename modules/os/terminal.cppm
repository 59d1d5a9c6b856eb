module;
#include <cstdio>

export module snug.os:terminal;

import snug.core;

export namespace snug {

bool is_terminal(std::FILE* stream);
/// The width of its terminal, or 80 if it has none.
Index terminal_columns(std::FILE* stream);

}  // namespace snug
