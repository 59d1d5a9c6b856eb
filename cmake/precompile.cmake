# Parsing other people's headers anew for each file is most of a build, and a module unit cannot use
# an ordinary precompiled header. So clang gets them as modules of its own, older kind, which it
# loads in place of an #include. The sources know nothing of it.

# snug_precompile(<name> [FOR <library>...] IN <folder>... HEADERS <header>...)
# The headers get the libraries' definitions, and whatever links one of those waits for them.
function(snug_precompile name)
  if(NOT SNUG_PRECOMPILE)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOR;IN;HEADERS")
  set(headers "")
  foreach(header IN LISTS arg_HEADERS)
    unset(path)
    find_file(path "${header}" PATHS ${arg_IN} NO_DEFAULT_PATH NO_CACHE REQUIRED)
    string(APPEND headers "  header \"${path}\"\n")
  endforeach()
  set(map "${SNUG_PRECOMPILED}/${name}.modulemap")
  file(CONFIGURE OUTPUT "${map}" CONTENT "module ${name} [system] {\n${headers}  export *\n}\n")
  set_property(TARGET snug_precompiled APPEND PROPERTY MAPS "extern module ${name} \"${map}\"")

  # As an object file, the module gets the same flags as its readers, which clang insists on.
  set(object snug_headers_${name})
  add_library(${object} OBJECT EXCLUDE_FROM_ALL "${map}")
  set_source_files_properties("${map}" PROPERTIES LANGUAGE CXX)
  set_target_properties(${object} PROPERTIES CXX_SCAN_FOR_MODULES OFF)
  target_compile_options(${object} PRIVATE -fmodule-name=${name} "SHELL:-Xclang -emit-module")
  set(module "${SNUG_PRECOMPILED}/${name}.pcm")
  add_custom_command(OUTPUT "${module}" DEPENDS ${object} $<TARGET_OBJECTS:${object}>
    COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_OBJECTS:${object}> "${module}" VERBATIM)
  add_custom_target(snug_precompile_${name} DEPENDS "${module}")

  foreach(library IN LISTS arg_FOR)
    target_compile_definitions(${object} PRIVATE
      $<TARGET_PROPERTY:${library},INTERFACE_COMPILE_DEFINITIONS>)
    target_include_directories(${object} SYSTEM PRIVATE
      $<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>)
    add_dependencies(${library} snug_precompile_${name})
  endforeach()
endfunction()

if(NOT SNUG_PRECOMPILE)
  return()
elseif(CMAKE_VERSION VERSION_GREATER_EQUAL 4.5)
  # It scans the source of `import std` with a target's flags, and before the target's dependencies.
  message(NOTICE "SNUG_PRECOMPILE needs CMake 4.4, so this build parses each header anew.")
  set(SNUG_PRECOMPILE OFF)
  return()
elseif(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "SNUG_PRECOMPILE needs clang, and the compiler is ${CMAKE_CXX_COMPILER_ID}.")
endif()

set(SNUG_PRECOMPILED "${PROJECT_BINARY_DIR}/precompiled")
add_library(snug_precompiled INTERFACE)
file(GENERATE OUTPUT "${SNUG_PRECOMPILED}/module.modulemap"
     CONTENT "$<JOIN:$<TARGET_PROPERTY:snug_precompiled,MAPS>,\n>\n")
set(flags -fmodules -fno-implicit-modules -fno-implicit-module-maps -Xclang=-module-file-deps
    "-fmodule-map-file=${SNUG_PRECOMPILED}/module.modulemap"
    "-fprebuilt-module-path=${SNUG_PRECOMPILED}")
# A target whose own flags change the meaning of a header sets SNUG_PLAIN_HEADERS.
set(plain $<BOOL:$<TARGET_PROPERTY:SNUG_PLAIN_HEADERS>>)
add_compile_options("$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<NOT:${plain}>>:${flags}>")

# A header that is missing here still works, and is only parsed each time.
snug_precompile(standard FOR snug_precompiled IN ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES} HEADERS
  algorithm array atomic bit cctype cerrno cfenv charconv chrono cmath compare complex concepts
  condition_variable csignal cstddef cstdint cstdio cstdlib cstring deque exception filesystem format
  fstream functional future initializer_list iomanip iosfwd iostream istream iterator limits list
  locale map memory memory_resource mutex new numbers numeric optional ostream queue random ranges
  set span sstream stdexcept string string_view system_error thread tuple type_traits typeinfo
  unordered_map unordered_set utility variant vector)
link_libraries(snug_precompiled)
