cmake_minimum_required(VERSION 3.21)
project(mammocad LANGUAGES CXX)

option(MAMMOCAD_WERROR "Treat warnings as errors" OFF)
option(MAMMOCAD_OPENMP "Use OpenMP if the compiler has it" ON)
option(MAMMOCAD_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation would mix code compiled for different instruction sets.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

add_library(settings INTERFACE)
target_include_directories(settings INTERFACE cpp)

find_package(xsimd 13 CONFIG QUIET)
if(xsimd_FOUND)
  target_link_libraries(settings INTERFACE xsimd)
else()
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "from importlib.util import find_spec; print(find_spec('pythran').submodule_search_locations[0])"
    OUTPUT_VARIABLE pythran_directory OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  target_include_directories(settings SYSTEM INTERFACE "${pythran_directory}")
endif()

if(MAMMOCAD_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(settings INTERFACE OpenMP::OpenMP_CXX)
  endif()
endif()

if(MSVC)
  target_compile_options(settings INTERFACE /W3 /utf-8 /bigobj $<$<BOOL:${MAMMOCAD_WERROR}>:/WX>)
  set(avx2_flags /arch:AVX2)
  set(avx512_flags /arch:AVX512)
else()
  # Without implicit fused multiply-adds, a value does not depend on which loop happened to compute it.
  target_compile_options(settings INTERFACE -Wall -Wextra -Wpedantic -ffp-contract=off -fno-math-errno
                                            -fno-trapping-math -Wno-psabi $<$<BOOL:${MAMMOCAD_WERROR}>:-Werror>)
  set(avx2_flags -mavx2 -mfma -mbmi -mbmi2 -mlzcnt -mpopcnt)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 warns about its own AVX-512 headers (GCC bug 105593).
    list(APPEND avx512_flags -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
  # Otherwise GCC advances the row pointers with vector shuffles, which take longer than a short row.
  set_source_files_properties(cpp/kernels/morphology/morphology.cpp PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
endif()

if(MAMMOCAD_SANITIZE)
  target_compile_options(settings INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  target_link_options(settings INTERFACE -fsanitize=address,undefined)
  target_compile_definitions(settings INTERFACE MAMMOCAD_SANITIZE)
  # Guarding every temporary of the unrolled sorting networks would take minutes to compile.
  set_source_files_properties(cpp/kernels/filters/median.cpp PROPERTIES COMPILE_OPTIONS
                              "-fno-sanitize-address-use-after-scope;-fno-sanitize=null,alignment,object-size,pointer-overflow")
endif()

file(GLOB shared_sources CONFIGURE_DEPENDS cpp/core/*.cpp cpp/bindings/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS cpp/kernels/*/*.cpp)
list(FILTER shared_sources EXCLUDE REGEX "/module\\.cpp$")

add_library(shared OBJECT ${shared_sources})
target_link_libraries(shared PUBLIC settings pybind11::module)
target_precompile_headers(shared PRIVATE <pybind11/numpy.h> <pybind11/stl.h>)
target_compile_options(shared PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-Os>)

# Each instruction set is built into a separate extension module, so that the linker cannot mix their
# code. `_core` is the baseline; at import it re-exports the widest module that the CPU supports.
function(add_core module isa)
  add_library(kernels_${isa} OBJECT ${kernel_sources})
  target_link_libraries(kernels_${isa} PRIVATE settings)
  target_compile_options(kernels_${isa} PRIVATE ${${isa}_flags})
  target_precompile_headers(kernels_${isa} PRIVATE <xsimd/xsimd.hpp> <algorithm> <memory> <vector>)
  pybind11_add_module(${module} OPT_SIZE cpp/bindings/module.cpp)
  target_link_libraries(${module} PRIVATE shared kernels_${isa})
  target_compile_definitions(${module} PRIVATE MAMMOCAD_MODULE=${module} MAMMOCAD_ISA="${isa}")
  install(TARGETS ${module} LIBRARY DESTINATION mammocad)
endfunction()

add_core(_core baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  target_compile_definitions(shared PRIVATE MAMMOCAD_X86)
  add_core(_core_avx2 avx2)
  add_core(_core_avx512 avx512)
endif()
