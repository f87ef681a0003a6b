"""Eager contexts and handles."""

import ctypes as c
import weakref

from wire_format import encode

from .graph import encode_attr, schema
from .library import array_of, checked, tf
from .tensors import new_tensor, take_tensor

MOST_OUTPUTS = 64


class Handle:
    def __init__(self, pointer):
        self.pointer, self._as_parameter_ = pointer, c.c_void_p(pointer)
        self.delete = weakref.finalize(self, tf.TFE_DeleteTensorHandle, pointer)

    @staticmethod
    def of(value):
        if isinstance(value, Handle):
            return value
        tensor = new_tensor(value)
        handle = Handle(checked("TFE_NewTensorHandle", tensor))
        tf.TF_DeleteTensor(tensor)
        return handle

    @property
    def device(self):
        return checked("TFE_TensorHandleDeviceName", self).decode().rpartition("device:")[2]

    def numpy(self):
        return take_tensor(checked("TFE_TensorHandleResolve", self))


class Context:
    def __init__(self, is_async=False, cpus=1, policy=None):
        options, config = tf.TFE_NewContextOptions(), encode({1: {1: "CPU", 2: cpus}})
        tf.TFE_ContextOptionsSetAsync(options, is_async)
        checked("TFE_ContextOptionsSetConfig", options, config, len(config))
        if policy is not None:
            tf.TFE_ContextOptionsSetDevicePlacementPolicy(options, policy)
        self._as_parameter_ = c.c_void_p(checked("TFE_NewContext", options))
        tf.TFE_DeleteContextOptions(options)
        self.delete = weakref.finalize(self, tf.TFE_DeleteContext, self._as_parameter_)

    def op(self, name, /, *inputs, device=None, **attrs):
        """Returns the one output's Handle, or a list of them. An input is a Handle, an array, or a list of those."""
        op = checked("TFE_NewOp", self, name)
        try:
            for source in inputs:
                if isinstance(source, list):
                    handles = [*map(Handle.of, source)]
                    checked("TFE_OpAddInputList", op, array_of(c.c_void_p, (h.pointer for h in handles)), len(handles))
                else:
                    checked("TFE_OpAddInput", op, Handle.of(source))
            for attr, value in attrs.items():
                proto = encode_attr(schema(name).attr_types[attr], value)
                checked("TFE_OpSetAttrValueProto", op, attr, proto, len(proto))
            if device:
                checked("TFE_OpSetDevice", op, device)
            outputs, count = (c.c_void_p * MOST_OUTPUTS)(), c.c_int(MOST_OUTPUTS)
            checked("TFE_Execute", op, outputs, c.byref(count))
        finally:
            tf.TFE_DeleteOp(op)
        handles = [*map(Handle, outputs[: count.value])]
        return handles[0] if len(handles) == 1 else handles

    def wait(self):
        checked("TFE_ContextAsyncWait", self)
