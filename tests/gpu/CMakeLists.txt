set(folder ${PROJECT_BINARY_DIR}/tests/bin)
set(heat ${PROJECT_SOURCE_DIR}/examples/heat)
set(headers spin.h ${heat}/cuda_or_hip.h)

# heat-cuda has the static runtime, so between them both forms are tested.
gpu_program(cuda ${folder}/cases-cuda SOURCES cases.cu DEPENDS ${headers} OPTIONS -I${heat} -cudart=shared -ldl)
gpu_program(cuda ${folder}/module-cuda SOURCES module.cu DEPENDS ${headers} OPTIONS -I${heat} -fatbin)
gpu_program(hip ${folder}/cases-hip SOURCES cases.cu DEPENDS ${headers} OPTIONS -I${heat} -ldl)
gpu_program(hip ${folder}/module-hip SOURCES module.cu DEPENDS ${headers} OPTIONS -I${heat} --genco)
