cmake_minimum_required(VERSION 3.18)
project(ascend_onnx LANGUAGES CXX)

set(ASCEND_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")
option(ASCEND_AVX2 "On x86-64, build the AVX2 kernels beside the portable ones" ON)
option(ASCEND_UNITY "Compile each group of sources as one file, which is quicker but for small edits" ON)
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
set(cann_native ${CMAKE_CURRENT_SOURCE_DIR}/ops/aclnn/native)
include_directories(${native} ${cann_native} ${CMAKE_CURRENT_BINARY_DIR})

# add_objects(NAME LEVEL SOURCES...). Much of a file's compile time goes into the standard library's headers and
# templates, so the sources are compiled as one file. LEVEL is the optimisation of a release build.
function(add_objects name level)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${ASCEND_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  if(NOT MSVC)
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:${level}>)
  endif()
endfunction()

# Each file in ops/ is one operator.
file(GLOB operators CONFIGURE_DEPENDS ${native}/ops/*.cc)
list(TRANSFORM operators REPLACE ".*/(.*)\\.cc" "ASCEND_OPERATOR(\\1)\n" OUTPUT_VARIABLE entries)
string(JOIN "" entries ${entries})
file(CONFIGURE OUTPUT operator_list.h CONTENT "${entries}")

# What only checks and forwards arguments is compiled once, and with little optimisation.
file(GLOB core CONFIGURE_DEPENDS ${native}/core/*.cc ${native}/ops/shared/*.cc)
add_objects(ascend_core -O1 ${core} ${operators} ${cann_native}/executor.cc ${cann_native}/plans.cc)
# The first has loops over elements. The second has the system's headers, whose macros must reach no other file.
set_source_files_properties(${native}/core/strided_array.cc ${native}/core/system.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT MSVC)
  set_source_files_properties(${native}/core/strided_array.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
endif()
# The fusion engine plans again when a shape changes, so it is optimised.
file(GLOB fusion CONFIGURE_DEPENDS ${native}/fusion/*.cc)
add_objects(fusion -O2 ${fusion})
set(objects $<TARGET_OBJECTS:ascend_core> $<TARGET_OBJECTS:fusion>)

# The kernels are compiled once per instruction set; dispatch.cc picks one at run time.
set(targets portable)
if(ASCEND_AVX2 AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  list(APPEND targets avx2)
  target_compile_definitions(ascend_core PRIVATE ASCEND_HAS_AVX2)
endif()
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${native}/kernels/*.cc)
# These hold dozens of loops each, vectorised by hand, which -O3 would only try to vectorise again.
set(by_hand ${native}/kernels/reduce/loops.cc ${native}/kernels/reduce/by_target.cc ${native}/kernels/bag/bag.cc)
file(GLOB tile_loops CONFIGURE_DEPENDS ${native}/kernels/tile/*.cc)
list(REMOVE_ITEM kernels ${by_hand} ${tile_loops})
foreach(target IN LISTS targets)
  add_objects(kernels_${target} -O3 ${kernels})
  add_objects(by_hand_${target} -O2 ${by_hand})
  add_objects(tile_loops_${target} -O2 ${tile_loops})
  if(NOT MSVC) # lets the compiler vectorise Floor and choices between floats; it changes no result
    target_compile_options(tile_loops_${target} PRIVATE -fno-trapping-math)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU") # as Clang does at -O2; -O3 would triple the code and its time to build
    target_compile_options(tile_loops_${target} PRIVATE -ftree-vectorize -fvect-cost-model=dynamic)
  endif()
  if(ASCEND_SANITIZE MATCHES "undefined") # with these checks, optimising them takes longer than it saves
    target_compile_options(by_hand_${target} PRIVATE -O0)
    target_compile_options(tile_loops_${target} PRIVATE -O0)
  endif()
  foreach(group kernels_${target} by_hand_${target} tile_loops_${target})
    target_compile_definitions(${group} PRIVATE ASCEND_TARGET=${target} ASCEND_TARGET_${target})
    list(APPEND objects $<TARGET_OBJECTS:${group}>)
  endforeach()
endforeach()

# The C++ library's symbols ignore hidden visibility, and ours must not stand in for those of the process.
function(export_only library names)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    file(CONFIGURE OUTPUT ${library}.map CONTENT "{ global: ${names}; local: *; };\n")
    target_link_options(${library} PRIVATE -Wl,--version-script=${library}.map)
  endif()
endfunction()

# The library that onnxruntime and Python load.
add_objects(entry_points -O1 ${native}/bindings/c_api.cc ${cann_native}/python_calls.cc)
add_objects(ort_adapter -O1 ${native}/bindings/ort_adapter.cc)
add_library(ascend_onnx SHARED $<TARGET_OBJECTS:ort_adapter> $<TARGET_OBJECTS:entry_points> ${objects})
export_only(ascend_onnx "RegisterCustomOps; ascend_*")
install(TARGETS ascend_onnx LIBRARY DESTINATION ascend_onnx/ops RUNTIME DESTINATION ascend_onnx/ops)

# CANN's calls for C and C++ have a library of their own. In a process with the real CANN, their names would clash.
file(GLOB cann_sources CONFIGURE_DEPENDS ${cann_native}/c/*.cc)
add_objects(cann_calls -O1 ${cann_sources})
target_include_directories(cann_calls PRIVATE ${cann_native}/include)
target_compile_definitions(cann_calls PRIVATE ASCEND_ACL_BUILDING)
add_library(aclnn SHARED $<TARGET_OBJECTS:cann_calls> ${objects})
set_target_properties(aclnn PROPERTIES OUTPUT_NAME ascend_onnx_acl INTERFACE_LINK_LIBRARIES "")
export_only(aclnn "acl*")
set(cann ascend_onnx/ops/cann)
install(TARGETS aclnn EXPORT cann DESTINATION ${cann}/lib INCLUDES DESTINATION ${cann}/include)
install(DIRECTORY ${cann_native}/include DESTINATION ${cann})
install(EXPORT cann NAMESPACE ascend_onnx:: FILE ascend_onnx-config.cmake DESTINATION ${cann}/lib/cmake/ascend_onnx)

if(ASCEND_NATIVE_TESTS)
  add_subdirectory(tests/native)
endif()
