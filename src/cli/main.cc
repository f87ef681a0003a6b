#include <CLI/CLI.hpp>
#include <cstdio>
#include <span>

#include "base/error.h"
#include "base/files.h"
#include "cli/commands.h"
#include "cli/printing.h"

namespace millrace::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;

void AddModelOptions(CLI::App& command, ModelArguments& model) {
  command.add_option("MODEL", model.path, "A SavedModel folder, its saved_model.pb, or a frozen graph")
      ->required();
  command
      .add_option_function<std::string>(
          "--tags", [&model](const std::string& tags) { model.tags = tags; },
          "The meta graph, as in serve,gpu (default: the only one, or serve)")
      ->type_name("TAGS");
}

void AddThreadsOption(CLI::App& command, int& threads) {
  command.add_option("-t,--threads", threads, "Default: one for each core")->check(CLI::Range(1, 4096));
}

void AddInputOptions(CLI::App& command, CallArguments& call) {
  command
      .add_option("-i,--input", call.inputs,
                  "An .npy, PNG, JPEG, WAV or JSON file, or JSON itself. A lone input needs no NAME=")
      ->type_name("NAME=VALUE");
  command
      .add_option_function<std::vector<double>>(
          "--pixel-range",
          [&call](const std::vector<double>& ends) {
            call.images.range = {ends[0], ends[1]};
          },
          "What an image's black and white become, as in 0,1 or -1,1 (default: 0,255)")
      ->type_name("LOW,HIGH")
      ->delimiter(',')
      ->expected(2)
      ->allow_extra_args(false);
  command.add_flag("--resize", call.images.resize, "Stretch images to the size that the model takes");
  command.add_option("-s,--signature", call.signature, "Default: serving_default, or the only one")
      ->type_name("S");
  command.add_option("-f,--fetch", call.fetches, "Compute only this output, or this tensor of the graph")
      ->type_name("NAME");
  AddThreadsOption(command, call.model.threads);
  command
      .add_option("-d,--device", call.model.device,
                  "As in cpu, gpu:1 or sycl (default: a GPU, if there is one)")
      ->type_name("D");
}

void AddHloOptions(CLI::App& command, HloArguments& hlo) {
  command.add_option("FILE", hlo.path, "A module in HLO text, as JAX prints it")->required();
  command.add_option("-i,--input", hlo.inputs, "One for each parameter, in order")->type_name("FILE.npy");
  command.add_option("-r,--replicas", hlo.replicas, "Default: 1")->check(CLI::Range(1, 1024));
  command.add_option("-d,--device", hlo.device, "That of the first replica (default: CPU)")->type_name("D");
  command.add_option("-o,--output", hlo.output_folder, "Write DIR/0.npy, DIR/1.npy and so on")
      ->type_name("DIR");
  command
      .add_option_function<double>(
          "--bench", [&hlo](double seconds) { hlo.bench_seconds = seconds; },
          "Keep running for this long, and print the times as JSON")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, 86400.0));
  AddThreadsOption(command, hlo.threads);
}

void AddCallOptions(CLI::App& command, CallArguments& call) {
  AddModelOptions(command, call.model);
  AddInputOptions(command, call);
}

void AddSecondsOption(CLI::App& command, double& seconds) {
  command.add_option("--seconds", seconds, "How long to keep running (default: 1)")
      ->check(CLI::Range(0.0, 86400.0));
}

void AddReportOption(CLI::App& command, std::string& path) {
  command.add_option("--report", path, "Write a page with value ranges by layer and a time chart")
      ->type_name("FILE.html");
}

void AddDebugOptions(CLI::App& command, DebugArguments& debug) {
  AddCallOptions(command, debug.call);
  command
      .add_option_function<std::string>(
          "--watch", [&debug](const std::string& pattern) { debug.watch = pattern; },
          "Print a summary of each tensor whose node's name has a match")
      ->type_name("REGEX");
  command.add_option("--dump", debug.dump_folder, "Save the watched tensors (default: all) as .npy")
      ->type_name("DIR");
  command.add_option("--dump-limit", debug.dump_megabytes, "The most megabytes to save (default: 256)")
      ->type_name("MB")
      ->check(CLI::Range(0.0, 1e9));
  AddReportOption(command, debug.report);
}

void AddProfileOptions(CLI::App& command, ProfileArguments& profile) {
  AddCallOptions(command, profile.call);
  AddSecondsOption(command, profile.seconds);
  command.add_option("--top", profile.top, "How many kernels to list; 0 for all (default: 20)")
      ->type_name("N");
  command.add_option("--trace", profile.trace, "Write the last run's calls for Perfetto")
      ->type_name("FILE.json");
  AddReportOption(command, profile.report);
}

