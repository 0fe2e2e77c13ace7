cmake_minimum_required(VERSION 3.18)
project(vigil VERSION 0.2.0 LANGUAGES C)

option(VIGIL_WERROR "Treat warnings as errors" OFF)
set(VIGIL_SANITIZE "" CACHE STRING "Sanitizers for everything but the agent, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
# What is built is installed as it is, and can be moved.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_definitions(_GNU_SOURCE VIGIL_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wformat=2 -Wno-format-nonliteral -Wno-missing-field-initializers
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
                    $<$<BOOL:${VIGIL_WERROR}>:-Werror>)
include_directories(src include)

include(CheckFunctionExists)
check_function_exists(closefrom HAS_NEW_LIBC)
if(NOT HAS_NEW_LIBC)
  add_compile_options("SHELL:-include ${PROJECT_SOURCE_DIR}/src/base/old_libc.h")
endif()

# For a library that is loaded into programs: it asks for no version, so that it loads under an older
# glibc than the build's. Before 2.34 some functions are in the two libraries that it names.
function(link_to_any_glibc target)
  target_link_options(${target} PRIVATE -nodefaultlibs -Wl,-z,now,-z,nodelete)
  target_link_libraries(${target} PRIVATE -Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0
                        -l:libc_nonshared.a -lgcc)
endfunction()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET libdw libelf zlib libzstd liblzma)
find_library(IBERTY iberty REQUIRED)
find_library(DEFLATE deflate REQUIRED)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_library(ZYDIS Zydis REQUIRED)
endif()

# Everything outside the profiled program, less the commands.
file(GLOB_RECURSE CORE_SOURCES CONFIGURE_DEPENDS
     src/base/*.c src/wire/*.c src/unwind/*.c src/symbols/*.c src/recording/*.c
     src/arch/waits.c src/arch/detour_common.c src/arch/${CMAKE_SYSTEM_PROCESSOR}/*.c src/runtime/*.c
     src/capture/*.c src/profile/*.c src/analysis/*.c src/report/*.c src/net/*.c)
add_library(core STATIC ${CORE_SOURCES})
target_link_libraries(core PUBLIC PkgConfig::DEPS ${IBERTY} Threads::Threads m ${CMAKE_DL_LIBS})
target_link_libraries(core PUBLIC ${DEFLATE} ${ZYDIS})
if(VIGIL_SANITIZE)
  target_compile_options(core PUBLIC -fsanitize=${VIGIL_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(core PUBLIC -fsanitize=${VIGIL_SANITIZE})
endif()

include(cmake/agent.cmake)
include(cmake/gpu.cmake)
include(cmake/gperftools.cmake)
include(cmake/embed.cmake)

file(GLOB_RECURSE CLI_SOURCES CONFIGURE_DEPENDS src/cli/*.c src/gperftools/server/*.c)
add_executable(vigil ${CLI_SOURCES})
target_link_libraries(vigil PRIVATE core)

include(cmake/checks.cmake)
include(cmake/install.cmake)
