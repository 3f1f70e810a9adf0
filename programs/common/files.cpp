#include "common/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "common/program.h"

namespace tilewright::program {

namespace fs = std::filesystem;

std::string read_file(const fs::path& path, std::size_t max_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string text(max_bytes + 1, '\0');
  if (file) file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) throw BadInput(path.string(), ": ", std::strerror(errno));
  text.resize(file.gcount());
  if (text.size() > max_bytes) throw BadInput(path.string(), " is over ", max_bytes, " bytes long");
  return text;
}

void check_output(const fs::path& path, bool force) {
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const std::string name = path.string();
  if (fs::is_directory(path)) throw BadInput(name, " is a folder; name a file");
  if (fs::exists(path) && !force) throw BadInput(name, " exists; pass --force to replace it");
  if (!fs::is_directory(folder)) throw BadInput(name, ": there is no folder ", folder.string());
  if (access(folder.c_str(), W_OK) != 0) {
    throw BadInput(name, ": the folder ", folder.string(), " is read-only");
  }
}

void claim_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw BadInput("another run is writing to ", folder.string());
  }
}

void write_file(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  struct Temporary {
    fs::path path;
    ~Temporary() { unlink(path.c_str()); }
  } const temporary{path.parent_path() /
                    join('.', path.filename().string(), '.', getpid(), ".partial")};
  std::ofstream file(temporary.path, std::ios::binary);
  if (file) write(file);
  file.close();
  // Otherwise a power cut could leave the name on a file whose data never reached the disk.
  const int descriptor = file ? open(temporary.path.c_str(), O_WRONLY | O_CLOEXEC) : -1;
  const bool stored = descriptor >= 0 && fsync(descriptor) == 0;
  if (descriptor >= 0) close(descriptor);
  if (!stored) throw Failure("cannot write ", path.string(), ": ", std::strerror(errno));
  fs::rename(temporary.path, path);
}

}  // namespace tilewright::program
