#include "capi/devices.h"

#include <chrono>

#include "base/hash.h"
#include "capi/status.h"

namespace millrace::capi {
namespace {

// The nominal limit that TensorFlow reports for a CPU. Neither library enforces it.
constexpr int64_t kCpuMemoryBytes = int64_t{256} << 20;

const TF_DeviceList::Device& DeviceAt(const TF_DeviceList* list, int index) {
  const auto& devices = Deref(list, "device list").devices;
  Require(index >= 0 && index < std::ssize(devices), "index out of bounds: the list has {} devices",
          devices.size());
  return devices[index];
}

}  // namespace

TF_DeviceList DeviceListOf(const runtime::LocalDevices& devices) {
  static const uint64_t first_use = std::chrono::system_clock::now().time_since_epoch().count();
  TF_DeviceList list;
  for (const runtime::NamedDevice* named : devices.List()) {
    const int64_t bytes =
        named->spec.type == "CPU" ? kCpuMemoryBytes : named->device->description().memory_bytes;
    list.devices.push_back(
        {named->name, named->spec.type, bytes, HashMix(first_use, list.devices.size()) | 1});
  }
  return list;
}

}  // namespace millrace::capi

using namespace millrace::capi;

void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }
int TF_DeviceListCount(const TF_DeviceList* list) { return static_cast<int>(list->devices.size()); }

const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return DeviceAt(list, index).name.c_str(); });
}

const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return DeviceAt(list, index).type.c_str(); });
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(
      status, [&] { return DeviceAt(list, index).memory_bytes; }, int64_t{-1});
}

uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return DeviceAt(list, index).incarnation; });
}
