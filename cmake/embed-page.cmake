# snug_embed_page(<target> <folder> <script>...) gives <target> the header web_files.hpp, which holds
# <folder>'s page.html with page.css inside it, and the scripts in that order.
function(snug_embed_page target folder)
  list(TRANSFORM ARGN PREPEND "${folder}/" OUTPUT_VARIABLE script_files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
    "${folder}/page.html" "${folder}/page.css" ${script_files})

  file(READ "${folder}/page.css" style)
  file(READ "${folder}/page.html" markup)
  string(REPLACE "<style></style>" "<style>\n${style}</style>" markup "${markup}")
  set(scripts "")
  foreach(file IN LISTS script_files)
    file(READ "${file}" script)
    string(APPEND scripts "R\"web(${script})web\",\n")
  endforeach()

  file(CONFIGURE OUTPUT web/web_files.hpp @ONLY CONTENT [[
#pragma once
#include <array>
#include <string_view>

namespace snug::web {
inline constexpr std::string_view markup = R"web(@markup@)web";
inline constexpr std::array scripts{@scripts@};
}
]])
  target_include_directories(${target} SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/web")
endfunction()
