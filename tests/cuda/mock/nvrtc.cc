#include <dlfcn.h>
#include <fmt/core.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>
#include <utility>

#include "cuda/mock/machine.h"

struct _nvrtcProgram {
  std::string source;
  std::string log;
  // A line for each kernel, a line with a dot and a size, and a shared library of that size.
  std::string image;
};

namespace {

constexpr std::array kArchitectures = {80, 90};
const char* const kArchitectureOption = "--gpu-architecture=";

void* RealFunction(const char* name) {
  static void* const kLibrary = [] {
    const std::filesystem::path path = REAL_NVRTC;
    for (const auto& file : std::filesystem::directory_iterator(path.parent_path())) {
      if (file.path().filename().string().starts_with("libnvrtc-builtins.so."))
        dlopen(file.path().c_str(), RTLD_LAZY);
    }
    return dlopen(REAL_NVRTC, RTLD_LAZY);
  }();
  if (kLibrary == nullptr) mock::Undefined(dlerror());
  return dlsym(kLibrary, name);
}

#define REAL(function) reinterpret_cast<decltype(&(function))>(RealFunction(#function))

template <typename GetSize, typename Get>
std::string TextOf(nvrtcProgram program, GetSize get_size, Get get) {
  size_t size = 0;
  if (get_size(program, &size) != NVRTC_SUCCESS || size == 0) return "";
  std::string text(size, '\0');
  get(program, text.data());
  text.pop_back();
  return text;
}

nvrtcResult CompileForReal(_nvrtcProgram& program, std::vector<const char*> options, int architecture,
                           std::string& ptx) {
  const std::string target = fmt::format("{}sm_{}", kArchitectureOption, architecture);
  std::erase_if(options, [](std::string_view option) { return option.starts_with(kArchitectureOption); });
  options.insert(options.end(), {target.c_str(), "--ptxas-options=-v"});
  nvrtcProgram real = nullptr;
  REAL(nvrtcCreateProgram)(&real, program.source.c_str(), "millrace.cu", 0, nullptr, nullptr);
  const nvrtcResult status =
      REAL(nvrtcCompileProgram)(real, static_cast<int>(options.size()), options.data());
  program.log = TextOf(real, REAL(nvrtcGetProgramLogSize), REAL(nvrtcGetProgramLog));
  ptx = TextOf(real, REAL(nvrtcGetPTXSize), REAL(nvrtcGetPTX));
  REAL(nvrtcDestroyProgram)(&real);
  if (const char* folder = std::getenv("MOCK_CUDA_REPORT")) {
    const std::string stem = fmt::format("{}/{:016x}", folder, std::hash<std::string>()(program.source));
    std::ofstream(stem + ".cu") << program.source;
    std::ofstream(fmt::format("{}.sm_{}.ptx", stem, architecture)) << ptx;
    std::ofstream(fmt::format("{}.sm_{}.log", stem, architecture)) << program.log;
  }
  return status;
}

// For each kernel: its name, how many parameters it has, its most threads, and whether they wait for each
// other.
std::string KernelsIn(const std::string& ptx) {
  std::string lines;
  for (size_t start = ptx.find(".entry "); start != std::string::npos;
       start = ptx.find(".entry ", start + 1)) {
    const size_t open = ptx.find('(', start);
    const size_t body = ptx.find("\n{", open);
    int parameters = 0;
    int threads = 1024;
    std::istringstream head(ptx.substr(open + 1, body - open));
    for (std::string word; head >> word;) {
      if (word == ".maxntid") head >> threads;
      if (word != ".param") continue;
      ++parameters;
      if (head >> word; !word.ends_with("64") || word == ".f64") mock::Undefined("a parameter is a " + word);
    }
    const std::string code = ptx.substr(body, ptx.find("\n}", body) - body);
    const bool waits = code.find("bar.sync") != std::string::npos || code.find("shfl.") != std::string::npos;
    lines +=
        fmt::format("{} {} {} {:d}\n", ptx.substr(start + 7, open - start - 7), parameters, threads, waits);
  }
  return lines;
}

// A misaligned load faults, as on a GPU.
std::string CompileForHost(const std::string& source) {
  std::string folder = std::filesystem::temp_directory_path() / "mock_cuda_XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) mock::Undefined("there is no temporary folder");
  const std::regex conversion(R"re(asm\("cvt\.[^"]*f16[^"]*" : "=."\((\w+)\) : "."\((\w+)\)\))re");
  std::ofstream(folder + "/kernels.cc") << std::regex_replace(source, conversion, "$1 = MockConvert($2)");
  const std::string command = fmt::format(
      "'{0}' -std=c++17 -Og -w -shared -fPIC -nostdlib -ffp-contract=off -fno-strict-aliasing -fsigned-char "
      "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error -include '{1}' '{2}/kernels.cc' "
      "-o '{2}/kernels.so' -lgcc",
      HOST_COMPILER, BUILTINS, folder);
  if (std::system(command.c_str()) != 0) mock::Undefined("the host cannot compile " + folder + "/kernels.cc");
  std::ostringstream library;
  library << std::ifstream(folder + "/kernels.so").rdbuf();
  std::filesystem::remove_all(folder);
  return library.str();
}

nvrtcResult Give(const std::string& bytes, size_t count, char* to) {
  std::memcpy(to, bytes.c_str(), count);
  return NVRTC_SUCCESS;
}

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult result) { return REAL(nvrtcGetErrorString)(result); }

// The minor number keeps these images apart from real ones in a disk cache, and from a dry run's.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  REAL(nvrtcVersion)(major, minor);
  *minor += 1000 * static_cast<int>(1 + mock::Setting("MOCK_CUDA_DRY", 0));
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return REAL(nvrtcGetNumSupportedArchs)(count); }
nvrtcResult nvrtcGetSupportedArchs(int* all) { return REAL(nvrtcGetSupportedArchs)(all); }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int header_count,
                               const char* const* headers, const char* const* header_names) {
  const mock::Call call(__func__);
  *program = new _nvrtcProgram{source};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete std::exchange(*program, nullptr);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  std::string ptx;
  for (const int architecture : kArchitectures) {
    const nvrtcResult status = CompileForReal(*program, {options, options + count}, architecture, ptx);
    if (status != NVRTC_SUCCESS) return status;
  }
  const std::string library = mock::Setting("MOCK_CUDA_DRY", 0) == 1 ? "" : CompileForHost(program->source);
  program->image = fmt::format("{}. {}\n", KernelsIn(ptx), library.size()) + library;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  *size = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return Give(program->log, program->log.size() + 1, log);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->image.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return Give(program->image, program->image.size(), cubin);
}
