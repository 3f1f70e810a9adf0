// Checkpoints. The first rank reads and writes the file, which is the same for any number of ranks.
//
//   - "TWBBHCKP", the format version, and the length of the header
//   - the header: the case's text and a NUL, the tables' numbers of rows, the punctures, and each
//     level's steps and boxes; then a checksum
//   - the fields, plane by plane as [y][field][x]; then a checksum
//
// Numbers are in the machine's byte order. A checksum covers all that comes before it.
#pragma once

#include "bbh/evolution.h"
#include "bbh/tables.h"

namespace tilewright::bbh {

// Replaces `path` only once the new file is whole. `rows` matters on the first rank. Collective.
void write_checkpoint(const std::filesystem::path& path, const Case& setup,
                      const Spacetime& spacetime, const RowCounts& rows, const Workers& workers);

// Throws BadInput for a file that is damaged, of another version or of another case. Collective.
RowCounts read_checkpoint(const std::filesystem::path& path, const Case& setup,
                          Spacetime& spacetime, const Workers& workers);

}  // namespace tilewright::bbh
