#include "remote/client/view.h"

#include <algorithm>

namespace millrace::remote {
namespace {

// Handles point at these, and may outlive any cluster. Another task's has no Device.
const NamedDevice* Intern(const DeviceSpec& spec, Device* device) {
  static auto* const named = new std::map<std::pair<std::string, Device*>, NamedDevice>;
  static std::mutex mutex;
  const std::string name = ToString(spec);
  const std::lock_guard lock(mutex);
  return &named->try_emplace({name, device}, NamedDevice{spec, name, device}).first->second;
}

bool FitsTask(const DeviceSpec& wish, const DeviceSpec& device) {
  return (wish.job.empty() || wish.job == device.job) && wish.replica <= 0 &&
         (wish.task < 0 || wish.task == device.task);
}

bool Fits(const DeviceSpec& wish, const DeviceSpec& device) {
  return FitsTask(wish, device) && (wish.type.empty() || wish.type == device.type) &&
         (wish.index < 0 || wish.index == device.index);
}

}  // namespace

View::View(const runtime::LocalDevices& local, const std::string& job, int task,
           std::span<const eager::DeviceAttributes> devices, Tasks tasks)
    : local_(local), own_task_(TaskName(job, task)), tasks_(std::move(tasks)) {
  for (const bool wants_own : {true, false}) {
    for (const eager::DeviceAttributes& attributes : devices) {
      const DeviceSpec spec = ParseDeviceName(attributes.name);
      const std::string owner = TaskName(spec.job, spec.task);
      if (wants_own && owner == own_task_) {
        if (const NamedDevice* own = local.Find(spec)) Add(attributes, spec, own->device, nullptr);
      } else if (!wants_own && tasks_.contains(owner)) {
        Add(attributes, spec, nullptr, tasks_.at(owner));
      }
    }
  }
  Invariant(!places_.empty() && !cpu().task, "a task has a CPU");
  preferred_ = OwnPlaceOf(&local.preferred());
}

void View::Add(const eager::DeviceAttributes& attributes, const DeviceSpec& spec, Device* device,
               std::shared_ptr<Task> task) {
  if (!positions_.emplace(attributes.name, places_.size()).second) return;
  devices_.push_back(attributes);
  places_.push_back({Intern(spec, device), std::move(task), attributes.incarnation});
}

const Place* View::OwnPlaceOf(const NamedDevice* device) const {
  const auto found = std::find_if(places_.begin(), places_.end(), [&](const Place& place) {
    return device != nullptr && place.device->device == device->device &&
           place.device->spec.index == device->spec.index;
  });
  return found != places_.end() ? &*found : nullptr;
}

const Place* View::Find(std::string_view name) const {
  const auto found = positions_.find(name);
  return found != positions_.end() ? &places_[found->second] : Find(ParseDeviceName(name));
}

const Place* View::Find(DeviceSpec spec) const {
  const bool may_be_own = FitsTask(spec, cpu().device->spec);
  if (may_be_own) {
    if (const Place* own = OwnPlaceOf(local_.Find(spec))) return own;
  }
  // A name without a task never leaves this one.
  if (spec.job.empty() && spec.task < 0) return nullptr;
  for (const Place& place : places_) {
    if (Fits(spec, place.device->spec)) return &place;
  }
  // That is this process's name from before it joined.
  const bool has_localhost = may_be_own || tasks_.contains(TaskName("localhost", 0));
  return spec.IsLocal() && !has_localhost ? OwnPlaceOf(local_.Find(spec)) : nullptr;
}

const Place& View::Within(const Place& outer, DeviceSpec spec) const {
  const DeviceSpec& around = outer.device->spec;
  if (FitsTask(spec, around) && spec.type.empty()) return outer;
  if (spec.job.empty()) spec.job = around.job;
  if (spec.task < 0 && spec.job == around.job) spec.task = around.task;
  const Place* found = Find(spec);
  // As in any function, a device that is absent is no error.
  if (found == nullptr) found = Find(DeviceSpec{spec.job, spec.replica, spec.task});
  return found != nullptr ? *found : outer;
}

}  // namespace millrace::remote
