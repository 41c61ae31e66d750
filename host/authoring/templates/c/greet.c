#include "greet.h"

int greet(FILE *out, const char *name) {
  if (name[0] == '\0') {
    fputs("the name is blank; say whom to greet\n", stderr);
    return 1;
  }
  fprintf(out, "Hello, %s!", name);
  return 0;
}
