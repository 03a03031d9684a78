# These link the library's objects, to reach what the shared library hides.
find_package(Threads REQUIRED)
include_directories(${native})

add_executable(test_operators test_operators.cc scalar_operators.cc scalar_copies.cc ${objects})
target_link_libraries(test_operators PRIVATE Threads::Threads)

if(ASCEND_SANITIZE MATCHES "fuzzer-no-link")
  add_executable(fuzz_entry_points ../fuzz/fuzz_entry_points.cc ${objects})
  target_link_options(fuzz_entry_points PRIVATE -fsanitize=fuzzer)
endif()
