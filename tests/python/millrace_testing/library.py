"""The library's functions, typed from the project's own C headers."""

import contextlib
import ctypes as c
import enum
import functools
import os
import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
BUILD = ROOT / os.environ.get("MILLRACE_SANITIZED", "build")
LIBRARY = Path(os.environ.get("MILLRACE_LIBRARY", BUILD / "lib/libtensorflow.so"))
HEADERS = "\n".join(re.sub(r"//.*|^#.*", "", path.read_text(), flags=re.M) for path in (ROOT / "include").rglob("*.h"))

Code = enum.IntEnum("Code", {name: int(number) for name, number in re.findall(r"TSL_(\w+) = (\d+)", HEADERS)})


class Port(c.Structure):
    """A TF_Output or a TF_Input."""

    _fields_ = [("oper", c.c_void_p), ("index", c.c_int)]


class Buffer(c.Structure):
    _fields_ = [("data", c.c_char_p), ("length", c.c_size_t), ("deallocator", c.c_void_p)]


class AttrMetadata(c.Structure):
    _fields_ = [("is_list", c.c_ubyte), ("list_size", c.c_int64), ("type", c.c_int), ("total_size", c.c_int64)]


class WhileParams(c.Structure):
    _fields_ = [
        ("ninputs", c.c_int),
        ("cond_graph", c.c_void_p),
        ("cond_inputs", c.POINTER(Port)),
        ("cond_output", Port),
        ("body_graph", c.c_void_p),
        ("body_inputs", c.POINTER(Port)),
        ("body_outputs", c.POINTER(Port)),
        ("name", c.c_char_p),
    ]


# Any other type that is no pointer is an int or an enum.
C_TYPES = {
    "void": None, "bool": c.c_bool, "unsigned char": c.c_ubyte, "float": c.c_float, "size_t": c.c_size_t,
    "int64_t": c.c_int64, "uint64_t": c.c_uint64, "TF_Output": Port, "TF_Input": Port, "TF_Buffer": Buffer,
    "TF_AttrMetadata": AttrMetadata, "TF_WhileParams": WhileParams, "TF_PayloadVisitor": c.c_void_p,
}  # fmt: skip


def _c_type(declaration):
    return c.c_void_p if "*" in declaration else C_TYPES.get(declaration.replace("const ", "").strip(), c.c_int)


@functools.cache
def declarations():
    """{function: (result type, [parameter declarations])}, as the headers spell them."""
    text = re.sub(r"\w+ \(\*(\w+)\)\([^()]*\)", r"void* \1", " ".join(HEADERS.split()))
    found = re.findall(r"TF_CAPI_EXPORT (?:extern )?([^(;]*?) ?(\w+)\(([^()]*)\);", text)
    return {name: (result, [] if rest == "void" else rest.split(",")) for result, name, rest in found}


class Library:
    """`tf.TF_NewGraph()`. A pointer is an int or None, a str is passed as UTF-8, and a C string returns as bytes."""

    @functools.cached_property
    def cdll(self):
        return c.CDLL(str(LIBRARY))

    def __getattr__(self, name):
        if name not in declarations():
            raise AttributeError(name)
        result, parameters = declarations()[name]
        function = self.cdll[name]
        is_text = result == "const char*" and name != "TF_StringGetDataPointer"
        function.restype = c.c_char_p if is_text else _c_type(result)
        function.argtypes = [_c_type(re.sub(r"(?<=\w) \w+$", "", parameter.strip())) for parameter in parameters]
        setattr(self, name, lambda *values: function(*(v.encode() if isinstance(v, str) else v for v in values)))
        return getattr(self, name)


tf = Library()


class StatusError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{code.name}: {message}")
        self.code, self.message = code, message


def checked(name, *arguments):
    """Calls a function with a fresh status in its place among the arguments, and raises StatusError."""
    status = tf.TF_NewStatus()
    try:
        place = next(i for i, parameter in enumerate(declarations()[name][1]) if "TF_Status" in parameter)
        result = getattr(tf, name)(*arguments[:place], status, *arguments[place:])
        if code := tf.TF_GetCode(status):
            raise StatusError(Code(code), tf.TF_Message(status).decode(errors="replace"))
        return result
    finally:
        tf.TF_DeleteStatus(status)


@contextlib.contextmanager
def raises(code, text=""):
    """The block must end in that status code, with `text` in its message."""
    try:
        yield
    except StatusError as error:
        assert error.code == code and text in error.message, f"expected {code.name} with {text!r}, got {error}"
    else:
        raise AssertionError(f"expected {code.name}, but the call succeeded")


def lend_buffer(data):
    """A TF_Buffer* over `data`."""
    return c.pointer(Buffer(data, len(data)))


def take_buffer(pointer):
    buffer = tf.TF_GetBuffer(pointer)
    data = c.string_at(c.c_void_p.from_buffer(buffer), buffer.length)
    tf.TF_DeleteBuffer(pointer)
    return data


def read_buffer(name, *arguments):
    """The bytes that a function writes to the TF_Buffer* that follows `arguments`."""
    buffer = tf.TF_NewBuffer()
    checked(name, *arguments, buffer)
    return take_buffer(buffer)


def array_of(c_type, values):
    values = list(values)
    return (c_type * len(values))(*values)
