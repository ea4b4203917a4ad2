// A JSON file as people really pass it on: with a BOM or CRLF line ends, in UTF-16, or quoted in
// the text of a ticket.
#pragma once

#include <jansson.h>

#include "base/error.h"

enum { JSON_FILE_LIMIT_MIB = 256, JSON_TREE_LIMIT_MIB = 2048 };

// Reads fd to its end. An error's message follows the file's name: "is empty".
// Not thread-safe: it swaps jansson's allocator while it parses.
struct error *json_file_read(int fd, json_t **ret);
