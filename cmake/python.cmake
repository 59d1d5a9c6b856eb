# The Python packages. The target snug_python puts them in <build>/python, for the tests.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --include_dir
  OUTPUT_VARIABLE nanobind_headers OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET nanobind_headers PARENT_PATH nanobind)

# nanobind needs the stable ABI of Python 3.12, so the wheel has each module once more for 3.11,
# which prefers the file that has its version in the name. nanobind's own CMake serves one Python.
function(_snug_add_nanobind abi python_headers suffix)
  add_library(nanobind_${abi} STATIC EXCLUDE_FROM_ALL "${nanobind}/src/nb_combined.cpp")
  target_include_directories(nanobind_${abi} SYSTEM
    PUBLIC "${nanobind_headers}" "${python_headers}" PRIVATE "${nanobind}/ext/robin_map/include")
  target_compile_definitions(nanobind_${abi} PUBLIC ${ARGN})
  target_compile_options(nanobind_${abi} PRIVATE -w -O1 -fno-strict-aliasing)
  set_target_properties(nanobind_${abi} PROPERTIES
    CXX_SCAN_FOR_MODULES OFF SNUG_PLAIN_HEADERS ON MODULE_SUFFIX "${suffix}")
endfunction()

set(SNUG_PYTHON_ABIS own)
_snug_add_nanobind(own "${Python_INCLUDE_DIRS}" ".${Python_SOABI}.so")
if(SNUG_STABLE_ABI_HEADERS)
  list(APPEND SNUG_PYTHON_ABIS stable)
  _snug_add_nanobind(stable "${SNUG_STABLE_ABI_HEADERS}" .abi3.so Py_LIMITED_API=0x030C0000)
endif()
add_custom_target(snug_python ALL)
add_custom_target(snug_wheel_modules)

# snug_add_python_package(<folder> <source> <library>...)
# The package in <folder> gets the module lib.native, from <source>.
function(snug_add_python_package folder source)
  cmake_path(GET folder FILENAME package)
  set(built "${PROJECT_BINARY_DIR}/python/${package}")
  foreach(abi IN LISTS SNUG_PYTHON_ABIS)
    set(target ${package}_native_${abi})
    add_library(${target} MODULE EXCLUDE_FROM_ALL ${source})
    target_link_libraries(${target} PRIVATE ${ARGN} nanobind_${abi})
    target_compile_definitions(${target} PRIVATE NB_DOMAIN=${package}) # each has its own errors
    target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
    get_target_property(suffix nanobind_${abi} MODULE_SUFFIX)
    set_target_properties(${target} PROPERTIES
      PREFIX "" OUTPUT_NAME native SUFFIX "${suffix}" LIBRARY_OUTPUT_DIRECTORY "${built}/lib")
    snug_make_portable(${target})
    add_dependencies(snug_wheel_modules ${target})
  endforeach()
  add_dependencies(snug_python ${package}_native_own)

  file(MAKE_DIRECTORY "${built}/lib")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${folder}" "${folder}/*.py")
  foreach(file IN LISTS files)
    file(CREATE_LINK "${folder}/${file}" "${built}/${file}" SYMBOLIC)
  endforeach()
  # A package is laid out as an install is, so that the command and the plugins are found alike.
  file(CREATE_LINK "${PROJECT_BINARY_DIR}/lib/snug" "${built}/lib/snug" SYMBOLIC)
endfunction()
