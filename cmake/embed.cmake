# Lets src/base/embed.h find the files of src/report/web, and rebuilds their users when they change.
file(GLOB_RECURSE WEB_FILES CONFIGURE_DEPENDS src/report/web/*)
file(GLOB_RECURSE WEB_USERS CONFIGURE_DEPENDS src/report/*_assets.c)
target_compile_definitions(core PRIVATE EMBED_ROOT="${PROJECT_SOURCE_DIR}/src/")
if(WEB_USERS)
  set_source_files_properties(${WEB_USERS} PROPERTIES OBJECT_DEPENDS "${WEB_FILES}")
endif()
