module;
#include <span>
#include <string>
#include <string_view>

export module snug.core:names;

export namespace snug {

/// The end of a message about a name that is not among `valid`: the nearest one, and the rest.
std::string suggest(std::string_view wrong, std::span<const std::string> valid);

/// Quoted if a shell needs that, for a command that a message offers.
std::string shell_word(std::string_view text);

/// Shell-style matching, in which `*` is any run of characters and `?` is any one.
bool matches_glob(std::string_view pattern, std::string_view name);

}  // namespace snug
