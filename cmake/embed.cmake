# Bundles the scripts and styles of src/report/web for src/base/embed.h.
find_program(ESBUILD esbuild REQUIRED)
set(WEB_SOURCE ${PROJECT_SOURCE_DIR}/src/report/web)
set(WEB_BUILT ${CMAKE_BINARY_DIR}/web)
file(GLOB_RECURSE WEB_FILES CONFIGURE_DEPENDS ${WEB_SOURCE}/*)
file(GLOB_RECURSE WEB_USERS CONFIGURE_DEPENDS src/report/*_assets.c)
set(BUNDLE ${ESBUILD} --bundle --charset=utf8 --log-level=warning --outbase=. --outdir=${WEB_BUILT})

# SVG files cannot run modules.
add_custom_command(
  OUTPUT ${WEB_BUILT}/bundled
  COMMAND ${BUNDLE} --format=esm --loader:.html=copy page/main.mjs page/page.css page/index.html
          change/main.mjs change/change.css change/index.html
  COMMAND ${BUNDLE} --format=iife svg/flame.mjs svg/flame.css svg/call_graph.mjs svg/call_graph.css
          svg/picture.css
  COMMAND ${CMAKE_COMMAND} -E touch ${WEB_BUILT}/bundled
  WORKING_DIRECTORY ${WEB_SOURCE}
  DEPENDS ${WEB_FILES})
target_sources(core PRIVATE ${WEB_BUILT}/bundled)
set_source_files_properties(${WEB_USERS} PROPERTIES OBJECT_DEPENDS ${WEB_BUILT}/bundled
                            COMPILE_DEFINITIONS EMBED_ROOT="${WEB_BUILT}/")
