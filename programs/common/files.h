// Reading input, and writing results so that an interruption or a mistake loses nothing.
// Each function is for one rank, and throws: call it inside on_root() or together().
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>

namespace tilewright::program {

// A longer file is refused without being read to its end.
std::string read_file(const std::filesystem::path& path, std::size_t max_bytes);

// Refuses a file that cannot or may not be written, before the work that would fill it.
void check_output(const std::filesystem::path& path, bool force);

// Refuses a folder that another process has claimed. The claim lasts until this one ends, and is
// empty on a file system without locks.
void claim_folder(const std::filesystem::path& folder);

// `write` fills a temporary file, which then takes the name `path`.
void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);

}  // namespace tilewright::program
