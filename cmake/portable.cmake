# snug_make_portable(<target>...)
# With SNUG_PORTABLE, they run with the C++ library of GCC 11 or any later one.
function(snug_make_portable)
  if(NOT TARGET snug_backports)
    return()
  endif()
  foreach(target IN LISTS ARGN)
    target_link_libraries(${target} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,snug_backports>")
    target_link_options(${target} PRIVATE
      LINKER:--exclude-libs,libsnug_backports.a LINKER:--gc-sections)
  endforeach()
endfunction()

if(SNUG_PORTABLE)
  add_library(snug_backports STATIC packaging/backports.cpp)
  target_compile_options(snug_backports PRIVATE -ffunction-sections -fdata-sections)
  set_target_properties(snug_backports PROPERTIES CXX_SCAN_FOR_MODULES OFF SNUG_PLAIN_HEADERS ON)
endif()
