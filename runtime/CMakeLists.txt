snug_add_module(options IMPORTS json textio)
snug_add_module(plugins COLD IMPORTS deadline schedule USES snug_sdk snug_dll snug_boost_json)
set_source_files_properties(plugins/catalog.cpp PROPERTIES
  COMPILE_DEFINITIONS SNUG_PLUGIN_FOLDER="${SNUG_PLUGIN_FOLDER}")
add_dependencies(snug_plugins snug_shipped_plugins)
snug_add_module(planner IMPORTS offload plugins schedule pack verify)
snug_add_module(solve COLD IMPORTS options planner USES snug_boost_json)
if(NOT SNUG_RUNTIME)
  add_subdirectory(torch)
  return()
endif()

snug_add_module(mpi COLD IMPORTS plugins ranks USES snug_dll)
set_source_files_properties(mpi/mpi.cpp PROPERTIES
  INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/plugins/ranks"
  COMPILE_DEFINITIONS SNUG_RANKS_FOLDER="${SNUG_RANKS_FOLDER}")
snug_add_module(hub COLD IMPORTS os USES snug_json snug_weights)
snug_add_module(config IMPORTS models options USES snug_hub snug_weights Boost::json PCRE2::8BIT)
snug_add_module(store COLD IMPORTS core USES snug_planner)
snug_add_module(executor IMPORTS graph schedule verify os)
snug_add_module(report COLD IMPORTS schedule USES Boost::json)
snug_add_module(charts COLD IMPORTS os report schedule USES Boost::json)
snug_embed_page(snug_charts "${CMAKE_CURRENT_SOURCE_DIR}/charts/web"
  text.js plot.js step.js layers.js training.js comparison.js main.js)
snug_add_module(distributed COLD IMPORTS config executor kernels ranks report streams)
snug_add_module(optimizer IMPORTS distributed plugins)
snug_add_module(programs COLD IMPORTS autodiff loader models optimizer passes)
snug_add_module(budget COLD IMPORTS planner programs)
snug_add_module(snapshots COLD IMPORTS chat programs tables tokenizer weights)
snug_add_module(trainer COLD IMPORTS budget sampling snapshots)
snug_add_module(datasets COLD IMPORTS folders images text trainer)
snug_add_module(jobs COLD IMPORTS datasets USES Boost::json)
snug_add_module(generation COLD IMPORTS datasets)
snug_add_module(embed COLD IMPORTS accumulate datasets mpi USES Boost::json)
target_include_directories(snug_embed PUBLIC embed/include)
snug_add_module(commands COLD IMPORTS charts jobs mpi solve USES Boost::json)
snug_add_module(tune COLD IMPORTS commands generation USES snug_hub Boost::json)

# libsnug.so, with both the C++ and the C interface.
snug_add_module(api SHARED COLD IMPORTS accumulate embed pool report sampling schedule store USES snug_commands)
foreach(module IN LISTS SNUG_PUBLIC_MODULES)
  # A host may call any part of these, and not just what the library itself does.
  target_sources(snug_api PRIVATE $<TARGET_OBJECTS:snug_${module}>)
endforeach()
target_include_directories(snug_api PUBLIC api/include)
set_target_properties(snug_api PROPERTIES
  OUTPUT_NAME snug
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
add_library(snug::snug ALIAS snug_api)
add_library(snug::c ALIAS snug_api)

snug_add_module(cli COLD IMPORTS tune USES snug_hub Boost::json indicators::indicators)
add_executable(snug cli/main/main.cpp)
# It only parses the command line, and CLI11 is slow to optimise.
set_source_files_properties(cli/main/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(snug PRIVATE snug_cli CLI11::CLI11)
target_compile_definitions(snug PRIVATE SNUG_VERSION="${PROJECT_VERSION}")
add_executable(snug::command ALIAS snug)
snug_make_portable(snug snug_api)

if(SNUG_PYTHON)
  add_subdirectory(python)
  add_subdirectory(torch)
endif()
