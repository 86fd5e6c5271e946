add_library(test_support STATIC random.cpp single_op.cpp)
target_link_libraries(test_support PUBLIC opfit::runtime)