// In reverse, as CLI11 takes them. It would split "[1, 2]" into two values, but not with a space after it.
std::vector<std::string> ArgumentsOf(int argc, char** argv) {
  std::vector<std::string> arguments;
  bool is_input = false;
  for (std::string argument : std::span(argv, argc).subspan(1)) {
    if (argument.starts_with('-')) is_input = argument.starts_with("-i") || argument.starts_with("--input");
    const size_t list = argument.find('[');
    const std::string before = argument.substr(0, list);
    if (is_input && argument.ends_with(']') && (before.empty() || before == "-i" || before == "--input="))
      argument += ' ';
    arguments.push_back(std::move(argument));
  }
  return {arguments.rbegin(), arguments.rend()};
}

void AddWorkerOptions(CLI::App& command, WorkerArguments& worker) {
  command.add_option("-c,--cluster", worker.cluster, "A job and its tasks, or TF_CONFIG's cluster as JSON")
      ->type_name("JOB=HOST:PORT,...");
  command.add_option("-j,--job", worker.job, "This worker's job (default: worker)")->type_name("J");
  command
      .add_option_function<int>(
          "--task", [&worker](int task) { worker.task = task; }, "Its index in that job (default: 0)")
      ->type_name("N");
  AddThreadsOption(command, worker.threads);
}

int Main(int argc, char** argv) {
  CLI::App app("Inspects, runs, times and debugs TensorFlow models.", "millrace");
  app.set_version_flag("--version", "millrace " MILLRACE_VERSION);
  app.require_subcommand(0, 1);

  ShowArguments show;
  CLI::App* command =
      app.add_subcommand("show", "List the signatures, the weights' size and unsupported ops");
  AddModelOptions(*command, show.model);
  CLI::Option* json = command->add_flag("--json", show.json, "Print JSON");
  command->add_flag("--ir", show.ir, "Run once, and print the IR before and after the passes")
      ->excludes(json);
  CallArguments traced;
  AddInputOptions(*command->add_option_group("With --ir"), traced);
  command->callback([&] {
    traced.model.path = show.model.path;
    traced.model.tags = show.model.tags;
    show.ir ? ShowIr(traced) : Show(show);
  });

  RunArguments run;
  command = app.add_subcommand("run", "Run the model once");
  AddCallOptions(*command, run.call);
  command->add_option("-o,--output", run.output_folder, "Write DIR/<output name>.npy")->type_name("DIR");
  command->callback([&] { Run(run); });

  BenchArguments bench;
  command = app.add_subcommand("bench", "Measure cold start, latency and memory; missing inputs are made up");
  AddCallOptions(*command, bench.call);
  AddSecondsOption(*command, bench.seconds);
  command->add_flag("--json", bench.json, "Print JSON");
  command->callback([&] { Bench(bench); });

  DebugArguments debug;
  bool has_finding = false;
  command = app.add_subcommand("debug", "Name the first node that makes a NaN or an infinity");
  AddDebugOptions(*command, debug);
  command->callback([&] { has_finding = Debug(debug); });

  ProfileArguments profile;
  command = app.add_subcommand("profile", "Time each fused kernel; missing inputs are made up");
  AddProfileOptions(*command, profile);
  command->callback([&] { Profile(profile); });

  HloArguments hlo;
  command = app.add_subcommand("hlo", "Run a module of HLO text on .npy files");
  AddHloOptions(*command, hlo);
  command->callback([&] { Hlo(hlo); });

  app.add_subcommand("devices", "List the devices, and why a module found none")->callback(Devices);
  WorkerArguments worker;
  command = app.add_subcommand("worker", "Serve a cluster's clients; what is not given comes from TF_CONFIG");
  AddWorkerOptions(*command, worker);
  command->callback([&] { Worker(worker); });

  app.add_subcommand("ops", "List the ops that Millrace runs")->callback(Ops);

  try {
    app.parse(ArgumentsOf(argc, argv));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kMisused;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kMisused;
  }
  if (std::fflush(stdout) != 0) FailOnFile("write", "the standard output");
  return has_finding ? kFailed : 0;
}

}  // namespace
}  // namespace millrace::cli

int main(int argc, char** argv) {
  using namespace millrace;
  try {
    return cli::Main(argc, argv);
  } catch (...) {
    const Error error = CurrentError();
    std::fprintf(stderr, "millrace: %s: %s\n", std::string(CodeName(error.code())).c_str(),
                 cli::Printable(error.message()).c_str());
    return cli::kFailed;
  }
}
