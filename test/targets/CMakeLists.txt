opfit_test(targets test_target_support)
opfit_tests_patterns(targets)

add_test(NAME pattern_coverage COMMAND test_targets [coverage])
set_tests_properties(pattern_coverage PROPERTIES
  ENVIRONMENT OPFIT_TESTED_PATTERNS=${pattern_log}
  FIXTURES_REQUIRED full_pattern_log)
