tern_module(
)
