/* A toolcell tool: the arguments arrive as tool.toml lays them out, and what it prints is the result. */
#include <string.h>

#include "greet.h"

int main(int argc, char **argv) {
  if (argc == 4 && strcmp(argv[1], "greet") == 0) {
    return greet(stdout, argv[3]);
  }
  fputs("usage: greet -- NAME\n", stderr);
  return 2;
}
