/* Runs on your own machine: cc greet.c greet_test.c -o .build/test && .build/test */
#include <assert.h>
#include <string.h>

#include "greet.h"

int main(void) {
  char text[32] = "";
  FILE *out = tmpfile();
  assert(out && greet(out, "Ada") == 0);
  rewind(out);
  assert(fgets(text, sizeof text, out) && strcmp(text, "Hello, Ada!") == 0);
}
