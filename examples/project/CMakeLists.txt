cmake_minimum_required(VERSION 3.16)
project(tally C)

add_executable(tally src/main.c src/ranking.c src/table.c src/words.c)
target_include_directories(tally PRIVATE include)

enable_testing()
add_test(NAME commonest COMMAND tally ${CMAKE_SOURCE_DIR}/data/sample.txt)
set_tests_properties(commonest PROPERTIES PASS_REGULAR_EXPRESSION "^5 the\n3 a\n3 pass\n")
