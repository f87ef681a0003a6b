#pragma once

#include "runtime/flat_graph.h"
#include "runtime/local_devices.h"

namespace millrace::runtime {

// Sets the device of each node. In order of rank, a node goes
//   1. to the CPU, if it is a host kernel or gives a dtype that its device would lack;
//   2. where the variable that it works on was placed;
//   3. where its own device name, or else that of the call around it, says;
//   4. to `usual` or, if that is null, to the preferred device.
// Naming an absent device in the client's own graph is INVALID_ARGUMENT unless soft placement is allowed.
// Models and functions record the devices of the machine that made them, so there such a name is ignored.
void PlaceNodes(FlatGraph& graph, const LocalDevices& devices, Device* usual);

}  // namespace millrace::runtime
