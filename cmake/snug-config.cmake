# find_package(snug); docs/guide/install.md lists its targets. It is written by hand so that a CMake
# with no modules can still use the C API and build plugins.
if(TARGET snug::c)
  return()
endif()
get_filename_component(_snug "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_executable(snug::command IMPORTED)
set_target_properties(snug::command PROPERTIES IMPORTED_LOCATION "${_snug}/bin/snug")

add_library(snug::sdk INTERFACE IMPORTED)
target_include_directories(snug::sdk INTERFACE "${_snug}/include")
add_library(snug::xtensor INTERFACE IMPORTED)
target_include_directories(snug::xtensor INTERFACE "${_snug}/lib/snug/include")
target_compile_definitions(snug::xtensor INTERFACE XTENSOR_USE_XSIMD)
include("${CMAKE_CURRENT_LIST_DIR}/snug-add-plugin.cmake")

add_library(snug::c SHARED IMPORTED)
set_target_properties(snug::c PROPERTIES IMPORTED_LOCATION "${_snug}/lib/libsnug.so.1")
target_link_libraries(snug::c INTERFACE snug::sdk)

if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.28)
  file(GLOB_RECURSE _snug_interfaces "${_snug}/share/snug/modules/*.cppm")
  add_library(snug::snug SHARED IMPORTED)
  set_target_properties(snug::snug PROPERTIES
    IMPORTED_LOCATION "${_snug}/lib/libsnug.so.1"
    IMPORTED_CXX_MODULES_COMPILE_FEATURES cxx_std_20
    IMPORTED_CXX_MODULES_INCLUDE_DIRECTORIES "${_snug}/include")
  target_compile_features(snug::snug INTERFACE cxx_std_20)
  target_link_libraries(snug::snug INTERFACE snug::c)
  # A compiler for modules is often newer than the system's C++ library, and so is this one.
  if(EXISTS "${_snug}/lib/snug/runtime/libstdc++.so.6")
    target_link_libraries(snug::snug INTERFACE "${_snug}/lib/snug/runtime/libstdc++.so.6")
  endif()
  target_sources(snug::snug INTERFACE FILE_SET CXX_MODULES
    BASE_DIRS "${_snug}/share/snug/modules" FILES ${_snug_interfaces})
endif()
unset(_snug)
unset(_snug_interfaces)
