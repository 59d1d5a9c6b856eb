# Copy this folder, keep the kind of plugin that you want, and rename it.
cmake_minimum_required(VERSION 3.20)
project(my_plugins LANGUAGES C CXX)

find_package(snug REQUIRED)

snug_add_plugin(even_bytes even_bytes.cpp)
snug_add_plugin(halves halves.c)
snug_add_plugin(doubling doubling.cpp)
snug_add_plugin(rmsprop rmsprop.cpp OPTIMIZER)
snug_add_plugin(lars lars.cpp OPTIMIZER)
