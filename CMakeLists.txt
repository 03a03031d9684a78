cmake_minimum_required(VERSION 3.18)
project(ascend_onnx LANGUAGES CXX)

set(ASCEND_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")
option(ASCEND_NATIVE_TESTS "Build the programs in tests/native" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# A fused multiply-add rounds once where onnxruntime rounds twice.
# Kernels read one buffer both as bytes and as elements, hence no strict aliasing.
if(NOT MSVC)
  add_compile_options(-Wall -Wextra -ffp-contract=off -fno-strict-aliasing)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_compile_options(/clang:-ffp-contract=off /clang:-fno-strict-aliasing)
else()
  # Its /fp:precise fuses nothing since Visual Studio 2022. Warning 4068 is about GCC's pragmas.
  add_compile_options(/fp:precise /permissive- /bigobj /wd4068)
endif()
if(WIN32)
  add_compile_definitions(NOMINMAX _CRT_SECURE_NO_WARNINGS)
endif()
link_libraries(${CMAKE_DL_LIBS})
if(ASCEND_SANITIZE)
  add_compile_options(-fsanitize=${ASCEND_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${ASCEND_SANITIZE})
endif()

set(native ${CMAKE_CURRENT_SOURCE_DIR}/ops/native)
include_directories(${native} ${CMAKE_CURRENT_BINARY_DIR})
add_library(ascend_core OBJECT ${native}/core/operator.cc ${native}/core/dispatch.cc ${native}/core/system.cc
                               ${native}/bindings/c_api.cc)
add_library(ascend_onnx SHARED ${native}/bindings/ort_adapter.cc)
set(objects $<TARGET_OBJECTS:ascend_core>)

# Each file in ops/ is one operator.
file(GLOB operators CONFIGURE_DEPENDS ${native}/ops/*.cc)
list(TRANSFORM operators REPLACE ".*/(.*)\\.cc" "ASCEND_OPERATOR(\\1)\n" OUTPUT_VARIABLE entries)
string(JOIN "" entries ${entries})
file(CONFIGURE OUTPUT operator_list.h CONTENT "${entries}")

# The operators and kernels are compiled once per instruction set; dispatch.cc picks one at run time.
set(targets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  list(APPEND targets avx2)
  target_compile_definitions(ascend_core PRIVATE ASCEND_HAS_AVX2)
endif()
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${native}/kernels/*.cc)
# These hold about a hundred loops each, vectorised by hand, which -O3 would only try to vectorise again.
# With the checks for undefined behaviour, optimising them at all takes longer than it saves.
if(NOT MSVC)
  set(level $<$<CONFIG:Release>:-O2>)
  if(ASCEND_SANITIZE MATCHES "undefined")
    set(level -O0)
  endif()
  set_source_files_properties(${native}/kernels/reduce/loops.cc ${native}/kernels/reduce/by_target.cc
                              ${native}/kernels/bag/bag.cc PROPERTIES COMPILE_OPTIONS ${level} SKIP_PRECOMPILE_HEADERS ON)
endif()
foreach(target IN LISTS targets)
  add_library(kernels_${target} OBJECT ${operators} ${kernels})
  target_compile_definitions(kernels_${target} PRIVATE ASCEND_TARGET=${target} ASCEND_TARGET_${target})
  target_precompile_headers(kernels_${target} PRIVATE ${native}/kernels/common/prelude.h)
  list(APPEND objects $<TARGET_OBJECTS:kernels_${target}>)
endforeach()
target_sources(ascend_onnx PRIVATE ${objects})

install(TARGETS ascend_onnx LIBRARY DESTINATION ascend_onnx/ops RUNTIME DESTINATION ascend_onnx/ops)

if(ASCEND_NATIVE_TESTS)
  add_subdirectory(tests/native)
endif()
