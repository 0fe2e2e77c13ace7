# libvigil.so, which runs inside the profiled program. It names no library and no version, so that
# it loads under any glibc and under musl.
file(GLOB_RECURSE AGENT_SOURCES CONFIGURE_DEPENDS src/agent/*.c src/wire/system/*.c
     src/wire/python/*.c)
list(FILTER AGENT_SOURCES EXCLUDE REGEX /src/agent/gpu/)
add_library(agent SHARED ${AGENT_SOURCES} src/agent/gpu/host.c
            src/wire/handover.c src/wire/preload.c src/wire/ring_write.c)
set_target_properties(agent PROPERTIES OUTPUT_NAME vigil SOVERSION 1 C_VISIBILITY_PRESET hidden
                      LINK_DEPENDS ${PROJECT_SOURCE_DIR}/src/agent/libvigil.map)
# Always optimised: the fast paths and the thread entry rely on tail calls. No built-ins, because
# the compiler must assume nothing about the functions that the agent itself defines.
target_compile_options(agent PRIVATE -O2 -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-realloc
                       -fno-builtin-free -fno-delete-null-pointer-checks -U_FORTIFY_SOURCE
                       -ftls-model=initial-exec -fno-stack-protector)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_compile_options(agent PRIVATE -mno-outline-atomics) # Those would need libgcc.
endif()
# Every import is weak, so that a program without a libc starts too. The agent then stays dormant.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/agent/libvigil.imports)
file(STRINGS src/agent/libvigil.imports AGENT_IMPORTS REGEX "^[^#]")
list(JOIN AGENT_IMPORTS "," AGENT_IMPORTS)
file(CONFIGURE OUTPUT agent_imports.h CONTENT
     "#define AGENT_IMPORTS \"@AGENT_IMPORTS@\"\n__asm__(\".weak \" AGENT_IMPORTS);\n")
target_compile_options(agent PRIVATE -include ${CMAKE_BINARY_DIR}/agent_imports.h)
# Bound at load, so that a signal handler never enters the loader; and never unloaded.
target_link_options(agent PRIVATE -nostdlib -Wl,-z,now,-z,nodelete
                    -Wl,--version-script=${PROJECT_SOURCE_DIR}/src/agent/libvigil.map)

# What wire/preload.h describes. musl takes the placeholder as it stands, and a shell may drop it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(BY_PLATFORM ${CMAKE_BINARY_DIR}/lib/vigil-preload)
  foreach(platform x86_64 haswell xeon_phi [[${PLATFORM}]])
    file(MAKE_DIRECTORY ${BY_PLATFORM}/${platform})
    file(CREATE_LINK ../../libvigil.so ${BY_PLATFORM}/${platform}/libvigil.so SYMBOLIC)
  endforeach()
  file(CREATE_LINK ../libvigil.so ${BY_PLATFORM}/libvigil.so SYMBOLIC)
  file(MAKE_DIRECTORY ${BY_PLATFORM}/i686)
  add_custom_command(TARGET agent POST_BUILD
    COMMAND ${CMAKE_C_COMPILER} -m32 -shared -nostdlib -Wl,-z,noexecstack -x assembler /dev/null
            -o ${BY_PLATFORM}/i686/libvigil.so
    VERBATIM)
endif()
