set(layers python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/layers_test.py)
add_test(NAME Layers.TheCheckRefusesEveryWayUp COMMAND ${layers} Includes)
# With link-time optimisation, Clang's objects are not ELF.
if(NOT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  add_test(NAME Layers.NoModuleUsesASymbolOfALaterOne
    COMMAND ${layers} Symbols $<TARGET_OBJECTS:tern_runtime> COMMAND_EXPAND_LISTS)
  # A sanitizer defines the same functions of libc as the runtime does.
  if(TERN_COMMAND AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    add_test(NAME Layers.TheCommandLinksOnlyThePurePartsOfTheRuntime
      COMMAND ${layers} Command $<TARGET_FILE:tern> $<TARGET_FILE:tern_pure> $<TARGET_OBJECTS:tern_runtime>
      COMMAND_EXPAND_LISTS)
  endif()
endif()
