# Runs at install time: copies the libraries that Snug loads, but for the system's own.
cmake_policy(VERSION 4.4)
file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES "${command}"
  LIBRARIES "${library}"
  MODULES "${codecs}"
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|mvec|pthread|rt|util)\\.so")
file(INSTALL ${libraries} DESTINATION "${CMAKE_INSTALL_PREFIX}/${runtime_folder}"
     TYPE SHARED_LIBRARY FOLLOW_SYMLINK_CHAIN)

# The installed files look there alone, and no longer where the build found those libraries.
foreach(file IN LISTS CMAKE_INSTALL_MANIFEST_FILES)
  set(path "$ENV{DESTDIR}${file}")
  if(IS_SYMLINK "${path}")
    continue()
  elseif(file MATCHES "/(bin/snug|lib/libsnug[.]so[.0-9]*)$")
    file(RPATH_SET FILE "${path}" NEW_RPATH "$ORIGIN/../${runtime_folder}")
  elseif(file MATCHES "/(${plugin_folder}|${ranks_folder}|${codecs_folder})/[^/]*$")
    file(RPATH_SET FILE "${path}" NEW_RPATH "$ORIGIN/../runtime")
  endif()
endforeach()
