// tilewright-nfs SERVER EXPORT FOLDER: mounts an NFSv3 export through FUSE, on kernels that have no
// NFS client. It is made for the mini cluster's server, which does not squash root.
//
// One thread maps FUSE's path operations onto libnfs's synchronous calls; both return -errno.
// Nothing is cached, so that what one node writes the others see at once. Locks stay on the node.

#define FUSE_USE_VERSION 31

#include <fcntl.h>
#include <fuse.h>
#include <nfsc/libnfs.h>
#include <sys/time.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

// A call fails after this long without an answer, so that a dead link hangs no process for good.
constexpr int kTimeoutMs = 15'000;

// The kernel has checked permissions already, knowing all of the caller's groups, which libnfs
// cannot send. So requests go as root, except those that make a file and so decide its owner.
enum class As { kRoot, kCaller };

template <As kWho = As::kRoot>
int call(auto function, auto... arguments) {
  const fuse_context& context = *fuse_get_context();
  auto* nfs = static_cast<nfs_context*>(context.private_data);
  nfs_set_uid(nfs, kWho == As::kCaller ? context.uid : 0);
  nfs_set_gid(nfs, kWho == As::kCaller ? context.gid : 0);
  const int status = function(nfs, arguments...);
  return status == -EINTR ? -ETIMEDOUT : status;  // programs would retry libnfs's EINTR for ever
}

// The operations whose arguments libnfs takes as they are.
template <auto kFunction, As kWho = As::kRoot>
constexpr auto kForward = [](auto... arguments) { return call<kWho>(kFunction, arguments...); };

nfsfh* handle(const fuse_file_info* file) {
  return reinterpret_cast<nfsfh*>(file->fh);  // NOLINT(performance-no-int-to-ptr): FUSE's slot
}

int get_attributes(const char* path, struct stat* out, fuse_file_info* file) {
  nfs_stat_64 in{};
  const int status =
      file != nullptr ? call(nfs_fstat64, handle(file), &in) : call(nfs_lstat64, path, &in);
  const auto time = [](time_t seconds, long nanoseconds) { return timespec{seconds, nanoseconds}; };
  out->st_ino = in.nfs_ino;
  out->st_mode = in.nfs_mode;
  out->st_nlink = in.nfs_nlink;
  out->st_uid = in.nfs_uid;
  out->st_gid = in.nfs_gid;
  out->st_rdev = in.nfs_rdev;
  out->st_size = in.nfs_size;
  out->st_blocks = in.nfs_blocks;
  out->st_atim = time(in.nfs_atime, in.nfs_atime_nsec);
  out->st_mtim = time(in.nfs_mtime, in.nfs_mtime_nsec);
  out->st_ctim = time(in.nfs_ctime, in.nfs_ctime_nsec);
  return status;
}

int set_times(const char* path, const timespec* wanted, fuse_file_info* file) {
  struct stat old{};
  if (const int status = get_attributes(path, &old, file); status < 0) return status;
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  const auto resolve = [&](timespec time, timespec kept) {
    if (time.tv_nsec == UTIME_OMIT) time = kept;
    if (time.tv_nsec == UTIME_NOW) time = now;
    return timeval{time.tv_sec, time.tv_nsec / 1000};
  };
  timeval times[] = {resolve(wanted[0], old.st_atim), resolve(wanted[1], old.st_mtim)};
  return call(nfs_lutimes, path, &times[0]);
}

int read_link(const char* path, char* out, size_t size) {
  char* target = nullptr;
  if (const int status = call(nfs_readlink2, path, &target); status < 0) return status;
  std::snprintf(out, size, "%s", target);
  std::free(target);
  return 0;
}

int read_folder(const char* path, void* out, fuse_fill_dir_t add, off_t, fuse_file_info*,
                fuse_readdir_flags) {
  return call([&](nfs_context* nfs) {
    nfsdir* folder = nullptr;
    if (const int status = nfs_opendir(nfs, path, &folder); status < 0) return status;
    while (const nfsdirent* entry = nfs_readdir(nfs, folder)) {
      struct stat facts{};
      facts.st_ino = entry->inode;
      facts.st_mode = entry->mode;
      add(out, entry->name, &facts, 0, static_cast<fuse_fill_dir_flags>(0));
    }
    nfs_closedir(nfs, folder);
    return 0;
  });
}

