snug_add_python_package("${CMAKE_CURRENT_SOURCE_DIR}/snug" native.cpp snug_api snug_hub)
set_source_files_properties(native.cpp PROPERTIES
  COMPILE_DEFINITIONS SNUG_VERSION="${PROJECT_VERSION}")
add_dependencies(snug_python snug)
file(CREATE_LINK "${PROJECT_BINARY_DIR}/bin" "${PROJECT_BINARY_DIR}/python/snug/bin" SYMBOLIC)
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/_snug_command.py"
     "${PROJECT_BINARY_DIR}/python/_snug_command.py" SYMBOLIC)
