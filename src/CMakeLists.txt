# In the order of docs/architecture.md: a library links only those above it.
add_subdirectory(base)
add_subdirectory(formats)
add_subdirectory(text)
add_subdirectory(runtime)
add_subdirectory(models)
add_subdirectory(engine)
add_subdirectory(cli)