int open_file(const char* path, fuse_file_info* file) {
  nfsfh* opened = nullptr;
  const int status = call(nfs_open, path, file->flags & O_ACCMODE, &opened);
  file->fh = reinterpret_cast<uintptr_t>(opened);
  return status;
}

int create_file(const char* path, mode_t mode, fuse_file_info* file) {
  nfsfh* opened = nullptr;
  const int flags = file->flags & (O_ACCMODE | O_EXCL | O_TRUNC);
  const int status = call<As::kCaller>(nfs_create, path, flags, mode & ALLPERMS, &opened);
  file->fh = reinterpret_cast<uintptr_t>(opened);
  return status;
}

int write_file(const char* path, const char* bytes, size_t size, off_t offset,
               fuse_file_info* file) {
  if ((file->flags & O_APPEND) != 0) {  // another node may have made the file longer
    struct stat now{};
    if (const int status = get_attributes(path, &now, file); status < 0) return status;
    offset = now.st_size;
  }
  return call(nfs_pwrite, handle(file), offset, size, bytes);
}

void* start(fuse_conn_info* connection, fuse_config* config) {
  // Left to the kernel: truncating on open, and clearing set-ID bits on a write.
  connection->want &= ~(FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_HANDLE_KILLPRIV);
  config->use_ino = 1;
  config->attr_timeout = config->entry_timeout = config->negative_timeout = 0;
  return fuse_get_context()->private_data;
}

fuse_operations operations() {
  using File = fuse_file_info*;
  fuse_operations on{};
  on.init = start;
  on.getattr = get_attributes;
  on.utimens = set_times;
  on.readlink = read_link;
  on.readdir = read_folder;
  on.open = open_file;
  on.create = create_file;
  on.write = write_file;
  on.mkdir = kForward<nfs_mkdir2, As::kCaller>;
  on.mknod = kForward<nfs_mknod, As::kCaller>;
  on.symlink = kForward<nfs_symlink, As::kCaller>;
  on.link = kForward<nfs_link>;
  on.unlink = kForward<nfs_unlink>;
  on.rmdir = kForward<nfs_rmdir>;
  on.statfs = kForward<nfs_statvfs>;
  on.rename = [](const char* from, const char* to, unsigned flags) {
    return flags != 0 ? -EINVAL : call(nfs_rename, from, to);  // NFS has no such flags
  };
  on.chmod = [](const char* path, mode_t mode, File) {
    return call(nfs_chmod, path, mode & ALLPERMS);
  };
  on.chown = [](const char* path, uid_t user, gid_t group, File) {
    return call(nfs_lchown, path, user, group);
  };
  on.truncate = [](const char* path, off_t size, File file) {
    return file != nullptr ? call(nfs_ftruncate, handle(file), size)
                           : call(nfs_truncate, path, size);
  };
  on.read = [](const char*, char* out, size_t size, off_t offset, File file) {
    return call(nfs_pread, handle(file), offset, size, out);
  };
  on.fsync = [](const char*, int, File file) { return call(nfs_fsync, handle(file)); };
  on.release = [](const char*, File file) { return call(nfs_close, handle(file)); };
  return on;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: tilewright-nfs SERVER EXPORT FOLDER\n", stderr);
    return 2;
  }
  const char *server = argv[1], *exported = argv[2];
  nfs_context* nfs = nfs_init_context();
  if (nfs == nullptr) return 1;
  nfs_set_timeout(nfs, kTimeoutMs);
  nfs_set_dircache(nfs, 0);
  nfs_umask(nfs, 0);  // the kernel has applied the caller's
  if (nfs_mount(nfs, server, exported) != 0) {
    std::fprintf(stderr, "tilewright-nfs: cannot mount %s:%s: %s\n", server, exported,
                 nfs_get_error(nfs));
    return 1;
  }

  std::string single_thread = "-s";
  std::string options = "-oallow_other,default_permissions,subtype=nfs,fsname=";
  options.append(server).append(":").append(exported);
  char* arguments[] = {argv[0], single_thread.data(), options.data(), argv[3]};
  const fuse_operations table = operations();
  const int status = fuse_main(std::size(arguments), arguments, &table, nfs);
  nfs_destroy_context(nfs);
  return status;
}
