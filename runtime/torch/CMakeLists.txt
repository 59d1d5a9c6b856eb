file(GLOB sources CONFIGURE_DEPENDS planning/*.cpp)
add_library(snug_torch_planning STATIC ${sources})
target_sources(snug_torch_planning PUBLIC FILE_SET CXX_MODULES FILES planning/torch.cppm)
target_include_directories(snug_torch_planning PUBLIC include planning)
target_link_libraries(snug_torch_planning PUBLIC snug_options snug_planner)

if(SNUG_PYTHON)
  snug_add_python_package("${CMAKE_CURRENT_SOURCE_DIR}/python/snug_torch" python/native.cpp
    snug_torch_planning snug_solve)
endif()

if(SNUG_LIBTORCH)
  get_property(plugins GLOBAL PROPERTY SNUG_PLUGIN_TARGETS)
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
