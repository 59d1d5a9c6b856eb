add_library(snug_sdk INTERFACE)
target_include_directories(snug_sdk INTERFACE sdk/include)
add_library(snug::sdk ALIAS snug_sdk)

# Every folder under these is one plugin. The planning half needs no optimizer.
add_custom_target(snug_shipped_plugins)
file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true checkpointing/* accumulation/*)
if(SNUG_RUNTIME)
  file(GLOB optimizers CONFIGURE_DEPENDS LIST_DIRECTORIES true optimizers/*)
endif()
foreach(folder IN LISTS folders optimizers)
  set(kind "")
  if(folder IN_LIST optimizers)
    set(kind OPTIMIZER)
  endif()
  get_filename_component(name "${folder}" NAME)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  snug_add_plugin(snug_plugin_${name} ${sources} ${kind}
    OUTPUT_NAME ${name} FOLDER "${PROJECT_BINARY_DIR}/${SNUG_PLUGIN_FOLDER}")
  snug_make_portable(snug_plugin_${name})
  add_dependencies(snug_shipped_plugins snug_plugin_${name})
  set_property(GLOBAL APPEND PROPERTY SNUG_PLUGIN_TARGETS snug_plugin_${name})
endforeach()

# It lies apart from those, since it loads only where MPI is installed.
if(MPI_C_FOUND)
  add_library(snug_link_mpi MODULE ranks/mpi.cpp)
  target_link_libraries(snug_link_mpi PRIVATE MPI::MPI_C)
  target_compile_definitions(snug_link_mpi PRIVATE OMPI_SKIP_MPICXX)
  set_target_properties(snug_link_mpi PROPERTIES
    PREFIX ""
    OUTPUT_NAME mpi
    CXX_VISIBILITY_PRESET hidden
    CXX_SCAN_FOR_MODULES OFF
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${SNUG_RANKS_FOLDER}")
  snug_make_portable(snug_link_mpi)
  add_dependencies(snug_shipped_plugins snug_link_mpi)
endif()

# Only this links the codecs, and it is loaded only to decode pictures.
if(SNUG_RUNTIME)
  add_library(snug_codecs MODULE codecs/codecs.c codecs/jpeg.c codecs/png.c)
  target_link_libraries(snug_codecs PRIVATE JPEG::JPEG PNG::PNG)
  set_target_properties(snug_codecs PROPERTIES
    PREFIX ""
    OUTPUT_NAME images
    C_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${SNUG_CODECS_FOLDER}")
endif()
