#pragma once

#include <optional>
#include <string>
#include <vector>

// Each subcommand is a function in a file of its own. main.cc alone includes CLI11, which is slow to compile.

namespace millrace::cli {

struct ModelArguments {
  std::string path;
  std::optional<std::string> tags;
  int threads = 0;
  std::string device;
};

// How an image file becomes a tensor.
struct ImageArguments {
  // What black and white become; by default, what the file stores.
  std::optional<std::pair<double, double>> range;
  bool resize = false;
};

// How a model is to be called.
struct CallArguments {
  ModelArguments model;
  std::string signature;
  // Each is NAME=FILE or NAME=JSON.
  std::vector<std::string> inputs;
  ImageArguments images;
  std::vector<std::string> fetches;
};

struct ShowArguments {
  ModelArguments model;
  bool json = false;
  bool ir = false;
};
void Show(const ShowArguments& arguments);
// Prints each segment of one run, before and after the passes.
void ShowIr(const CallArguments& arguments);

struct RunArguments {
  CallArguments call;
  std::string output_folder;
};
void Run(const RunArguments& arguments);

struct BenchArguments {
  CallArguments call;
  double seconds = 1;
  bool json = false;
};
void Bench(const BenchArguments& arguments);

struct DebugArguments {
  CallArguments call;
  std::optional<std::string> watch;
  std::string dump_folder;
  double dump_megabytes = 256;
  std::string report;
};
// Returns whether there is a finding.
bool Debug(const DebugArguments& arguments);

struct ProfileArguments {
  CallArguments call;
  double seconds = 1;
  size_t top = 20;
  std::string trace;
  std::string report;
};
void Profile(const ProfileArguments& arguments);

struct HloArguments {
  std::string path;
  // A file or a JSON literal for each array among the parameters.
  std::vector<std::string> inputs;
  int replicas = 1;
  std::string device = "CPU";
  int threads = 0;
  std::string output_folder;
  std::optional<double> bench_seconds;
};
void Hlo(const HloArguments& arguments);

void Devices();

// What is left empty comes from TF_CONFIG.
struct WorkerArguments {
  // Each is JOB=HOST:PORT,HOST:PORT...
  std::vector<std::string> cluster;
  std::string job;
  std::optional<int> task;
  int threads = 0;
};
// Serves until SIGINT or SIGTERM.
void Worker(const WorkerArguments& arguments);

// Prints docs/ops.md.
void Ops();

}  // namespace millrace::cli
