# The GPU plug-ins, which lie beside libvigil.so. Each is built only where its headers are found,
# and links only libc: the runtime that loads it supplies the rest.
function(add_gpu_plugin name headers)
  file(GLOB sources CONFIGURE_DEPENDS src/agent/gpu/${name}_*.c)
  add_library(vigil-${name} MODULE ${sources} src/agent/gpu/plugin.c)
  set_target_properties(vigil-${name} PROPERTIES C_VISIBILITY_PRESET hidden)
  target_include_directories(vigil-${name} SYSTEM PRIVATE ${headers})
  target_compile_options(vigil-${name} PRIVATE -O2)
  link_to_any_glibc(vigil-${name})
endfunction()

find_path(OPENCL_HEADERS CL/cl_layer.h)
if(OPENCL_HEADERS)
  add_gpu_plugin(opencl ${OPENCL_HEADERS})
endif()

# What `make verify-cuda` needs besides Vigil, so that the built tree can go to a machine with a GPU
# and no toolkit. nvcc refuses some host compilers, which must not fail the build.
function(add_cuda_check toolkit)
  set(folder ${CMAKE_BINARY_DIR}/verify-cuda)
  set(source ${PROJECT_SOURCE_DIR}/tests/workloads/gpu/real.cu)
  file(GLOB libraries ${toolkit}/lib64/libcupti.so.?? ${toolkit}/lib64/libnvperf_*.so
                      ${toolkit}/extras/CUPTI/lib64/libcupti.so.??
                      ${toolkit}/extras/CUPTI/lib64/libnvperf_*.so)
  add_custom_command(OUTPUT ${folder}/tried
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND ${CMAKE_COMMAND} -E copy ${source} ${libraries} ${folder}
    COMMAND ${NVCC} -O2 -g -arch=all-major ${source} -o ${folder}/real > ${folder}/tried 2>&1 || true
    DEPENDS ${source} VERBATIM)
  add_custom_target(cuda-check ALL DEPENDS ${folder}/tried)
endfunction()

# The toolkit is the one around nvcc, unless CUDA_HEADERS and CUPTI_HEADERS are given.
find_program(NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATH_SUFFIXES bin PATHS /usr/local/cuda)
if(NVCC)
  get_filename_component(toolkit ${NVCC} REALPATH)
  get_filename_component(toolkit ${toolkit}/../.. ABSOLUTE)
  find_path(CUDA_HEADERS cuda.h HINTS ${toolkit}/include)
  find_path(CUPTI_HEADERS cupti_activity.h HINTS ${toolkit}/include ${toolkit}/extras/CUPTI/include)
endif()
if(CUDA_HEADERS AND CUPTI_HEADERS)
  file(STRINGS ${CUDA_HEADERS}/cuda.h is_new REGEX "define CUDA_VERSION (1[2-9]|[2-9][0-9])[0-9][0-9][0-9]")
endif()
if(is_new)
  add_gpu_plugin(cuda "${CUDA_HEADERS};${CUPTI_HEADERS}")
  target_compile_definitions(vigil-cuda PRIVATE BUILT_WITH_TOOLKIT="${toolkit}")
  if(NVCC AND NOT CMAKE_CROSSCOMPILING AND NOT VIGIL_SANITIZE)
    add_cuda_check(${toolkit})
  endif()
endif()
