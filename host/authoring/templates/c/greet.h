#pragma once

#include <stdio.h>

/* Writes a greeting to `out`, and returns the exit status. */
int greet(FILE *out, const char *name);
