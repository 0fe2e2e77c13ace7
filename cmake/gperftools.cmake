# libvigil-gperftools.so; src/gperftools/gperftools.h says why the agent is its filter.
file(GLOB GPERFTOOLS_SOURCES CONFIGURE_DEPENDS src/gperftools/*.c)
add_library(gperftools SHARED ${GPERFTOOLS_SOURCES} src/wire/handover.c src/wire/system/calls.c
            src/wire/system/lines.c src/wire/system/rights.c)
set_target_properties(gperftools PROPERTIES OUTPUT_NAME vigil-gperftools SOVERSION 1
                      C_VISIBILITY_PRESET hidden)
target_link_libraries(gperftools PRIVATE agent)
link_to_any_glibc(gperftools)
target_link_options(gperftools PRIVATE -Wl,--auxiliary=$<TARGET_SONAME_FILE_NAME:agent>)
