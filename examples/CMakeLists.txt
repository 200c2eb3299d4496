cmake_minimum_required(VERSION 3.16)
project(stripes CXX)

find_package(pragmanet 0.1 REQUIRED)
add_executable(stripes stripes.cpp)
target_link_libraries(stripes PRIVATE pragmanet::pragmanet)
