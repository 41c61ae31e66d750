/* Shows bytes of a file in hex and as text. It is an ordinary program, which knows nothing of toolcell. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROW = 16 };

static void print_row(long long offset, const unsigned char *bytes, size_t count) {
  printf("%08llx ", offset);
  for (size_t i = 0; i < ROW; i++) {
    if (i < count) {
      printf(" %02x", bytes[i]);
    } else {
      fputs("   ", stdout);
    }
  }
  fputs("  |", stdout);
  for (size_t i = 0; i < count; i++) {
    putchar(isprint(bytes[i]) ? bytes[i] : '.');
  }
  puts("|");
}

int main(int argc, char **argv) {
  long long offset = 0, length = 256;
  int option;
  while ((option = getopt(argc, argv, "s:n:")) == 's' || option == 'n') {
    *(option == 's' ? &offset : &length) = atoll(optarg);
  }
  if (option != -1 || optind != argc - 1) {
    fputs("usage: hexdump [-s OFFSET] [-n LENGTH] FILE\n", stderr);
    return 2;
  }
  FILE *file = fopen(argv[optind], "rb");
  if (!file || fseeko(file, offset, SEEK_SET) != 0) {
    perror(argv[optind]);
    return 1;
  }
  unsigned char bytes[ROW];
  size_t count;
  while (length > 0 && (count = fread(bytes, 1, length < ROW ? length : ROW, file)) > 0) {
    print_row(offset, bytes, count);
    offset += count;
    length -= count;
  }
  if (ferror(file)) {
    perror(argv[optind]);
    return 1;
  }
}
