#include "gradients/gradients.h"

#include "capi/graph.h"

using namespace millrace;
using namespace millrace::capi;

void TF_AddGradients(TF_Graph* g, TF_Output* y, int ny, TF_Output* x, int nx, TF_Output* dx,
                     TF_Status* status, TF_Output* dy) {
  TF_AddGradientsWithPrefix(g, nullptr, y, ny, x, nx, dx, status, dy);
}

void TF_AddGradientsWithPrefix(TF_Graph* g, const char* prefix, TF_Output* y, int ny, TF_Output* x, int nx,
                               TF_Output* dx, TF_Status* status, TF_Output* dy) {
  WithGraph(g, status, [&](Graph& graph) {
    const std::span<TF_Output> room = ArrayOf(dy, nx);
    const std::vector<Output> gradients =
        AddGradients(graph, prefix != nullptr ? prefix : "", OutputsOf(y, ny), OutputsOf(x, nx),
                     OutputsOf(dx, dx != nullptr ? ny : 0));
    std::transform(gradients.begin(), gradients.end(), room.begin(), ToTfOutput);
  });
}
