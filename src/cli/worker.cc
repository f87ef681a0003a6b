#include <csignal>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "eager/cluster.h"

namespace millrace::cli {
namespace {

using Json = nlohmann::json;

// A job is a list of addresses, or an object from indices to addresses.
void ReadCluster(const Json& cluster, ServerDef& def) {
  Require(cluster.is_object(), "the cluster must be an object from jobs to lists of addresses");
  def.jobs.clear();
  for (const auto& job : cluster.items()) {
    Require(job.value().is_structured(), "the job '{}' must be a list of addresses", job.key());
    for (const auto& task : job.value().items())
      def.jobs[job.key()][Json::parse(task.key()).get<int>()] = task.value().get<std::string>();
  }
}

void ReadTfConfig(const Json& config, ServerDef& def) {
  if (config.contains("cluster")) ReadCluster(config["cluster"], def);
  const Json task = config.value("task", Json::object());
  def.job = task.value("type", def.job);
  // TensorFlow takes the index as text too.
  const Json index = task.value("index", Json(0));
  def.task = (index.is_string() ? Json::parse(index.get<std::string>()) : index).get<int>();
}

void ReadJson(std::string_view what, std::string_view text, void (*read)(const Json&, ServerDef&),
              ServerDef& def) {
  try {
    read(Json::parse(text), def);
  } catch (const Json::exception& error) {
    Fail(Code::kInvalidArgument, "cannot read {}: {}", what, error.what());
  }
}

void AddJob(std::string_view text, ServerDef& def) {
  if (text.starts_with('{')) return ReadJson("--cluster", text, ReadCluster, def);
  Require(text.find('=') != text.npos, "--cluster takes JOB=HOST:PORT,HOST:PORT..., not '{}'", text);
  std::map<int, std::string>& tasks = def.jobs[std::string(TakeUntil(text, '='))];
  while (!text.empty()) tasks.emplace(tasks.size(), TakeUntil(text, ','));
}

ServerDef DefOf(const WorkerArguments& arguments) {
  ServerDef def = {.job = "worker", .protocol = "grpc"};
  const char* config = std::getenv("TF_CONFIG");
  if (config != nullptr && *config != '\0') ReadJson("TF_CONFIG", config, ReadTfConfig, def);
  if (!arguments.cluster.empty()) def.jobs.clear();
  for (const std::string& job : arguments.cluster) AddJob(job, def);
  Require(!def.jobs.empty(), "there is no cluster: give --cluster JOB=HOST:PORT,... or set TF_CONFIG");
  if (!arguments.job.empty()) def.job = arguments.job;
  def.task = arguments.task.value_or(def.task);
  def.config = Serialize(SessionConfig{.intra_op_threads = arguments.threads});
  return def;
}

}  // namespace

void Worker(const WorkerArguments& arguments) {
  const ServerDef def = DefOf(arguments);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const std::unique_ptr<eager::Server> server = eager::TheRemoteModule().new_server(def);
  server->Start();
  fmt::print("Serving /job:{}/task:{} at {}\n", def.job, def.task, server->target());
  std::fflush(stdout);

  int received = 0;
  sigwait(&signals, &received);
  // Stopping waits for the ops that are running, and a second signal does not.
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  server->Stop();
}

}  // namespace millrace::cli
