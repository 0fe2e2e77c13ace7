# libvigil.so, which runs inside the profiled program. It links only libc.
file(GLOB AGENT_SOURCES CONFIGURE_DEPENDS src/agent/*.c src/agent/api/*.c src/agent/heap/*.c
     src/agent/sampling/*.c src/agent/gpu/host.c)
add_library(agent SHARED ${AGENT_SOURCES}
            src/wire/handover.c src/wire/preload.c src/wire/ring_write.c)
set_target_properties(agent PROPERTIES OUTPUT_NAME vigil SOVERSION 1 C_VISIBILITY_PRESET hidden
                      LINK_DEPENDS ${PROJECT_SOURCE_DIR}/src/agent/libvigil.map)
# Always optimised: the fast paths and the thread entry rely on tail calls. No built-ins, because
# the compiler must assume nothing about the functions that the agent itself defines.
target_compile_options(agent PRIVATE -O2 -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-realloc
                       -fno-builtin-free -fno-delete-null-pointer-checks -U_FORTIFY_SOURCE)
# Bound at load, so that a signal handler never enters the loader; and never unloaded.
target_link_options(agent PRIVATE -Wl,-z,now,-z,nodelete,--no-undefined,--as-needed
                    -Wl,--version-script=${PROJECT_SOURCE_DIR}/src/agent/libvigil.map)
