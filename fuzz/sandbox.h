#pragma once

namespace millrace::fuzz {

// From here on the kernel lets the process open no socket, and no file but those under the working folder,
// its own entry in /proc, and /dev/null. That holds even if the library's own confinement is what fails.
// Throws where the kernel lacks Landlock.
void EnterSandbox();

}  // namespace millrace::fuzz
