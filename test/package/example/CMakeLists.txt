cmake_minimum_required(VERSION 3.16)
project(fit_and_run CXX)

find_package(opfit 0.1 REQUIRED)
add_executable(fit_and_run fit_and_run.cpp)
target_link_libraries(fit_and_run PRIVATE opfit::opfit)
