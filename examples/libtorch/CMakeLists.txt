cmake_minimum_required(VERSION 3.25)
project(libtorch_example LANGUAGES CXX)

find_package(snug_torch REQUIRED)

add_executable(budgeted budgeted.cpp)
target_link_libraries(budgeted PRIVATE snug::torch)
