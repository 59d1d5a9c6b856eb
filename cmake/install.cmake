# Every path in the installed tree is relative, so it can be moved.
include(CMakePackageConfigHelpers)

set(runtime_folder lib/snug/runtime)
get_property(plugins GLOBAL PROPERTY SNUG_PLUGIN_TARGETS)
# To make room for another search path, CMake would pad the built one with empty entries, and those
# load libraries from the working directory.
set_target_properties(snug snug_api snug_codecs ${plugins} PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(snug snug_api PROPERTIES INSTALL_RPATH "$ORIGIN/../${runtime_folder}")
set_target_properties(snug_codecs ${plugins} PROPERTIES INSTALL_RPATH "$ORIGIN/../runtime")

install(TARGETS snug DESTINATION bin)
install(TARGETS snug_api LIBRARY DESTINATION lib)
install(TARGETS ${plugins} DESTINATION ${SNUG_PLUGIN_FOLDER})
install(TARGETS snug_codecs DESTINATION ${SNUG_CODECS_FOLDER})
if(TARGET snug_link_mpi)
  set_target_properties(snug_link_mpi PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON INSTALL_RPATH "$ORIGIN/../runtime")
  install(TARGETS snug_link_mpi DESTINATION ${SNUG_RANKS_FOLDER})
endif()
install(DIRECTORY plugins/sdk/include/ runtime/api/include/ runtime/embed/include/
        DESTINATION include)
install(DIRECTORY docs examples DESTINATION share/snug PATTERN out EXCLUDE PATTERN build EXCLUDE)
install(FILES README.md CHANGELOG.md DESTINATION share/snug)

# What an optimizer plugin compiles against, so that its author need install nothing.
foreach(library xsimd xtensor xtl)
  get_target_property(folder ${library} INTERFACE_INCLUDE_DIRECTORIES)
  list(GET folder 0 folder)
  install(DIRECTORY "${folder}/${library}" DESTINATION lib/snug/include)
endforeach()

# A host's compiler makes its own compiled interfaces, from these sources.
foreach(module IN LISTS SNUG_PUBLIC_MODULES ITEMS api)
  get_target_property(units snug_${module} CXX_MODULE_SET)
  foreach(unit IN LISTS units)
    file(STRINGS "${unit}" exported REGEX "^export module ")
    if(exported)
      install(FILES "${unit}" DESTINATION share/snug/modules/${module})
    endif()
  endforeach()
endforeach()

if(SNUG_BUNDLE)
  find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
  install(CODE "
    set(command [[$<TARGET_FILE:snug>]])
    set(library [[$<TARGET_FILE:snug_api>]])
    set(codecs [[$<TARGET_FILE:snug_codecs>]])
    set(bundler [[${Python3_EXECUTABLE};-B;${PROJECT_SOURCE_DIR}/packaging/bundle.py]])
    set(CMAKE_OBJDUMP [[${CMAKE_OBJDUMP}]])
    include([[${PROJECT_SOURCE_DIR}/cmake/bundle.cmake]])")
endif()

configure_file(cmake/snug.pc.in snug.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/snug.pc" DESTINATION lib/pkgconfig)
write_basic_package_version_file(snug-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/snug-config.cmake cmake/snug-add-plugin.cmake cmake/plugin-exports.map
              cmake/plugin-variant.cpp "${PROJECT_BINARY_DIR}/snug-config-version.cmake"
        DESTINATION lib/cmake/snug)
