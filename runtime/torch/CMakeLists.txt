file(GLOB sources CONFIGURE_DEPENDS planning/*.cpp)
add_library(snug_torch_planning STATIC ${sources})
target_sources(snug_torch_planning PUBLIC FILE_SET CXX_MODULES FILES planning/torch.cppm)
target_include_directories(snug_torch_planning PUBLIC include planning)
target_link_libraries(snug_torch_planning PUBLIC snug_options snug_planner)

if(SNUG_RUNTIME)
  snug_add_python_package("${CMAKE_CURRENT_SOURCE_DIR}/python/snug_torch" python/native.cpp
    snug_torch_planning snug_solve)
  return()
endif()

# The host's C++ library may be older than Snug's, and no C++ type crosses the plugin ABI or
# Python's.
set(own_cxx_library -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--exclude-libs,ALL
    LINKER:--as-needed)
get_property(plugins GLOBAL PROPERTY SNUG_PLUGIN_TARGETS)
set_property(TARGET ${plugins} APPEND PROPERTY LINK_OPTIONS ${own_cxx_library})

if(SNUG_LIBTORCH)
  find_package(Torch 2.13 CONFIG REQUIRED GLOBAL)
  include(libtorch/precompile.cmake)
  file(GLOB sources CONFIGURE_DEPENDS libtorch/*.cpp)
  add_library(snug_torch SHARED ${sources})
  add_library(snug::torch ALIAS snug_torch)
  target_include_directories(snug_torch PUBLIC include)
  target_link_libraries(snug_torch PUBLIC torch PRIVATE snug_torch_planning)
  set_target_properties(snug_torch PROPERTIES
    SOVERSION 1
    CXX_SCAN_FOR_MODULES OFF
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH_USE_LINK_PATH ON
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

  configure_file("${PROJECT_SOURCE_DIR}/cmake/snug_torch-config.cmake.in" snug_torch-config.cmake @ONLY)
  install(TARGETS snug_torch LIBRARY DESTINATION lib COMPONENT libtorch)
  install(TARGETS ${plugins} DESTINATION ${SNUG_PLUGIN_FOLDER} COMPONENT libtorch)
  install(DIRECTORY include/ DESTINATION include COMPONENT libtorch)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/snug_torch-config.cmake"
          DESTINATION lib/cmake/snug_torch COMPONENT libtorch)
endif()

if(SNUG_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module GLOBAL)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(native NOMINSIZE NB_SUPPRESS_WARNINGS python/native.cpp)
  target_compile_options(nanobind-static PRIVATE -w)
  target_link_libraries(native PRIVATE snug_torch_planning snug_solve)
  target_link_options(native PRIVATE ${own_cxx_library})

  # The package is laid out as an install is, so that the plugins are found in the same way.
  install(TARGETS native DESTINATION snug_torch/lib COMPONENT python)
  install(TARGETS ${plugins} DESTINATION snug_torch/${SNUG_PLUGIN_FOLDER} COMPONENT python)
  install(DIRECTORY python/snug_torch DESTINATION . COMPONENT python PATTERN __pycache__ EXCLUDE)
  if(SNUG_TESTS)
    add_custom_target(snug_torch_package ALL DEPENDS native snug_shipped_plugins
      COMMAND "${CMAKE_COMMAND}" --install "${PROJECT_BINARY_DIR}" --component python
              --prefix "${PROJECT_BINARY_DIR}/python" > /dev/null)
  endif()
endif()
