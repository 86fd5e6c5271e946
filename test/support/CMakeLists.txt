add_library(test_support STATIC random.cpp single_op.cpp)
target_link_libraries(test_support PUBLIC opfit::runtime)

add_library(test_rewrite_support STATIC rewrite_trial.cpp sketch.cpp)
target_link_libraries(test_rewrite_support PUBLIC test_support opfit::transforms)

add_library(test_target_support STATIC target_trial.cpp)
target_link_libraries(test_target_support PUBLIC test_rewrite_support opfit::driver)
