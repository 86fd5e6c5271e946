opfit_layer(kernels PRIVATE Threads::Threads)

# The sources in the vector/ folders are compiled once for each instruction set, and never with the portable ones.
get_target_property(portable_sources opfit_kernels SOURCES)
list(FILTER portable_sources EXCLUDE REGEX "/kernels/[^/]*/vector/[^/]*$")
set_target_properties(opfit_kernels PROPERTIES SOURCES "${portable_sources}")

set(optimization -O3)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set(optimization -O1)
endif()
target_compile_options(opfit_kernels PRIVATE ${optimization})

# opfit_vector_kernels(NAME BYTES flags...)
#
# Makes the object library opfit_kernels_NAME: the vector kernels in the namespace NAME, on vectors of BYTES bytes.
function(opfit_vector_kernels name bytes)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*/vector/*.cpp)
  add_library(opfit_kernels_${name} OBJECT ${sources})
  set_target_properties(opfit_kernels_${name} PROPERTIES UNITY_BUILD ON)
  target_include_directories(opfit_kernels_${name} PRIVATE $<TARGET_PROPERTY:opfit_kernels,INCLUDE_DIRECTORIES>)
  target_compile_definitions(opfit_kernels_${name} PRIVATE OPFIT_ISA=${name} OPFIT_VECTOR_BYTES=${bytes})
  target_compile_options(opfit_kernels_${name} PRIVATE -fwrapv ${ARGN})
endfunction()

function(add_instruction_set name bytes)
  opfit_vector_kernels(${name} ${bytes} ${optimization} ${ARGN})
  target_sources(opfit_kernels PRIVATE $<TARGET_OBJECTS:opfit_kernels_${name}>)
  set_property(TARGET opfit_kernels APPEND PROPERTY INSTRUCTION_SETS ${name})
  set_property(TARGET opfit_kernels APPEND PROPERTY VECTOR_OBJECTS $<TARGET_OBJECTS:opfit_kernels_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_instruction_set(sse4 16 -msse4.1)
  add_instruction_set(avx2 32 -mavx2 -mfma)
  add_instruction_set(avxvnni 32 -mavx2 -mfma -mavxvnni -DOPFIT_BYTE_DOT)
  add_instruction_set(avx512 64 ${avx512})
  add_instruction_set(avx512vnni 64 ${avx512} -mavx512vnni -DOPFIT_BYTE_DOT -mamx-tile -mamx-int8 -DOPFIT_AMX)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_instruction_set(neon 16)
  add_instruction_set(neondot 16 -march=armv8.2-a+dotprod -DOPFIT_BYTE_DOT)
  add_instruction_set(neoni8mm 16 -march=armv8.2-a+dotprod+i8mm -DOPFIT_BYTE_DOT)
endif()
