# Inside another project, Tern inherits that project's settings. These undo the ones that do not suit it, for Tern's
# own directories only.

# The host's choice of warnings is for the host's code.
add_compile_options(-w)
set_property(DIRECTORY PROPERTY SYSTEM ON)

# Nobody who debugs a service wants its collector and its malloc several times slower.
add_compile_options($<$<CONFIG:,Debug>:-O2>)

# A host may do without these, but the runtime throws, and catches by type.
add_compile_options(-fexceptions -frtti)

# Plugins, and every user of a shared runtime, need its symbols.
set(CMAKE_CXX_VISIBILITY_PRESET default)
# Source files reuse each other's private names.
set(CMAKE_UNITY_BUILD OFF)

# The host builds only what it links.
if(NOT TERN_INSTALL)
  set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL ON)
endif()
