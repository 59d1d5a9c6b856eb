cmake_minimum_required(VERSION 4.4)
project(on_device LANGUAGES C CXX)

find_package(snug REQUIRED)

add_executable(on_device on_device.cpp)
target_link_libraries(on_device PRIVATE snug::snug)

add_executable(on_device_c on_device.c)
target_link_libraries(on_device_c PRIVATE snug::c)
