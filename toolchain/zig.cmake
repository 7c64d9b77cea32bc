# Compiles with the Clang inside PyPI's ziglang, which brings its own headers, C++ library and linker.
# On Windows it is always the compiler: users need install none, and MSVC lacks the kernels' vector extensions.
set(POINTOPS_ZIG_TARGET x86_64-windows-gnu CACHE STRING "The system that Zig compiles for")
execute_process(
  COMMAND ${Python_EXECUTABLE} -X utf8 -c "import ziglang; print(ziglang.__path__[0], end='')"
  OUTPUT_VARIABLE zig_folder ENCODING UTF-8 COMMAND_ERROR_IS_FATAL ANY)
find_program(zig zig PATHS "${zig_folder}" NO_DEFAULT_PATH NO_CACHE REQUIRED)
# Without a target, Zig would compile for this machine's processor alone.
set(CMAKE_CXX_COMPILER "${zig}" c++ -target ${POINTOPS_ZIG_TARGET})
set(CMAKE_RC_COMPILER "${zig}")  # CMake insists on one, and there are no resources to compile
