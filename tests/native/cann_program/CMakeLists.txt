# A user's project. Configure it with -Dascend_onnx_DIR="$(ascend-onnx aclnn-flags --cmake-dir)".
cmake_minimum_required(VERSION 3.18)
project(index_fill C)

find_package(ascend_onnx CONFIG REQUIRED)
add_executable(index_fill index_fill.c)
target_link_libraries(index_fill PRIVATE ascend_onnx::aclnn)
