/* Random UUIDs, written on the `toolcell:tool` world itself. wit-bindgen makes tool.h from wit/tool.wit. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tool.h"

typedef exports_toolcell_tool_tools_part_t part_t;
typedef exports_toolcell_tool_tools_list_part_t parts_t;
typedef exports_toolcell_tool_tools_failure_t failure_t;

#define JSON(...) #__VA_ARGS__

void exports_toolcell_tool_tools_describe(tool_string_t *manifest) {
  tool_string_dup(manifest, JSON({
    "name": "uuid",
    "tools": [{
      "name": "new",
      "description": "Make random (version 4) UUIDs.",
      "effect": "read",
      "input_schema": {
        "type": "object",
        "properties": {"count": {"type": "integer", "minimum": 1, "maximum": 100, "default": 1}},
        "additionalProperties": false
      }
    }]
  }));
}

static bool make_uuid(char text[static 37]) {
  unsigned char bytes[16];
  if (getentropy(bytes, sizeof bytes) != 0) {
    return false;
  }
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  for (int i = 0; i < 16; i++) {
    text += sprintf(text, i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", bytes[i]);
  }
  return true;
}

/* The host has checked the name and the arguments, and the instance ends with the call. */
bool exports_toolcell_tool_tools_call(tool_string_t *name, tool_string_t *arguments, parts_t *parts,
                                      failure_t *failure) {
  /* The schema admits a single number, so no JSON library is needed to find it. */
  const char *colon = memchr(arguments->ptr, ':', arguments->len);
  parts->len = colon ? strtod(colon + 1, NULL) : 1;
  parts->ptr = calloc(parts->len, sizeof(part_t));
  for (size_t i = 0; i < parts->len; i++) {
    char text[37];
    if (!make_uuid(text)) {
      *failure = (failure_t){.retryable = true};
      tool_string_dup(&failure->message, "the host gave no random bytes");
      return false;
    }
    parts->ptr[i].tag = EXPORTS_TOOLCELL_TOOL_TOOLS_PART_TEXT;
    tool_string_dup(&parts->ptr[i].val.text, text);
    double total = parts->len;
    toolcell_tool_host_progress(i + 1, &total, NULL);
  }
  return true;
}
