"""Optimisers and scatter updates, on ref and on resource variables, over several steps."""

import numpy as np
from cases import INDICES, WIDE_FLOATS, attempt, generator, steps
from millrace_testing import Output, Session

# Its variables, its other inputs, its flag, and which forms it has: Dense, Sparse, and on Refs as well.
OPTIMISERS = {
    "GradientDescent": (1, "lr grad", None, "DR"),
    "ProximalGradientDescent": (1, "lr l1 l2 grad", None, "DSR"),
    "Momentum": (2, "lr grad decay", "use_nesterov", "DSR"),
    "KerasMomentum": (2, "lr grad decay", "use_nesterov", "DS"),
    "Adagrad": (2, "lr grad", "update_slots", "DSR"),
    "AdagradV2": (2, "lr epsilon grad", "update_slots", "DSR"),
    "ProximalAdagrad": (2, "lr l1 l2 grad", None, "DSR"),
    "AdagradDA": (3, "grad lr l1 l2 step", None, "DSR"),
    "Adadelta": (3, "lr decay epsilon grad", None, "DSR"),
    "Ftrl": (3, "grad lr l1 l2 power", "multiply_linear_by_lr", "DSR"),
    "FtrlV2": (3, "grad lr l1 l2 l2 power", "multiply_linear_by_lr", "DSR"),
    "Adam": (3, "decay decay lr decay decay epsilon grad", "use_nesterov", "DR"),
    "AdamWithAmsgrad": (4, "decay decay lr decay decay epsilon grad", None, "D"),
    "AdaMax": (3, "decay lr decay decay epsilon grad", None, "DR"),
    "RMSProp": (3, "lr decay decay epsilon grad", None, "DSR"),
    "CenteredRMSProp": (4, "lr decay decay epsilon grad", None, "DSR"),
    "AddSign": (2, "lr decay decay decay grad", None, "DR"),
    "PowerSign": (2, "lr decay decay decay grad", None, "DR"),
}


def updating(op, is_ref, initial, inputs, attrs):
    """Runs the op twice on variables that start as `initial`, and gives their values."""

    def run(g):
        session, handles, reads = Session(g), [], []
        for i, value in enumerate(initial):
            kind = {"dtype": value.dtype, "shape": value.shape, "shared_name": f"v{i}"}
            handles.append(g.op("VariableV2" if is_ref else "VarHandleOp", **kind))
            reads.append(handles[i] if is_ref else g.op("ReadVariableOp", handles[i], dtype=value.dtype))
            session.run(targets=[g.op("Assign" if is_ref else "AssignVariableOp", handles[i], value)])
        feeds = {g.placeholder(np.asarray(value).dtype): value for value in inputs}
        update = g.op(op, *handles, *feeds, **attrs)
        fetches, targets = ([update], []) if isinstance(update, Output) else ([], [update])
        if isinstance(failure := attempt(session.run, [], feeds, [update]), str):
            return failure
        return session.run(fetches, feeds, targets) + session.run(reads)

    return steps(f"{op}({initial[0].dtype}{list(initial[0].shape)}, {attrs})", run)


def row_indices(r, rows, shape):
    """With repeats, and seldom out of range."""
    return r.array(shape, r.pick(*INDICES), 0, rows - r.flip(0.95))


def optimiser_case(r, name, most):
    variables, settings, flag, forms = OPTIMISERS[name]
    is_sparse, is_ref, dtype = "S" in forms and r.flip(), "R" in forms and r.flip(), r.pick(*WIDE_FLOATS)
    shape = r.shape((int(is_sparse), 2), most, least=1)
    indices = row_indices(r, shape[0], [r.size(most)]) if is_sparse else None
    gradient = [r.array([len(indices), *shape[1:]], dtype), indices] if is_sparse else [r.array(shape, dtype)]
    choices = {"lr": [0.1], "l1": [0, 0.3], "l2": [0, 0.2], "decay": [0.5, 0.8, 0.9], "epsilon": [1e-3]}
    choices["power"] = [-0.5, -0.7]
    inputs = []
    for setting in settings.split():
        inputs += (
            gradient if setting == "grad" else [np.int64(3) if setting == "step" else dtype(r.pick(*choices[setting]))]
        )
    initial = [r.array(shape, dtype)] + [r.array(shape, dtype, 0.5, 0.7) for _ in range(variables - 1)]
    op = f"{'' if is_ref else 'Resource'}{'Sparse' * is_sparse}Apply{name}"
    return updating(op, is_ref, initial, inputs, {flag: r.flip()} if flag else {}).within(3e-4)


@generator
def optimisers(r):
    return optimiser_case(r, r.pick(*OPTIMISERS), 100)


@generator(recorded=3 * len(OPTIMISERS))
def small_optimisers(r):
    return optimiser_case(r, list(OPTIMISERS)[r.seed_number % len(OPTIMISERS)], 3)


@generator(recorded=28)
def scatters(r):
    kind = ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"][r.seed_number % 7]
    is_ref, dtype, shape = r.flip(), r.pick(*WIDE_FLOATS, *INDICES), r.shape((1, 3), most=3, least=1)
    indices = row_indices(r, shape[0], r.shape((0, 2), most=3))
    updates = r.array(r.pick([], [*indices.shape, *shape[1:]], [*indices.shape, *shape[1:]]), dtype, 1, 3)
    op = f"{'' if is_ref else 'Resource'}Scatter{kind}"
    return updating(op, is_ref, [r.array(shape, dtype, -900, 900)], [indices, updates], {})
