find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
get_target_property(folder GTest::gmock INTERFACE_INCLUDE_DIRECTORIES)
snug_precompile(gtest FOR GTest::gmock IN ${folder} HEADERS gtest/gtest.h gmock/gmock.h)
string(COMPARE NOTEQUAL "${SNUG_SANITIZE}" "" sanitized)

# snug_add_tests(<folder> <library>...) makes one program of the sources in <folder>.
function(snug_add_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  add_executable(${folder}_tests ${sources})
  # The optimiser would take longer over a test than the test does. The accumulator is a template,
  # so its tests are what compiles it. Set on a target, the flag would cost a copy of each interface.
  if(sanitized OR NOT folder STREQUAL accumulate)
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
  endif()
  target_include_directories(${folder}_tests PRIVATE support)
  target_link_libraries(${folder}_tests PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()

# snug_add_scripts(<suite> <folder> <python> <NAME=value>...) makes a test of each test_*.py there.
function(snug_add_scripts suite folder python)
  file(GLOB scripts CONFIGURE_DEPENDS ${folder}/test_*.py)
  foreach(script IN LISTS scripts)
    get_filename_component(name "${script}" NAME_WE)
    add_test(NAME ${suite}.${name} COMMAND "${python}" -B -m unittest --verbose ${name}
             WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/${folder}")
    # The cost starts these long tests first, so that short ones fill the end.
    set_tests_properties(${suite}.${name} PROPERTIES COST 10 ENVIRONMENT "${ARGN}")
  endforeach()
endfunction()

if(NOT SNUG_RUNTIME)
  if(SNUG_LIBTORCH)
    include(torch/tests.cmake)
  endif()
  return()
endif()

# These link without the kernel half, as the planning half must.
snug_add_tests(planning snug_planner snug_sdk)

# The SDK as a plugin's author compiles it: each header alone, and the templates. The project's own
# flags turn one of these warnings off.
file(GLOB sdk_files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/plugins/sdk/include/snug/*"
     "${PROJECT_SOURCE_DIR}/examples/plugin_template/*.c*")
foreach(file IN LISTS sdk_files)
  get_filename_component(name "${file}" NAME)
  set(check -fsyntax-only -Wall -Wextra -Wpedantic -Werror
      -isystem "${xtensor_INCLUDE_DIRS}" -DXTENSOR_USE_XSIMD
      -I "${PROJECT_SOURCE_DIR}/plugins/sdk/include" -include "${file}" /dev/null)
  if(name MATCHES "[.][ch]$")
    add_test(NAME Sdk.CompilesCleanly.C.${name} COMMAND "${CMAKE_C_COMPILER}" -xc -std=c11 ${check})
  endif()
  if(NOT name MATCHES "[.]c$")
    add_test(NAME Sdk.CompilesCleanly.Cxx.${name}
             COMMAND "${CMAKE_CXX_COMPILER}" -xc++ -std=c++20 ${check})
  endif()
endforeach()

snug_add_tests(data snug_images snug_tables snug_text snug_weights)
target_link_libraries(data_tests PRIVATE Boost::json)
target_compile_definitions(data_tests PRIVATE SNUG_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
snug_add_tests(chat snug_chat Boost::json)
target_compile_definitions(chat_tests PRIVATE SNUG_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
snug_add_tests(ops snug_autodiff snug_executor snug_pack snug_passes)
target_include_directories(ops_tests PRIVATE ../modules/kernels)
snug_add_tests(accumulate snug_api snug_xtensor)
if(NOT sanitized)
  add_executable(accumulator_benchmark benchmarks/accumulator.cpp)
  target_link_libraries(accumulator_benchmark PRIVATE snug_accumulate snug_team)
  find_package(benchmark CONFIG REQUIRED)
  find_package(OpenBLAS CONFIG REQUIRED)
  add_executable(kernel_benchmark benchmarks/kernels.cpp)
  target_include_directories(kernel_benchmark PRIVATE ../modules/kernels)
  target_include_directories(kernel_benchmark SYSTEM PRIVATE ${OpenBLAS_INCLUDE_DIRS})
  target_link_libraries(kernel_benchmark PRIVATE
    snug_kernels snug_os benchmark::benchmark_main DNNL::dnnl ${OpenBLAS_LIBRARIES})
endif()
snug_add_tests(training snug_jobs)
snug_add_tests(embed snug_api snug_generation snug_jobs snug_sdk snug_xtensor)
snug_add_tests(threads snug_api ${OpenMP_CXX_LIBRARIES})
foreach(target training_tests embed_tests)
  target_compile_definitions(${target} PRIVATE
    SNUG_OFFLOAD_FOLDER="${CMAKE_CURRENT_BINARY_DIR}"
    SNUG_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures" $<${sanitized}:SNUG_SANITIZED>)
endforeach()

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

if(TARGET snug_simd_avx2)
  # oneDNN picks its own instruction set, once per process.
  foreach(isa SSE41 AVX2)
    add_test(NAME Conv2d.Under${isa} COMMAND ops_tests --gtest_filter=Conv2d.*)
    set_tests_properties(Conv2d.Under${isa} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa})
  endforeach()
  foreach(isa avx2 avx512 avx512_bf16)
    add_test(NAME Simd.SharesNoCode.${isa} COMMAND Python3::Interpreter
      "${CMAKE_CURRENT_SOURCE_DIR}/ops/check_symbols.py" "${CMAKE_NM}" ${isa} $<TARGET_OBJECTS:snug_simd_${isa}>)
  endforeach()
endif()

# The command, run as a user would run it.
add_executable(peak command/peak.c)
add_executable(faults_of_runs command/faults_of_runs.cpp)
target_link_libraries(faults_of_runs PRIVATE snug_config)
add_executable(run_file_host command/run_file_host.cpp)
target_link_libraries(run_file_host PRIVATE snug_api)
# .ci/check_install.py builds it with the system's compiler. This is for the lint.
add_library(host_with_openmp OBJECT EXCLUDE_FROM_ALL install/host_with_openmp.cpp)
target_include_directories(host_with_openmp PRIVATE ../runtime/api/include)
target_link_libraries(host_with_openmp PRIVATE OpenMP::OpenMP_CXX)
set_target_properties(host_with_openmp PROPERTIES CXX_SCAN_FOR_MODULES OFF SNUG_PLAIN_HEADERS ON)
add_executable(ranks_host command/ranks_host.cpp)
target_include_directories(ranks_host PRIVATE support)
target_compile_definitions(ranks_host PRIVATE
  OMPI_SKIP_MPICXX SNUG_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_link_libraries(ranks_host PRIVATE snug_api MPI::MPI_C GTest::gmock)
set(plugin_folder "${CMAKE_CURRENT_BINARY_DIR}/plugins")
foreach(name listed wrong failing future growing forgetful)
  snug_add_plugin(fixture_${name} plugins/fixture.c OUTPUT_NAME ${name} FOLDER "${plugin_folder}")
  target_compile_definitions(fixture_${name} PRIVATE NAME="${name}")
  # That copy of the header never changes, so these are what a plugin of version 1 is.
  target_include_directories(fixture_${name} BEFORE PRIVATE plugins/abi_v1)
  add_dependencies(planning_tests fixture_${name})
  add_dependencies(accumulate_tests fixture_${name})
endforeach()
foreach(name throwing unwelcoming crashing exiting hanging fickle amnesic)
  snug_add_plugin(fixture_${name} plugins/unruly.cpp
    OUTPUT_NAME ${name} FOLDER "${plugin_folder}/unruly")
  target_compile_definitions(fixture_${name} PRIVATE NAME="${name}")
endforeach()
snug_add_plugin(fixture_descent plugins/descent.c
  OUTPUT_NAME descent FOLDER "${plugin_folder}/optimizers")
target_link_libraries(fixture_descent PRIVATE m)
snug_add_plugin(fixture_variants plugins/variants.cpp OPTIMIZER
  OUTPUT_NAME variants FOLDER "${plugin_folder}/optimizers")
target_compile_definitions(fixture_variants PRIVATE SUFFIX="_with_its_definitions")
add_dependencies(training_tests fixture_variants)
add_library(nameless MODULE plugins/nameless.c)
set_target_properties(nameless PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${plugin_folder}/unruly")
set_source_files_properties(planning/batch_schedule_test.cpp accumulate/scheduled_test.cpp
  training/optimizer_test.cpp PROPERTIES
  COMPILE_DEFINITIONS SNUG_TEST_PLUGINS="${plugin_folder}")
set(settings "SNUG=$<TARGET_FILE:snug>" "SNUG_TEST_PLUGINS=${plugin_folder}"
    "SNUG_SANITIZED=${sanitized}" "SNUG_MPIRUN=${MPIEXEC_EXECUTABLE}")
snug_add_scripts(Command command Python3::Interpreter ${settings})
if(SNUG_PYTHON)
  snug_add_scripts(Python python Python3::Interpreter ${settings}
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python:${CMAKE_CURRENT_SOURCE_DIR}/command")
endif()

include(fuzz/tests.cmake)
