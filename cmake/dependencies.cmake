find_package(Boost 1.85 CONFIG REQUIRED COMPONENTS json)
add_library(snug_dll INTERFACE)
target_link_libraries(snug_dll INTERFACE Boost::headers ${CMAKE_DL_LIBS})
target_compile_definitions(snug_dll INTERFACE BOOST_DLL_USE_STD_FS)

if(NOT SNUG_RUNTIME)
  # The adapters go into other people's environments, so they need no library of Snug's.
  file(CONFIGURE OUTPUT json.cpp CONTENT "#include <boost/json/src.hpp>\n")
  add_library(snug_boost_json STATIC "${PROJECT_BINARY_DIR}/json.cpp")
  target_link_libraries(snug_boost_json PUBLIC Boost::headers)
  return()
endif()

add_library(snug_boost_json ALIAS Boost::json)
snug_precompile(json FOR Boost::json IN ${Boost_INCLUDE_DIRS} HEADERS
  boost/json.hpp boost/json/basic_parser_impl.hpp boost/json/parse.hpp boost/json/serialize.hpp
  boost/json/value.hpp boost/json/value_to.hpp)
find_package(CLI11 CONFIG REQUIRED)
find_package(dnnl 3 CONFIG REQUIRED)
find_package(indicators CONFIG REQUIRED)
find_package(JPEG REQUIRED)
find_package(MPI 3 COMPONENTS C)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PCRE2 10.40 CONFIG REQUIRED COMPONENTS 8BIT)
find_package(PNG 1.6 REQUIRED)
find_package(utf8proc CONFIG REQUIRED)
find_package(xsimd 13 CONFIG REQUIRED)
find_package(xtensor 0.27 CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

add_library(snug_xtensor INTERFACE)
target_link_libraries(snug_xtensor INTERFACE xtensor xsimd)
target_compile_definitions(snug_xtensor INTERFACE XTENSOR_USE_XSIMD)
add_library(snug::xtensor ALIAS snug_xtensor)
snug_precompile(xtensor FOR snug_xtensor IN ${xtensor_INCLUDE_DIRS} HEADERS
  xtensor/containers/xadapt.hpp xtensor/containers/xarray.hpp
  xtensor/containers/xbuffer_adaptor.hpp xtensor/containers/xtensor.hpp xtensor/core/xmath.hpp
  xtensor/core/xnoalias.hpp xtensor/views/xstrided_view.hpp xtensor/views/xview.hpp)
