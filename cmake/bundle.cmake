# Runs at install time: bundles the libraries that Snug loads, but for the system's own.
cmake_policy(VERSION 4.4)
file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES "${command}"
  LIBRARIES "${library}"
  MODULES "${codecs}"
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|mvec|pthread|rt|util)\\.so")

set(installed ${CMAKE_INSTALL_MANIFEST_FILES})
list(FILTER installed INCLUDE REGEX "(/bin/snug|[.]so|[.]so[.][0-9]+)$")
list(TRANSFORM installed PREPEND "$ENV{DESTDIR}")
execute_process(COMMAND ${bundler} "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}"
  --libraries ${libraries} --binaries ${installed} COMMAND_ERROR_IS_FATAL ANY)
