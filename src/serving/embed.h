#pragma once

// The assembler copies a file into the program, as a C string.
#define TANDEM_EMBED_PATH(name, path)                                       \
  asm(".pushsection .rodata\n.local " #name "\n" #name ":\n.incbin \"" path \
      "\"\n.byte 0\n.popsection");                                          \
  extern "C" [[gnu::visibility("hidden")]] const char name[]  // NOLINT(bugprone-macro-parentheses)
