add_library(snug_team STATIC team.cpp)
set_target_properties(snug_team PROPERTIES CXX_SCAN_FOR_MODULES OFF SNUG_PLAIN_HEADERS ON)
target_include_directories(snug_team INTERFACE .)
target_link_libraries(snug_team PRIVATE OpenMP::OpenMP_CXX)
