// Changes which function a loaded library calls by some name.
#pragma once

#include <string_view>

namespace snug_torch {

/// For good, and for no other library. `library` is the name of its file. False if it is not
/// loaded, does not import `symbol`, or may not be changed.
bool redirect_import(std::string_view library, std::string_view symbol, void* replacement);

}  // namespace snug_torch
