# These link the library's objects, to reach what the shared library hides.
find_package(Threads REQUIRED)
include_directories(${native})

# These make the cases and the expected results. Under a sanitizer they would take most of the time.
set(helpers random_cases.cc plain_host.cc scalar_operators.cc scalar_copies.cc scalar_products.cc scalar_samples.cc)
if(NOT MSVC)
  set_source_files_properties(${helpers} PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
endif()
add_library(plain_loops OBJECT ${helpers})
add_executable(test_operators ${objects} test_operators.cc $<TARGET_OBJECTS:plain_loops>)
target_link_libraries(test_operators PRIVATE Threads::Threads)

if(ASCEND_SANITIZE MATCHES "fuzzer-no-link")
  add_executable(fuzz_entry_points ../fuzz/fuzz_entry_points.cc $<TARGET_OBJECTS:entry_points> ${objects})
  target_link_options(fuzz_entry_points PRIVATE -fsanitize=fuzzer)
  add_executable(fuzz_programs ../fuzz/fuzz_programs.cc ${objects})
  target_link_options(fuzz_programs PRIVATE -fsanitize=fuzzer)
  add_executable(fuzz_samples ../fuzz/fuzz_samples.cc ${objects} $<TARGET_OBJECTS:plain_loops>)
  target_link_options(fuzz_samples PRIVATE -fsanitize=fuzzer)
  add_executable(fuzz_cann_calls ../fuzz/fuzz_cann_calls.cc $<TARGET_OBJECTS:cann_calls> ${objects})
  target_include_directories(fuzz_cann_calls PRIVATE ${cann_native}/include)
  target_link_options(fuzz_cann_calls PRIVATE -fsanitize=fuzzer)
endif()
