#include "sandbox.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sanitizer/common_interface_defs.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unicode/uvernum.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

#include "base/files.h"

namespace millrace::fuzz {
namespace {

// Whatever would otherwise be opened on first use.
void OpenWhatIsLazy() {
  for (const char* library :
       {"libpng16.so.16", "libjpeg.so.62", "libgif.so.7", "libicuuc.so." U_ICU_VERSION_SHORT})
    dlopen(library, RTLD_NOW);
  char name[64];
  __sanitizer_symbolize_pc(__builtin_return_address(0), "%f", name, sizeof(name));
}

int Checked(long result, const char* what) {
  if (result < 0) FailOnFile("set up", what);
  return static_cast<int>(result);
}

void RestrictFiles() {
  constexpr uint64_t kEverything = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
  const landlock_ruleset_attr handled = {.handled_access_fs = kEverything};
  const int rules = Checked(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0), "Landlock");
  const auto allow = [&](const char* path, uint64_t access) {
    const landlock_path_beneath_attr rule = {access, Checked(open(path, O_PATH | O_CLOEXEC), path)};
    Checked(syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0), path);
  };
  allow(".", kEverything & ~LANDLOCK_ACCESS_FS_EXECUTE);
  allow("/proc/self", LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR);
  allow("/dev/null", LANDLOCK_ACCESS_FS_WRITE_FILE);
  Checked(syscall(SYS_landlock_restrict_self, rules, 0), "Landlock");
}

void RefuseSockets() {
  sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program = {std::size(steps), steps};
  Checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "seccomp");
}

}  // namespace

void EnterSandbox() {
  OpenWhatIsLazy();
  Checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
  RestrictFiles();
  RefuseSockets();
}

}  // namespace millrace::fuzz
